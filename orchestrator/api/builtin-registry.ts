import { BUILTIN_AGENTS } from "./registrations/agents.ts";
import { BUILTIN_BACKENDS } from "./registrations/backends.ts";
import { BUILTIN_BENCHMARKS } from "./registrations/benchmarks.ts";
import type { Registration, Registry } from "./registry.ts";

export const BUILTIN_REGISTRY: Registry = {
  benchmarks: BUILTIN_BENCHMARKS,
  agents: BUILTIN_AGENTS,
  backends: BUILTIN_BACKENDS,
};

function mergeByName<Entry extends Registration>(
  builtins: readonly Entry[],
  additions: readonly Entry[] = [],
): Entry[] {
  return [...new Map([...builtins, ...additions].map((registration) => [registration.name, registration])).values()];
}

/** Returns the built-in registry extended by `additions`. A registration with a built-in's name replaces it. */
export function createRegistry(additions: Partial<Registry> = {}): Registry {
  return {
    benchmarks: mergeByName(BUILTIN_BENCHMARKS, additions.benchmarks),
    agents: mergeByName(BUILTIN_AGENTS, additions.agents),
    backends: mergeByName(BUILTIN_BACKENDS, additions.backends),
  };
}
