import { parseInput } from "../../input/schema.ts";
import { readText } from "../../input/text.ts";
import { readToml } from "../../input/toml.ts";
import { InputError } from "../../platform/errors.ts";
import { configSchema, type EnvironmentConfig, type StepConfig, type TaskConfig } from "./config.ts";
import { getAllowedHosts, type StepAllowlists } from "./network-policy.ts";
import { removeUnknownKeys } from "./unknown-keys.ts";

/**
 * A step with the settings that it inherits from its task. `verifier.environment` is set only for a separate verifier,
 * and has the verifier's network mode. A task without `steps` has one step, without a name.
 */
export interface ResolvedStep extends Omit<StepConfig, "name"> {
  name?: string;
  allowlists: StepAllowlists;
  /** The `docker_image` that the step's `[verifier.environment]` names, and the one that the task's names. */
  verifierImages: { step?: string; task?: string };
}

export interface ResolvedConfig {
  /** Each environment has its phase's network mode. `agent.user` is that of every step. */
  config: TaskConfig;
  steps: ResolvedStep[];
  /** The paths of the keys that were ignored. */
  unknownKeys: string[];
}

function applyNetworkMode({ network_mode }: TaskConfig["agent"], base: EnvironmentConfig): EnvironmentConfig {
  return { ...base, network_mode: network_mode ?? base.network_mode };
}

function getVerifierMode({ environment, environment_mode }: TaskConfig["verifier"]): string | undefined {
  return environment_mode ?? (environment && "separate");
}

function resolveStep(task: TaskConfig, step?: StepConfig): ResolvedStep {
  const verifier = { ...task.verifier, ...step?.verifier, env: { ...task.verifier.env, ...step?.verifier.env } };
  const mode = (step && getVerifierMode(step.verifier)) ?? getVerifierMode(task.verifier);
  const verifierBaseline = (mode === "separate" && verifier.environment) || task.environment;
  const environment = applyNetworkMode(verifier, verifierBaseline);
  return {
    ...step,
    agent: { ...task.agent, ...step?.agent },
    verifier: {
      ...verifier,
      ...(step?.verifier.collect && { collect: [...(task.verifier.collect ?? []), ...step.verifier.collect] }),
      environment: mode === "separate" ? environment : undefined,
    },
    allowlists: {
      start: getAllowedHosts(task.environment),
      agent: getAllowedHosts(task.environment, task.agent, step?.agent),
      verifierStart: getAllowedHosts(verifierBaseline),
      verifier: getAllowedHosts(verifierBaseline, task.verifier, step?.verifier),
    },
    artifacts: [...task.artifacts, ...(step?.artifacts ?? [])],
    verifierImages: { step: step?.verifier.environment?.docker_image, task: task.verifier.environment?.docker_image },
  };
}

function assertOneAgentUser(path: string, steps: ResolvedStep[]): void {
  if (new Set(steps.map(({ agent }) => agent.user)).size > 1)
    throw new InputError(`${path}: "steps.agent.user": Proctor runs the agent as the same user in every step.`);
}

/** Throws `InputError`, naming each setting that is malformed, misspelled or not supported. */
export async function readConfig(path: string): Promise<ResolvedConfig> {
  // Every setting has a default.
  const rawConfig = (await readText(path)).trim() ? await readToml(path) : {};
  const unknownKeys = removeUnknownKeys(configSchema, rawConfig);
  const task = parseInput(configSchema, rawConfig, path);
  const wholeTask = resolveStep(task);
  const steps = task.steps?.length ? task.steps.map((step) => resolveStep(task, step)) : [wholeTask];
  assertOneAgentUser(path, steps);
  const { agent } = steps[0] ?? wholeTask;
  const config = {
    ...task,
    agent: { ...task.agent, user: agent.user },
    environment: applyNetworkMode(agent, task.environment),
    verifier: wholeTask.verifier,
  };
  return { config, steps, unknownKeys };
}
