import type { ModelEntry } from "../../model/config/model-entry.ts";
import type { ModelChoice } from "../../model/config/resolve-model.ts";
import type { Model } from "../../model/model.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { UnavailableModel } from "../../run/unavailable-model.ts";
import type { BudgetOptions, EndpointOptions, SingleModelOptions } from "../options/model-options.ts";
import type { RunConfig } from "../run-config.ts";

const OPENAI_KEY_VARIABLES = ["OPENAI_API_KEY", "OPENAI_KEY"];
const OPENAI_MODEL_PATTERN = /^(gpt-\d|o\d)/;

/** An environment in which every API key is set. A model that is resolved in it never receives a request. */
const PLACEHOLDER_ENV: Host["env"] = new Proxy(
  {},
  { get: (_, name) => (String(name).endsWith("_BASE_URL") ? undefined : "unset") },
);

/** A model whose settings are validated, which happens before any dataset is downloaded. */
export interface ResolvedModel {
  entry?: ModelEntry;
  /** `defaults` apply where neither an option nor the model's entry sets a value. */
  createModel(defaults: Pick<RunConfig, "temperature" | "topP" | "maxTokens">): Model;
}

/** Whether `name` selects the scripted model, and not a real model that is called `demo`. */
export function isDemoModel(name: string, { baseUrl, config }: EndpointOptions): boolean {
  return name === "demo" && !baseUrl && !config;
}

/** Whether an endpoint option is set without `model`. */
export function isModelNameMissing({ model, baseUrl, apiKeyEnv, config }: SingleModelOptions): boolean {
  return !model && Boolean(baseUrl || apiKeyEnv || config);
}

export function createModelChoice(
  name: string,
  { config, baseUrl, apiKeyEnv }: EndpointOptions,
  overrides: ModelChoice["overrides"],
): ModelChoice {
  return { name, configFile: config, overrides: { base_url: baseUrl, api_key_env: apiKeyEnv, ...overrides } };
}

function getBudgetOverrides({ price, requestsPerMinute, tokensPerMinute }: BudgetOptions): Partial<ModelEntry> {
  return { price, requests_per_minute: requestsPerMinute, tokens_per_minute: tokensPerMinute };
}

function assertChatModel({ entry }: ResolvedModel, name: string, role: string): void {
  if (!entry || entry.api === "completion")
    throw new InputError(`The ${role} must be a chat model, and "${name}" is a base model.`);
}

/**
 * Throws `InputError` for invalid settings. A missing API key is reported only by the first request if `isStaged`,
 * because a later stage may need no key, or if `dryRun`.
 */
export async function resolveModelChoice(
  choice: ModelChoice,
  host: Host,
  { isStaged = false, dryRun = false } = {},
): Promise<ResolvedModel> {
  const [{ resolveModel }, { ModelClient }] = await Promise.all([
    import("../../model/config/resolve-model.ts"),
    import("../../model/client.ts"),
  ]);
  // HumanEvalComm's own tools read the key from OPENAI_KEY.
  const env = isStaged ? { ...host.env, OPENAI_API_KEY: host.env.OPENAI_API_KEY || host.env.OPENAI_KEY } : host.env;
  let unavailableReason: string | undefined;
  const config = await resolveModel(choice, env).catch((error) => {
    if (!(isStaged || dryRun) || !(error instanceof InputError)) throw error;
    unavailableReason = error.message;
    return resolveModel(choice, PLACEHOLDER_ENV);
  });
  const { apiKey: _apiKey, ...entry } = config;
  return {
    entry,
    createModel(defaults) {
      config.temperature ??= defaults.temperature;
      config.top_p ??= defaults.topP;
      config.max_tokens ??= defaults.maxTokens;
      const client = new ModelClient(config, host);
      return unavailableReason ? new UnavailableModel(unavailableReason, client) : client;
    },
  };
}

/** Returns the distinct names in `model`. Throws `InputError` if there is none. */
export function getModelNames({ model = [] }: RunConfig): [string, ...string[]] {
  const [firstName, ...otherNames] = new Set(model);
  if (firstName === undefined)
    throw new InputError("Name a model with --model (or MODEL=… for make). --agent oracle needs none.");
  return [firstName, ...otherNames];
}

export async function resolveAgentModel(
  name: string,
  config: RunConfig,
  host: Host,
  isStaged = false,
): Promise<ResolvedModel> {
  if (isDemoModel(name, config)) {
    if (config.split !== "demo")
      throw new InputError('The model "demo" is a script that knows only the tasks of --split demo.');
    host.notify('Model: "demo", a script with fixed responses. Its commands are really executed.');
    const model = await (await import("../../model/demo-model.ts")).createDemoModel();
    return { createModel: () => model };
  }
  const choice = createModelChoice(name, config, {
    api: config.api,
    tool_calls: config.toolCalls,
    temperature: config.temperature,
    top_p: config.topP,
    max_tokens: config.maxTokens,
    reasoning_effort: config.reasoningEffort,
    ...getBudgetOverrides(config),
  });
  return resolveModelChoice(choice, host, { isStaged, dryRun: config.dryRun });
}

/** Whether the evaluator `name` is served at `baseUrl`. A local server accepts any name, so this is not the default. */
async function isServedAtBaseUrl(name: string, config: RunConfig): Promise<boolean> {
  if (!config.baseUrl || config.evaluatorBaseUrl) return false;
  if (config.model?.includes(name)) return true;
  // The key belongs to that server, and must not be sent to OpenAI.
  if (OPENAI_MODEL_PATTERN.test(name) && OPENAI_KEY_VARIABLES.includes(config.apiKeyEnv ?? "")) return true;
  const { resolveModel } = await import("../../model/config/resolve-model.ts");
  // With `api_key_env` overridden, only a model that a models file lists resolves to a URL.
  const choice = { name, configFile: config.config, overrides: { api_key_env: "ANY" } };
  const isListed = await resolveModel(choice, PLACEHOLDER_ENV).then(
    () => true,
    () => false,
  );
  return !isListed && !OPENAI_MODEL_PATTERN.test(name);
}

/** The evaluator has its own sampling options. */
export async function resolveEvaluatorModel(name: string, config: RunConfig, host: Host): Promise<ResolvedModel> {
  const isShared = await isServedAtBaseUrl(name, config);
  const choice = createModelChoice(name, config, {
    base_url: isShared ? config.baseUrl : config.evaluatorBaseUrl,
    api_key_env: config.evaluatorApiKeyEnv ?? (isShared ? config.apiKeyEnv : undefined),
    api: config.evaluatorApi,
    temperature: config.evaluatorTemperature,
    top_p: config.evaluatorTopP,
    max_tokens: config.evaluatorMaxTokens,
    reasoning_effort: config.evaluatorReasoningEffort,
    ...(config.model?.includes(name) && !config.evaluatorBaseUrl && getBudgetOverrides(config)),
  });
  const evaluator = await resolveModelChoice(choice, host, { isStaged: true });
  assertChatModel(evaluator, name, "evaluator");
  return evaluator;
}

export async function createAnalystModel(
  options: SingleModelOptions & BudgetOptions & Pick<RunConfig, "maxTokens">,
  host: Host,
): Promise<Model | undefined> {
  const { model: name, maxTokens, dryRun } = options;
  if (isModelNameMissing(options)) throw new InputError("Name the analyst with --model (or MODEL=… for make).");
  if (!name) return undefined;
  if (isDemoModel(name, options))
    throw new InputError(
      'The model "demo" is a script, and cannot analyze. Without --model, rules group the failures.',
    );
  const choice = createModelChoice(name, options, { max_tokens: maxTokens, ...getBudgetOverrides(options) });
  const analyst = await resolveModelChoice(choice, host, { dryRun });
  assertChatModel(analyst, name, "analyst");
  return analyst.createModel({ temperature: 0 });
}
