import { basename } from "node:path";
import type { Benchmark, BenchmarkOption } from "../../benchmarks/benchmark.ts";
import { isJsonObject } from "../../input/schema.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { UserModule } from "../module-loader.ts";
import { createInstalledRegistration } from "../registrations/agents.ts";
import { type AgentRegistration, getRegistration, type Registry } from "../registry.ts";
import type { RunConfig } from "../run-config.ts";

/** The name that runs record for a benchmark or an agent that is passed as an object. */
const OBJECT_NAME = "own";
const YAML_PATH_PATTERN = /\.ya?ml$/i;

export interface ResolvedBenchmark {
  name: string;
  benchmark: Benchmark;
  options?: BenchmarkOption[];
  /** Set for a benchmark that was loaded from a user's module. */
  module?: { path: string; codeHash: string };
}

export function isModulePath(name: string): boolean {
  return /\.[cm]?js$|\.m?ts$/.test(name);
}

/** Returns the name that runs record. A module's directory is omitted, so the module can move. */
export function getComponentName(reference: string | object): string {
  if (typeof reference !== "string") return OBJECT_NAME;
  return isModulePath(reference) ? basename(reference) : reference;
}

async function importModule(path: string): Promise<UserModule> {
  return (await import("../module-loader.ts")).importUserModule(path);
}

function assertBenchmark(value: unknown, description: string): asserts value is Benchmark {
  if (isJsonObject(value) && typeof value.loadDataset === "function") return;
  throw new InputError(
    `${description} is not a benchmark: it has no loadDataset(). Write: export default defineBenchmark({ tasks: [...] })`,
  );
}

/** Resolves a registered name, a module path or an object. Throws `InputError`. */
export async function resolveBenchmark(
  reference: RunConfig["benchmark"],
  registry: Registry,
): Promise<ResolvedBenchmark> {
  const name = getComponentName(reference);
  if (typeof reference !== "string") {
    assertBenchmark(reference, "The object");
    return { name, benchmark: reference, options: reference.options };
  }
  if (isModulePath(reference)) {
    const { defaultExport: benchmark, codeHash } = await importModule(reference);
    assertBenchmark(benchmark, reference);
    return { name, benchmark, options: benchmark.options, module: { path: reference, codeHash } };
  }
  const registration = getRegistration("benchmark", registry.benchmarks, reference);
  const benchmark = await registration.loadBenchmark();
  return { name: registration.name, benchmark, options: benchmark.options ?? registration.options };
}

/** Resolves a registered name or a YAML file's path, with an optional `@VERSION`. Throws `InputError`. */
function resolveNamedAgent(reference: string, registry: Registry): AgentRegistration {
  const [, name = reference, version] = (!YAML_PATH_PATTERN.test(reference) && /^(.+)@([^@/]*)$/.exec(reference)) || [];
  const registration = YAML_PATH_PATTERN.test(name)
    ? createInstalledRegistration(basename(name), name)
    : getRegistration("agent", registry.agents, name);
  if (version === undefined) return registration;
  if (!registration.selectVersion) throw new InputError(`--agent: ${name} is part of Proctor, and has no @VERSION.`);
  return registration.selectVersion(version);
}

/** Resolves `agent`: a registered name, a YAML file, a module path or an object. Throws `InputError`. */
export async function resolveAgent(
  { agent, model }: RunConfig,
  registry: Registry,
): Promise<AgentRegistration | undefined> {
  if (!agent) return undefined;
  if (typeof agent === "string" && !isModulePath(agent)) return resolveNamedAgent(agent, registry);
  const customAgents: typeof import("../../../agents/custom/agent.ts") = await import(
    "../../../agents/custom/agent.ts"
  );
  const { defaultExport: definition, codeHash } =
    typeof agent === "string"
      ? await importModule(agent)
      : { defaultExport: agent, codeHash: computeDigest(String(agent.act)) };
  customAgents.assertAgentDefinition(definition, typeof agent === "string" ? agent : "The agent");
  const name = getComponentName(agent);
  const usesModel = model !== undefined || definition.needsModel === true;
  const customAgent = customAgents.createCustomAgent(name, definition, codeHash, usesModel);
  return { name, usesModel, isCustom: true, createAgentFactory: () => ({ createAgent: () => customAgent }) };
}
