import type { Dataset } from "../../benchmarks/benchmark.ts";
import type { Limits } from "../../environment/environment.ts";
import { getOriginalAgentName, type RunPlan } from "../../run/planning/plan.ts";
import { assignShard } from "../../run/planning/sharding.ts";
import type { Context } from "../context.ts";
import { DEFAULT_COMMAND_TIMEOUT_SECONDS } from "../options/defaults.ts";
import { listOptions } from "../options/option.ts";
import { type AgentFactory, findRegistration, type Registry } from "../registry.ts";
import { type RunConfig, runOptionsSchema } from "../run-config.ts";
import { planSandbox } from "./backend.ts";
import type { LoadedBenchmark } from "./dataset.ts";

/** A plan with the settings of the server that runs beside it. */
export interface CommandPlan extends RunPlan, Pick<AgentFactory, "serveClients"> {
  /** The port of the event stream and the viewer. */
  serverPort?: number;
  /** A dry run must not execute a custom agent, which might act on the stub responses or pay another provider. */
  hasCustomAgent?: boolean;
}

/** The parts of a plan that differ between commands. */
export interface PlanParts
  extends Pick<
    CommandPlan,
    "jobs" | "model" | "evaluator" | "costController" | "source" | "until" | "serveClients" | "hasCustomAgent"
  > {
  /** Unlimited by default. */
  maxIterations?: number;
}

/** Returns the paths in the manifest's settings that `config` sets explicitly. */
function listExplicitSettings(config: RunConfig, { module }: LoadedBenchmark, registry: Registry): string[] {
  const backend = findRegistration(registry.backends, config.sandbox);
  const hasImage = config.image !== undefined;
  const optionSettings = listOptions(runOptionsSchema.shape).map(
    ([name, { setting }]) => Reflect.get(config, name) !== undefined && setting,
  );
  return [
    ...optionSettings,
    (hasImage || backend) && "sandbox.backend",
    // A backend that runs no images determines the image too.
    (hasImage || backend?.runsImages === false) && "sandbox.image",
    module && "benchmark.code_hash",
    config.api && "model.api",
  ].filter((setting) => typeof setting === "string");
}

export function resolveLimits(
  { commandTimeout, agentTimeout, maxIterations: requestedIterations }: RunConfig,
  { defaults }: Dataset,
  maxIterations: number,
): Limits {
  return {
    maxIterations,
    ...(defaults.isUnlimitedWhenTimed &&
      requestedIterations === undefined &&
      Number.isFinite(maxIterations) && { isUnlimitedWhenTimed: true }),
    commandTimeoutMs: (commandTimeout ?? defaults.commandTimeoutSeconds ?? DEFAULT_COMMAND_TIMEOUT_SECONDS) * 1000,
    agentTimeoutMs: agentTimeout && agentTimeout * 1000,
  };
}

/** Combines a command's `parts` with what `config` and the dataset determine. */
export function assemblePlan(
  loaded: LoadedBenchmark,
  { maxIterations = Number.POSITIVE_INFINITY, ...parts }: PlanParts,
  config: RunConfig,
  context: Context,
): CommandPlan {
  const { name, benchmark, dataset, load } = loaded;
  const { registry } = context;
  return {
    ...parts,
    benchmarkName: name,
    benchmark,
    dataset,
    load,
    isOracle: findRegistration(registry.agents, getOriginalAgentName(parts) ?? "")?.isOracle,
    sandbox: planSandbox(config, loaded, context),
    limits: resolveLimits(config, dataset, maxIterations),
    explicitSettings: listExplicitSettings(config, loaded, registry),
    shard: config.shard && assignShard(config.shard, dataset.instances),
    workers: config.workers,
    maxAttempts: config.maxAttempts,
    outputDirectory: config.out,
    note: config.note,
    serverPort: config.serve ?? (parts.serveClients && 0),
  };
}
