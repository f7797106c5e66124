import type { Host } from "../platform/host.ts";
import type { RunUpdate } from "../run/job.ts";
import { BUILTIN_REGISTRY } from "./builtin-registry.ts";
import { createHost } from "./default-host.ts";
import type { Registry } from "./registry.ts";

/** The options that every command function takes beside its flags. */
export interface ContextOptions {
  /** Overrides the process's environment, cache directory or standard error. Aborting `signal` stops a run resumably. */
  host?: Partial<Host>;
  /** The result of `createRegistry`, to select custom benchmarks, agents and backends by name. */
  registry?: Registry;
  onUpdate?(update: RunUpdate): void;
  /** Receives a one-line progress status, and finally `""`. Without it, `host.notify` receives the status periodically. */
  onStatus?(status: string): void;
}

export interface Context extends Pick<ContextOptions, "onUpdate" | "onStatus"> {
  host: Host;
  registry: Registry;
}

/** Separates a command function's `input` into its context, with defaults applied, and the remaining options. */
export function extractContext<Input extends ContextOptions>(
  input: Input,
): { context: Context; options: Omit<Input, keyof ContextOptions> } {
  const { host, registry = BUILTIN_REGISTRY, onUpdate, onStatus, ...options } = input;
  return { context: { host: createHost(host), registry, onUpdate, onStatus }, options };
}
