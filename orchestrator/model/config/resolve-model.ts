import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import { readYaml } from "../../input/yaml.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { ANTHROPIC_URL, OPENAI_URL, selectDefaultApi } from "./apis.ts";
import { extractHeaders } from "./credentials.ts";
import { type ModelConfig, type ModelEntry, modelEntrySchema } from "./model-entry.ts";
import { describeRetirement } from "./retired-models.ts";

const modelsFileSchema = z.strictObject({ models: z.record(z.string(), modelEntrySchema) });

export interface ModelChoice {
  name: string;
  /** A models file, or OpenHands' config.toml. Its entries take precedence over the built-in ones. */
  configFile?: string;
  /** These take precedence over the entry's settings. */
  overrides?: Partial<ModelEntry>;
}

interface ResolvedEntry {
  entry: ModelEntry;
  apiKey?: string;
}

async function readModelsFile(path: string): Promise<Map<string, () => ResolvedEntry>> {
  if (/\.toml$/i.test(path)) {
    const { convertTableToEntry, readOpenHandsTables } = await import("./openhands-config.ts");
    const tables = [...(await readOpenHandsTables(path))];
    return new Map(
      tables.flatMap(([name, table]) => {
        const parseEntry = (): ResolvedEntry => convertTableToEntry(table, `${path}, table ${name}`);
        return (name === "llm" ? [name] : [name, `llm.${name}`]).map((alias) => [alias, parseEntry] as const);
      }),
    );
  }
  const { models } = await readYaml(path, modelsFileSchema);
  return new Map(Object.entries(models).map(([name, entry]) => [name, () => ({ entry })]));
}

async function findEntry({ name, configFile, overrides }: ModelChoice, env: Host["env"]): Promise<ResolvedEntry> {
  const customEntries = configFile ? await readModelsFile(configFile) : new Map<string, () => ResolvedEntry>();
  const builtInEntries = await readModelsFile(resolvePackagePath("configs/models.yaml"));
  const loadEntry = customEntries.get(name) ?? builtInEntries.get(name);
  if (loadEntry) return loadEntry();
  // Without its former entry, this name would be sent to Azure as to an OpenAI-compatible server.
  if (name === "azure-gpt-4o")
    throw new InputError(
      'The entry "azure-gpt-4o" is retired. Use --model azure-gpt-6-luna, or give your deployment an entry with `azure: true`.',
    );
  if (overrides?.base_url) return { entry: parseInput(modelEntrySchema, { model: name }, "--model") };
  const retirement = describeRetirement(name);
  if (retirement) throw new InputError(retirement);
  if (
    !configFile &&
    name.startsWith("claude-") &&
    (overrides?.api_key_env ?? "ANTHROPIC_API_KEY") === "ANTHROPIC_API_KEY"
  ) {
    const anthropicEntry = { model: name, base_url: ANTHROPIC_URL, api_key_env: "ANTHROPIC_API_KEY" };
    return { entry: parseInput(modelEntrySchema, anthropicEntry, "--model") };
  }
  // With `configFile`, an unknown name is more likely a typo than an OpenAI model. A key in a variable other than
  // OPENAI_API_KEY may belong to another provider, so it requires a base URL.
  const keyEnv = overrides?.api_key_env;
  if (!configFile && (keyEnv ? keyEnv === "OPENAI_API_KEY" : env.OPENAI_API_KEY)) {
    const openAiEntry = { model: name, base_url: OPENAI_URL, api_key_env: "OPENAI_API_KEY" };
    return {
      entry: parseInput(modelEntrySchema, { ...openAiEntry, max_tokens_field: "max_completion_tokens" }, "--model"),
    };
  }
  const names = [...customEntries.keys(), ...builtInEntries.keys(), ...(configFile ? [] : ["demo"])].filter(
    (knownName) => !knownName.startsWith("llm."),
  );
  throw new InputError(
    `Unknown model "${name}". The known names are: ${names.join(", ")}.\n` +
      `For another model, pass --base-url${configFile || keyEnv ? "" : ", set OPENAI_API_KEY,"} or add it to a file given with --config.`,
  );
}

function omitUndefined<T extends object>(values: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(values ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;
}

/** Throws `InputError` if the variable with which the provider's own tools reach a gateway names another server. */
function assertNoBaseUrlVariable(baseUrl: string, keyEnv: string | undefined, env: Host["env"]): void {
  const provider = { [OPENAI_URL]: "OpenAI", [ANTHROPIC_URL]: "Anthropic" }[baseUrl];
  const prefix = provider?.toUpperCase();
  const variable = `${prefix}_BASE_URL`;
  if (!provider || keyEnv !== `${prefix}_API_KEY` || !env[variable]) return;
  if (`${env[variable]}/`.startsWith(`${new URL(baseUrl).origin}/`)) return;
  throw new InputError(
    `${variable} is set, so ${keyEnv} may not be meant for ${provider}. Unset it, or pass ` +
      `--base-url "$${variable}" --api-key-env ${keyEnv}.`,
  );
}

/** Resolves a model's base URL, API key and parameters. Throws `InputError` if one is unknown or missing. */
export async function resolveModel(choice: ModelChoice, env: Host["env"]): Promise<ModelConfig> {
  const { name, overrides } = choice;
  const resolved = await findEntry(choice, env);
  const merged = { ...omitUndefined(resolved.entry), ...omitUndefined(overrides) };
  const entry = parseInput(modelEntrySchema, merged, `The settings of model "${name}"`);
  const { base_url } = entry;
  if (!base_url)
    throw new InputError(`The model "${name}" has no address. Pass --base-url, or give its entry a base_url.`);
  const { origin, username, password } = new URL(base_url);
  if (username || password)
    throw new InputError("A model's address cannot hold a user name or password. Use --api-key-env.");
  // An entry's API key and price apply only to the origin of the entry's `base_url`.
  const isOriginOverridden =
    resolved.entry.base_url !== undefined && new URL(resolved.entry.base_url).origin !== origin;
  const keyEnv = overrides?.api_key_env ?? (isOriginOverridden ? undefined : entry.api_key_env);
  const apiKey = (keyEnv ? env[keyEnv] : isOriginOverridden ? undefined : resolved.apiKey)?.trim();
  if (keyEnv && !apiKey) {
    // Print `keyEnv` only if it looks like a variable name: the user may have passed the API key itself.
    const variable = /^[A-Z_][A-Z\d_]*$/.test(keyEnv) ? keyEnv : "that api_key_env or --api-key-env names";
    throw new InputError(`The model "${name}" needs a key. Set the environment variable ${variable}.`);
  }
  if (apiKey && /[^ -~]/.test(apiKey))
    throw new InputError(`The API key of model "${name}" contains a character outside printable ASCII.`);
  if (!overrides?.base_url) assertNoBaseUrlVariable(base_url, keyEnv, env);
  const fields = extractHeaders(entry.extra_body, !isOriginOverridden, `The settings of model "${name}"`);
  const api = entry.api ?? selectDefaultApi(entry.model, base_url);
  const price = isOriginOverridden ? overrides?.price : entry.price;
  return { ...entry, ...fields, name, api, base_url, apiKey, price };
}
