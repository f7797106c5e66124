import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { InputError } from "../../platform/errors.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { modelEntrySchema } from "./model-entry.ts";
import { resolveModel } from "./resolve-model.ts";

// Resolving a model sends no request, so the provider URLs here are only compared.
const API_KEY = "sk-made-up-0123456789";
const LOCAL_URL = "http://127.0.0.1:9/v1";
const OPENAI_API_URL = "https://api.openai.com/v1";
const ENV = { OPENAI_API_KEY: API_KEY };

function writeConfigFile(name, text) {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, text);
  return path;
}

async function getRejectionMessage(choice, env = {}) {
  const error = await resolveModel(choice, env).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).not.toContain(API_KEY);
  return error.message;
}

describe("built-in names", () => {
  const { models } = parse(readFileSync(resolvePackagePath("configs/models.yaml"), "utf8"), { merge: true });

  test.for(Object.entries(models))("%s resolves, with the API key from its variable or none", async ([name, entry]) => {
    const env = { ...ENV, [entry.api_key_env]: "own-key" };
    const config = await resolveModel({ name, overrides: { base_url: entry.azure ? LOCAL_URL : undefined } }, env);
    expect(config).toMatchObject({ ...entry, apiKey: entry.api_key_env && "own-key" });
  });

  test("the Qwen names without -instruct are base models", () => {
    const apis = ["3b", "7b", "14b", "3b-instruct"].map((name) => models[name].api);
    expect(apis).toEqual(["completion", "completion", "completion", undefined]);
  });
});

describe("the default API", () => {
  const env = { ...ENV, ANTHROPIC_API_KEY: API_KEY };

  test.for([
    ["gpt-6.3-astra", undefined, "responses"],
    ["gpt-5.4-mini", undefined, "responses"],
    ["claude-opus-5-6", undefined, "anthropic"],
    ["gpt-6.3-astra", LOCAL_URL, "responses"],
    ["gpt-5.3-codex", LOCAL_URL, "responses"],
    ["gpt-oss-120b", LOCAL_URL, "chat"],
    ["gpt-35-turbo", LOCAL_URL, "chat"],
    ["openai/gpt-6.3-astra", LOCAL_URL, "chat"],
    ["claude-opus-5-6", LOCAL_URL, "chat"],
  ])("of %s at the base URL %s is %s", async ([name, base_url, expected]) => {
    expect((await resolveModel({ name, overrides: { base_url } }, env)).api).toBe(expected);
  });

  test.for([
    ['model = "openai/gpt-6-sol"', "responses"],
    [`model = "openai/Qwen/Q"\nbase_url = "${LOCAL_URL}"`, "chat"],
    [`model = "anthropic/any"\nbase_url = "${LOCAL_URL}"`, "anthropic"],
  ])("of %j in config.toml is %s", async ([lines, expected]) => {
    const configFile = writeConfigFile("config.toml", `[llm.a]\n${lines}`);
    expect((await resolveModel({ name: "a", configFile }, env)).api).toBe(expected);
  });
});

describe("retired names", () => {
  test.for([
    ["gpt-5", "gpt-6.1-sol"],
    ["claude-sonnet-4-5", "claude-sonnet-5-5"],
    ["deepseek-chat", "deepseek-flash"],
  ])("%s is an InputError that names %s", async ([name, successor]) => {
    vi.setSystemTime("2027-01-01");
    onTestFinished(() => void vi.useRealTimers());
    expect(await getRejectionMessage({ name }, ENV)).toContain(`--model ${successor}`);
  });

  test("another server may still serve one", async () => {
    expect((await resolveModel({ name: "deepseek-chat", overrides: { base_url: LOCAL_URL } }, {})).api).toBe("chat");
  });
});

describe("base URLs and API keys", () => {
  test("an unknown name resolves to OpenAI only when OPENAI_API_KEY is the key variable", async () => {
    expect(await resolveModel({ name: "o9" }, ENV)).toMatchObject({
      model: "o9",
      base_url: OPENAI_API_URL,
      apiKey: API_KEY,
    });
    expect(await getRejectionMessage({ name: "o9" })).toMatch(/Unknown model "o9".*gpt-6-luna.*--base-url/s);
    const overrides = { api_key_env: "OTHER_KEY" };
    expect(await getRejectionMessage({ name: "llama", overrides }, { ...ENV, OTHER_KEY: API_KEY })).toContain(
      "--base-url",
    );
  });

  test.for(["gpt-6-luna", "anything"])(
    "%s with a custom base URL gets an API key only from an explicit api_key_env",
    async (name) => {
      const resolveApiKey = async (overrides) =>
        (await resolveModel({ name, overrides }, { ...ENV, MINE: " mine\n" })).apiKey;
      expect(await resolveApiKey({ base_url: LOCAL_URL })).toBeUndefined();
      expect(await resolveApiKey({ base_url: LOCAL_URL, api_key_env: "MINE" })).toBe("mine");
    },
  );

  test.for([
    ["a missing key", { name: "gpt-6-luna" }, {}, /Set the environment variable OPENAI_API_KEY/],
    ["a blank key", { name: "gpt-6-luna" }, { OPENAI_API_KEY: " " }, /OPENAI_API_KEY/],
    ["a key of two lines", { name: "gpt-6-luna" }, { OPENAI_API_KEY: `${API_KEY}\nx` }, /outside printable ASCII/],
    [
      "a key in place of its name",
      { name: "gpt-6-luna", overrides: { api_key_env: API_KEY } },
      {},
      /name of an environment/,
    ],
    [
      "a key meant for elsewhere",
      { name: "gpt-6-luna" },
      { ...ENV, OPENAI_BASE_URL: LOCAL_URL },
      /OPENAI_BASE_URL is set/,
    ],
    [
      "an Anthropic key meant for elsewhere",
      { name: "claude-sonnet-5-5" },
      { ANTHROPIC_API_KEY: API_KEY, ANTHROPIC_BASE_URL: LOCAL_URL },
      /ANTHROPIC_BASE_URL is set/,
    ],
    ["no address", { name: "azure-gpt-6-luna" }, {}, /--base-url/],
    ["an address with no scheme", { name: "m", overrides: { base_url: "localhost:8000" } }, {}, /such as http/],
    [
      "a password in the address",
      { name: "m", overrides: { base_url: `http://:${API_KEY}@localhost` } },
      {},
      /password/,
    ],
  ])("%s is an InputError", async ([, choice, env, message]) => {
    expect(await getRejectionMessage(choice, env)).toMatch(message);
  });
});

describe("a models file", () => {
  const modelsYaml = `models:\n  gpt-6-luna:\n    model: mine\n    base_url: ${LOCAL_URL}\n    top_p: 0.5\n    max_tokens: 7\n`;

  test("overrides take precedence over the entry, and the entry over the built-in name", async () => {
    const layers = { overrides: { max_tokens: 9, top_p: undefined } };
    const config = await resolveModel(
      { name: "gpt-6-luna", configFile: writeConfigFile("m.yaml", modelsYaml), ...layers },
      ENV,
    );
    expect(config).toMatchObject({ model: "mine", max_tokens: 9, top_p: 0.5, apiKey: undefined });
  });

  test("a file with a byte-order mark and CRLF gives the same entry", async () => {
    const configFile = writeConfigFile("m.yml", `\ufeff${modelsYaml.replaceAll("\n", "\r\n")}`);
    expect(await resolveModel({ name: "gpt-6-luna", configFile }, {})).toMatchObject({
      model: "mine",
      base_url: LOCAL_URL,
    });
  });

  test("an entry's price is dropped when the base URL's origin is overridden", async () => {
    const configFile = writeConfigFile("m.yaml", `${modelsYaml}    price: { input: 1, output: 2 }\n`);
    const resolvePriceAtUrl = async (base_url) =>
      (await resolveModel({ name: "gpt-6-luna", configFile, overrides: { base_url } }, {})).price;
    expect([await resolvePriceAtUrl(LOCAL_URL), await resolvePriceAtUrl("http://127.0.0.1:10")]).toEqual([
      { input: 1, output: 2 },
      undefined,
    ]);
  });

  test.for([
    [`${modelsYaml}    api_key: ${API_KEY}\n`, /unknown key "models.gpt-6-luna.api_key"/],
    [`${modelsYaml}    temperature: warm\n`, /models.gpt-6-luna.temperature/],
    [`${modelsYaml}  x: [${API_KEY}\n`, /m\.yaml: .*line \d+/],
    [modelsYaml, /Unknown model "typo"/],
  ])("an invalid file or name gives an error that names the cause (%#)", async ([text, message]) => {
    expect(await getRejectionMessage({ name: "typo", configFile: writeConfigFile("m.yaml", text) }, ENV)).toMatch(
      message,
    );
  });

  test("the manual describes every key, and its examples load", async () => {
    const page = readFileSync(resolvePackagePath("docs/models.md"), "utf8");
    for (const key of Object.keys(modelEntrySchema.shape)) expect(page).toContain(`\`${key}\``);
    for (const kind of ["yaml", "toml"]) {
      const example = page.split(`\`\`\`${kind}\n`)[1].split("```")[0];
      const config = await resolveModel({ name: "lab", configFile: writeConfigFile(`example.${kind}`, example) }, {});
      expect(example).toContain(config.base_url);
    }
  });
});

describe("OpenHands' config.toml", () => {
  const createTomlChoice = (text, name = "a") => ({ name, configFile: writeConfigFile("config.toml", text) });

  test("the legacy format uses top-level tables", async () => {
    const text = `[core]\nworkspace_base = "w"\n[a]\nmodel = "gpt-4-1106-preview"\napi_key = "${API_KEY}"\nbase_url = ""
temperature = 0.2\nmax_chars = 5000000\nmax_output_tokens = 0\ninput_cost_per_token = 0.0\noutput_cost_per_token = 0.0`;
    const config = await resolveModel(createTomlChoice(text), {});
    expect(config).toMatchObject({
      model: "gpt-4-1106-preview",
      base_url: OPENAI_API_URL,
      apiKey: API_KEY,
      temperature: 0.2,
    });
    expect([config.max_tokens, config.price]).toEqual([undefined, undefined]);
  });

  test.for(["a", "llm.a"])("a table under [llm] resolves as %s, and inherits nothing from [llm]", async (name) => {
    const text = `[llm]\nmodel = "gpt-6-luna"\napi_key = "${API_KEY}"\n[llm.a]\nmodel = "openai/Qwen/Q"\nbase_url = "${LOCAL_URL}"
native_tool_calling = false\nnum_retries = 2\ntop_k = 4\ninput_cost_per_token = 1e-6\noutput_cost_per_token = 2e-6
[llm.a.completion_kwargs]\nmin_p = 0.1`;
    expect(await resolveModel(createTomlChoice(text, name), ENV)).toMatchObject({
      model: "Qwen/Q",
      base_url: LOCAL_URL,
      apiKey: undefined,
      tool_calls: "text",
      retries: 2,
      extra_body: { top_k: 4, min_p: 0.1 },
      price: { input: 1, output: 2 },
    });
    expect(await resolveModel(createTomlChoice(text, "llm"), {})).toMatchObject({
      model: "gpt-6-luna",
      apiKey: API_KEY,
    });
  });

  test.for([
    ['model = "claude-3-opus"', { model: "claude-3-opus", base_url: "https://api.anthropic.com/v1" }],
    ['model = "anthropic/c"\nbase_url = "https://api.anthropic.com/"', { base_url: "https://api.anthropic.com/v1" }],
    ['model = "ollama/q:7b"\nollama_base_url = "http://127.0.0.1:9"', { model: "q:7b", base_url: LOCAL_URL }],
    [`model = "azure/d"\nbase_url = "${LOCAL_URL}"\napi_version = "v"`, { model: "d", azure: true, api_version: "v" }],
    [
      'model = "deepseek/chat"\ncustom_llm_provider = "openrouter"',
      { model: "deepseek/chat", base_url: "https://openrouter.ai/api/v1" },
    ],
  ])("the provider is derived from %j", async ([lines, expected]) => {
    expect(await resolveModel(createTomlChoice(`[llm.a]\napi_key = "${API_KEY}"\n${lines}`), {})).toMatchObject(
      expected,
    );
  });

  test("a price with only the input cost is ignored", async () => {
    const { price } = await resolveModel(
      createTomlChoice('[llm.a]\nmodel = "gpt-6-luna"\ninput_cost_per_token = 1e-6'),
      ENV,
    );
    expect(price).toBeUndefined();
  });

  test("a table with a dot in its name takes precedence over the built-in name", async () => {
    const config = await resolveModel(createTomlChoice('[llm.gpt-4.1]\nmodel = "gpt-4.1-nano"', "gpt-4.1"), ENV);
    expect(config).toMatchObject({ model: "gpt-4.1-nano", apiKey: API_KEY });
  });

  test("--base-url supplies a missing URL, but never receives a provider's API key", async () => {
    const resolveWithLocalUrl = (model) =>
      resolveModel(
        { ...createTomlChoice(`[a]\nmodel = "${model}"\napi_key = "${API_KEY}"`), overrides: { base_url: LOCAL_URL } },
        {},
      );
    expect(await resolveWithLocalUrl("hosted_vllm/q")).toMatchObject({
      model: "q",
      base_url: LOCAL_URL,
      apiKey: API_KEY,
    });
    expect((await resolveWithLocalUrl("gpt-6-luna")).apiKey).toBeUndefined();
  });

  test.for([
    ["a name that could be any provider's", `model = "deepseek-chat"\napi_key = "${API_KEY}"`, /no address/],
    ["a provider with no compatible address", 'model = "bedrock/x"', /no address/],
    ["a table with no model", "temperature = 0.5", /"model" is missing/],
    ["a missing key", 'model = "gemini/g"', /GEMINI_API_KEY/],
    ["a syntax error", `api_key = ${API_KEY}`, /config\.toml, line 2/],
  ])("%s is an InputError", async ([, lines, message]) => {
    expect(await getRejectionMessage(createTomlChoice(`[llm.gpt-6-luna]\n${lines}`, "gpt-6-luna"), ENV)).toMatch(
      message,
    );
  });
});
