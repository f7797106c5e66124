import { join } from "node:path";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import { type Instance, MissingReferenceError, type Task } from "../benchmark.ts";
import { describeAgentTools } from "./agent-tools.ts";
import { applyComposeProject } from "./compose/project.ts";
import type { EnvironmentSource, StepDefinition, TaskDefinition } from "./dataset.ts";
import { getNetworkRequest } from "./network-policy.ts";
import type { SandboxStartOptions } from "./startup.ts";
import { type AllowedVariables, expandVariables, getSecretValues } from "./variables.ts";
import type { VerifierConfig } from "./verifier.ts";

export const GROUPINGS = ["category", "difficulty"];
const MIB = 2 ** 20;

export interface TaskOptions {
  allowed: AllowedVariables;
  keepProcesses: boolean;
  /** Whether the agent's shell reads the image's profile files. */
  loadsProfile: boolean;
  hasTerminal: boolean;
  canElevate: boolean;
  evalTimeoutMs?: number;
  /** The response to any message of the agent's. */
  reply: string;
  signal: AbortSignal;
}

export interface StepPlan {
  definition: StepDefinition;
  agentTimeoutMs?: number;
  verifier: VerifierConfig;
  verifierSandbox?: SandboxRequest;
}

/** A task combined with the command-line options. */
export interface TrialPlan extends TaskOptions, SandboxStartOptions {
  definition: TaskDefinition;
  sandbox: SandboxRequest;
  steps: StepPlan[];
  /** The keys that every step's public task has besides its instruction. */
  agentTools: Omit<Task, "instruction">;
}

export interface TaskInstance extends Instance {
  /** Of the task's files. Absent when they cannot be read. */
  hash?: string;
  /** Absent when the task has a `loadError`. */
  plan?: TrialPlan;
}

/** `allowlists` are those of the sandbox's start and of each phase that runs in it. */
function createSandboxRequest(
  name: string,
  { config, image, compose }: EnvironmentSource,
  allowlists: string[][],
  env: Record<string, string> = {},
): SandboxRequest {
  const { cpus, workdir, gpus, gpu_types, memory_mb, storage_mb } = config;
  const request = {
    name,
    image,
    cpus,
    workdir,
    gpus,
    env,
    services: true,
    gpuTypes: gpu_types,
    ...getNetworkRequest(allowlists),
    memoryBytes: memory_mb && memory_mb * MIB,
    diskBytes: storage_mb && storage_mb * MIB,
  };
  return applyComposeProject(request, compose);
}

function listAgentAllowlists({ steps }: TaskDefinition): string[][] {
  return steps.flatMap(({ config: { allowlists }, verifier }) =>
    [allowlists.start, allowlists.agent].concat(verifier ? [] : [allowlists.verifier]),
  );
}

function listVerifierAllowlists({ config: { allowlists } }: StepDefinition): string[][] {
  return [allowlists.verifierStart, allowlists.verifier];
}

function createStepPlan(key: string, definition: StepDefinition, options: TaskOptions): StepPlan {
  const { allowed, evalTimeoutMs } = options;
  const { name, agent, verifier } = definition.config;
  const verifierName = `${key} (${name === undefined ? "verifier" : `verifier of ${name}`})`;
  return {
    definition,
    agentTimeoutMs: agent.timeout_sec && agent.timeout_sec * 1000,
    verifierSandbox: definition.verifier && {
      ...createSandboxRequest(
        verifierName,
        definition.verifier,
        listVerifierAllowlists(definition),
        expandVariables("verifier.environment.env", definition.verifier.config.env, allowed),
      ),
      canElevate: options.canElevate,
    },
    verifier: {
      user: verifier.user,
      env: expandVariables("verifier.env", verifier.env, allowed),
      timeoutMs: evalTimeoutMs ?? verifier.timeout_sec * 1000,
    },
  };
}

function createTrialPlan(key: string, definition: TaskDefinition, options: TaskOptions): TrialPlan {
  const { agent, environment } = definition.config;
  return {
    ...options,
    definition,
    secrets: getSecretValues(options.allowed),
    sandbox: {
      ...createSandboxRequest(
        key,
        definition.agent,
        listAgentAllowlists(definition),
        expandVariables("environment.env", environment.env, options.allowed),
      ),
      user: agent.user,
      canElevate: options.canElevate,
    },
    agentTools: describeAgentTools(environment, options),
    steps: definition.steps.map((step) => createStepPlan(key, step, options)),
  };
}

/** Throws `InputError` when the task asks for a host variable that it may not have. */
export function createInstance(key: string, definition: TaskDefinition, options: TaskOptions): TaskInstance {
  const { metadata } = definition.config;
  const plan = createTrialPlan(key, definition, options);
  return {
    key,
    id: key,
    fields: Object.fromEntries(
      GROUPINGS.map((name) => [name, typeof metadata[name] === "string" ? metadata[name] : null]),
    ),
    task: { instruction: definition.steps[0]?.instruction ?? "", ...plan.agentTools },
    sandbox: plan.sandbox,
    auxiliarySandboxes: plan.steps.flatMap(({ verifierSandbox }) => verifierSandbox ?? []),
    agentTimeoutMs: plan.steps[0]?.agentTimeoutMs,
    hash: definition.hash,
    plan,
  };
}

/** A task that cannot run stays in the dataset, and its sandboxes still count for the run's network and GPU defaults. */
export function createRefusedInstance(
  key: string,
  definition: TaskDefinition | undefined,
  loadError: string,
): TaskInstance {
  const verifierRequests = (definition?.steps ?? []).flatMap((step) =>
    step.verifier ? createSandboxRequest(key, step.verifier, listVerifierAllowlists(step)) : [],
  );
  return {
    key,
    id: key,
    fields: {},
    task: { instruction: "" },
    auxiliarySandboxes: definition
      ? [createSandboxRequest(key, definition.agent, listAgentAllowlists(definition)), ...verifierRequests]
      : [],
    hash: definition?.hash,
    loadError,
  };
}

/** Returns the environment variables of `solve.sh`. Throws `InputError` when the oracle cannot run it. */
export function getSolutionVariables({ definition, allowed }: TrialPlan): Record<string, string> {
  const unsolved = definition.steps.find(({ solution }) => !solution);
  if (unsolved)
    throw new MissingReferenceError(
      `${join(unsolved.path, "solution/solve.sh")} is missing, and the oracle requires it.`,
    );
  return expandVariables("solution.env", definition.config.solution.env, allowed);
}
