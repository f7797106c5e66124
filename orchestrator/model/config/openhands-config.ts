import { z } from "zod";
import { findClosestName, isJsonObject, parseInput } from "../../input/schema.ts";
import { readToml } from "../../input/toml.ts";
import { InputError } from "../../platform/errors.ts";
import { ANTHROPIC_URL, OPENAI_URL } from "./apis.ts";
import { type ModelEntry, modelEntrySchema } from "./model-entry.ts";

/** LiteLLM's provider prefixes that have a supported API, with the environment variable for their API key. */
const PROVIDERS: Record<string, { url?: string; keyEnv?: string }> = {
  openai: { url: OPENAI_URL, keyEnv: "OPENAI_API_KEY" },
  anthropic: { url: ANTHROPIC_URL, keyEnv: "ANTHROPIC_API_KEY" },
  gemini: { url: "https://generativelanguage.googleapis.com/v1beta/openai", keyEnv: "GEMINI_API_KEY" },
  deepseek: { url: "https://api.deepseek.com/v1", keyEnv: "DEEPSEEK_API_KEY" },
  openrouter: { url: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY" },
  mistral: { url: "https://api.mistral.ai/v1", keyEnv: "MISTRAL_API_KEY" },
  groq: { url: "https://api.groq.com/openai/v1", keyEnv: "GROQ_API_KEY" },
  together_ai: { url: "https://api.together.xyz/v1", keyEnv: "TOGETHERAI_API_KEY" },
  ollama: { url: "http://localhost:11434/v1" },
  ollama_chat: { url: "http://localhost:11434/v1" },
  azure: {},
  hosted_vllm: {},
  litellm_proxy: {},
  lm_studio: {},
};

const optionalString = z.preprocess((value) => (value === "" ? undefined : value), z.string().optional());
const optionalNumber = z.number().optional();

/** OpenHands' other keys configure its own features and are ignored. */
const tableSchema = z.object({
  model: z.string(),
  api_key: optionalString,
  base_url: optionalString,
  ollama_base_url: optionalString,
  api_version: optionalString,
  custom_llm_provider: optionalString,
  reasoning_effort: optionalString,
  temperature: optionalNumber,
  top_p: optionalNumber,
  top_k: optionalNumber,
  seed: optionalNumber,
  max_output_tokens: optionalNumber,
  timeout: optionalNumber,
  num_retries: optionalNumber,
  retry_min_wait: optionalNumber,
  retry_max_wait: optionalNumber,
  input_cost_per_token: optionalNumber,
  output_cost_per_token: optionalNumber,
  disable_vision: z.boolean().optional(),
  native_tool_calling: z.boolean().optional(),
  completion_kwargs: z.looseObject({ api_key: optionalString }).optional(),
});

/** Maps key names used by other tools to OpenHands' names, for suggestions. */
const KEY_ALIASES: Record<string, string> = { max_tokens: "max_output_tokens", api_base: "base_url" };

type TomlTable = Record<string, unknown>;

/** Unknown keys are ignored, so this throws `InputError` for one that looks like a misspelling of a supported key. */
function assertNoMisspelledKeys(table: TomlTable, location: string): void {
  const knownKeys = Object.keys(tableSchema.shape);
  for (const [key, value] of Object.entries(table)) {
    if (knownKeys.includes(key) || isJsonObject(value)) continue;
    const suggestion = Object.hasOwn(KEY_ALIASES, key) ? KEY_ALIASES[key] : findClosestName(key, knownKeys);
    if (suggestion) throw new InputError(`${location}: unknown key "${key}" (did you mean "${suggestion}"?)`);
  }
}

/** Returns the file's model tables by name: `[llm]`, `[llm.NAME]`, and the legacy top-level `[NAME]`. */
export async function readOpenHandsTables(path: string): Promise<Map<string, TomlTable>> {
  const file = await readToml(path);
  const legacyTables = Object.entries(file).filter(
    (pair): pair is [string, TomlTable] => isJsonObject(pair[1]) && "model" in pair[1],
  );
  return new Map([...legacyTables, ...collectNamedTables(isJsonObject(file.llm) ? file.llm : {})]);
}

/** Rejoins dotted names: TOML parses `[llm.gpt-4.1]` as a table `1` nested in a table `gpt-4`. */
function collectNamedTables(parent: TomlTable, prefix = ""): [string, TomlTable][] {
  return Object.entries(parent).flatMap(([key, table]) => {
    if (!isJsonObject(table) || key === "completion_kwargs") return [];
    const nestedTables = collectNamedTables(table, `${prefix}${key}.`);
    return Object.values(table).every(isJsonObject) ? nestedTables : [[prefix + key, table], ...nestedTables];
  });
}

/** The provider is `undefined` for an ambiguous name, because a wrongly guessed provider would receive the API key. */
function splitProvider(model: string, customProvider: string | undefined): [provider: string | undefined, id: string] {
  const [, prefix = "", id = ""] = /^([^/]+)\/(.+)$/.exec(model) ?? [];
  if (customProvider) return [customProvider, prefix === customProvider ? id : model];
  if (Object.hasOwn(PROVIDERS, prefix)) return [prefix, id];
  if (/^claude-/.test(model)) return ["anthropic", model];
  return [/^(gpt-|chatgpt-|o\d|ft:)/.test(model) ? "openai" : undefined, model];
}

/** Returns the table's base URL, or `undefined` if it is the provider's default. */
function getCustomBaseUrl(table: z.infer<typeof tableSchema>, provider = ""): string | undefined {
  if (provider.startsWith("ollama")) return (table.base_url ?? table.ollama_base_url)?.replace(/(\/v1)?\/*$/, "/v1");
  const baseUrl = table.base_url?.replace(/\/+$/, "");
  const defaultUrl = PROVIDERS[provider]?.url;
  return defaultUrl && (baseUrl === defaultUrl || baseUrl === new URL(defaultUrl).origin) ? undefined : baseUrl;
}

/** Like OpenHands' evaluation scripts, this reads only the given table: nothing is inherited from `[llm]`. */
export function convertTableToEntry(value: TomlTable, location: string): { entry: ModelEntry; apiKey?: string } {
  assertNoMisspelledKeys(value, location);
  const table = parseInput(tableSchema, value, location);
  const [provider, model] = splitProvider(table.model, table.custom_llm_provider);
  const providerDefaults = PROVIDERS[provider ?? ""];
  const baseUrl = getCustomBaseUrl(table, provider);
  const { input_cost_per_token: input, output_cost_per_token: output } = table;
  const { api_key: apiKey = table.api_key, ...completionFields } = table.completion_kwargs ?? {};
  const extraBody = { ...(table.top_k === undefined ? {} : { top_k: table.top_k }), ...completionFields };
  const entry = {
    model,
    base_url: baseUrl ?? providerDefaults?.url,
    api_key_env: apiKey || baseUrl ? undefined : providerDefaults?.keyEnv,
    api: provider === "anthropic" ? "anthropic" : undefined,
    vision: table.disable_vision ? false : undefined,
    azure: provider === "azure",
    api_version: table.api_version,
    tool_calls: table.native_tool_calling === false ? "text" : "native",
    temperature: table.temperature,
    top_p: table.top_p,
    // OpenHands' config template uses 0 for "not set".
    max_tokens: table.max_output_tokens || undefined,
    timeout: table.timeout || undefined,
    seed: table.seed,
    reasoning_effort: table.reasoning_effort,
    extra_body: Object.keys(extraBody).length > 0 ? extraBody : undefined,
    price: input && output ? { input: input * 1e6, output: output * 1e6 } : undefined,
    retries: table.num_retries,
    retry_min_wait: table.retry_min_wait,
    retry_max_wait: table.retry_max_wait,
  };
  return { entry: parseInput(modelEntrySchema, entry, location), apiKey };
}
