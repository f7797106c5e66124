import type { z } from "zod";
import { MODEL_APIS } from "../../model/config/apis.ts";
import { defineOption, groupOptions } from "./option.ts";
import {
  BOOLEAN,
  COUNT,
  createEnumType,
  DOLLARS,
  FRACTION,
  NON_NEGATIVE,
  PRICE,
  TEXT,
  TEXT_LIST,
} from "./value-types.ts";

const MODEL_DESCRIPTION = "an entry of the models file, or the id of a model at its provider or at --base-url";

/** Locate a model's server, key and entry. */
export const ENDPOINT_OPTIONS = groupOptions("Model", {
  baseUrl: defineOption(TEXT, {
    valueName: "url",
    description: "base URL of the model server, such as http://localhost:8000/v1",
  }),
  apiKeyEnv: defineOption(TEXT, { valueName: "name", description: "the environment variable that holds the API key" }),
  config: defineOption(TEXT, {
    valueName: "file",
    description: "a models file (see proctor init), or OpenHands' config.toml",
  }),
});

export const SINGLE_MODEL_OPTIONS = groupOptions("Model", {
  model: defineOption(TEXT, { valueName: "name", description: MODEL_DESCRIPTION }),
  ...ENDPOINT_OPTIONS,
});

export const MODEL_OPTIONS = groupOptions("Model", {
  model: defineOption(TEXT_LIST, {
    valueName: "name",
    description: `${MODEL_DESCRIPTION}; a comma-separated list runs each model`,
    isRepeatable: true,
  }),
  ...ENDPOINT_OPTIONS,
  api: defineOption(createEnumType(MODEL_APIS), {
    valueName: "kind",
    description: "the server's wire protocol; use completion for a base model",
    defaultDescription: "from the models file, else inferred from the model and URL",
  }),
  toolCalls: defineOption(createEnumType(["native", "text"]), {
    valueName: "kind",
    description: "how the model calls tools; text parses calls from the response, for models without native ones",
    defaultDescription: "from the models file, else native",
  }),
  temperature: defineOption(NON_NEGATIVE, {
    valueName: "t",
    description: "sampling temperature; overrides the models file",
    defaultDescription: "the benchmark's",
  }),
  topP: defineOption(FRACTION, { valueName: "p", description: "nucleus sampling threshold" }),
  maxTokens: defineOption(COUNT, { valueName: "n", description: "maximum output tokens per response" }),
  reasoningEffort: defineOption(TEXT, {
    valueName: "level",
    description: "reasoning effort: none, low, medium, high, or another level that the model supports",
  }),
});

export const EVALUATOR_OPTIONS = groupOptions("Evaluator", {
  evaluator: defineOption(TEXT, {
    valueName: "name",
    description: "the model that answers and grades the agent's clarifying questions; takes the same names as --model",
  }),
  evaluatorBaseUrl: defineOption(TEXT, { valueName: "url", description: "--base-url for the evaluator" }),
  evaluatorApiKeyEnv: defineOption(TEXT, {
    valueName: "name",
    description: "--api-key-env for the evaluator",
  }),
  evaluatorApi: defineOption(createEnumType(MODEL_APIS), { valueName: "kind", description: "--api for the evaluator" }),
  evaluatorTemperature: defineOption(NON_NEGATIVE, { valueName: "t", description: "--temperature for the evaluator" }),
  evaluatorTopP: defineOption(FRACTION, { valueName: "p", description: "--top-p for the evaluator" }),
  evaluatorMaxTokens: defineOption(COUNT, { valueName: "n", description: "--max-tokens for the evaluator" }),
  evaluatorReasoningEffort: defineOption(TEXT, {
    valueName: "level",
    description: "--reasoning-effort for the evaluator",
  }),
});

/** The options of every command that sends billed requests. */
export const BUDGET_OPTIONS = groupOptions("Budget", {
  dryRun: defineOption(BOOLEAN, {
    description: "print the instance and request counts, the first prompt and a cost estimate; run nothing",
  }),
  maxCost: defineOption(DOLLARS, {
    valueName: "usd",
    description: "total cost limit in US dollars; a run that reaches it stops, and resumes with a higher limit",
  }),
  maxInstanceCost: defineOption(DOLLARS, {
    valueName: "usd",
    description: "cost limit per instance in US dollars; an instance that reaches it is stopped and scored",
  }),
  price: defineOption(PRICE, {
    valueName: "in,out[,read[,write]]",
    description: "the model's prices in US dollars per million tokens: input, output, cache read and cache write",
  }),
  requestsPerMinute: defineOption(COUNT, { valueName: "n", description: "client-side rate limit on model requests" }),
  tokensPerMinute: defineOption(COUNT, { valueName: "n", description: "client-side rate limit on model tokens" }),
  cache: defineOption(BOOLEAN, {
    description: "cache model responses on disk, and reuse those of other runs that pass --cache",
  }),
});

export type EndpointOptions = z.output<z.ZodObject<typeof ENDPOINT_OPTIONS>>;
export type SingleModelOptions = z.output<z.ZodObject<typeof SINGLE_MODEL_OPTIONS>>;
export type BudgetOptions = z.output<z.ZodObject<typeof BUDGET_OPTIONS>>;
