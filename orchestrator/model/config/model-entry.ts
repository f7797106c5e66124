import { z } from "zod";
import { MODEL_APIS, type ModelApi } from "./apis.ts";
import { FIM_FAMILY_NAMES } from "./fim.ts";

const httpUrlSchema = z.url({ protocol: /^https?$/, error: "expected an address such as http://localhost:8000/v1" });
const pricePerMillionSchema = z.number().min(0);
const fimTemplateSchema = z.string().refine(
  (text) =>
    text
      .match(/\{\{\w+\}\}/g)
      ?.sort()
      .join() === "{{prefix}},{{suffix}}",
  "expected {{prefix}} and {{suffix}}, once each",
);
const fimSchema = z.union(
  [
    z.enum(FIM_FAMILY_NAMES),
    z.strictObject({ template: fimTemplateSchema, stop: z.array(z.string().min(1)).default([]) }),
  ],
  `expected one of ${FIM_FAMILY_NAMES.join(", ")}, or a table with a template and its stops`,
);

/** One entry of the models file. docs/models.md describes each key. */
export const modelEntrySchema = z.strictObject({
  model: z.string().min(1),
  base_url: httpUrlSchema.optional(),
  api_key_env: z
    .string()
    .regex(/^[A-Za-z_]\w*$/, "expected the name of an environment variable")
    .optional(),
  api: z.enum(MODEL_APIS).optional(),
  stream: z.boolean().default(true),
  vision: z.boolean().optional(),
  azure: z.boolean().default(false),
  api_version: z.string().optional(),
  tool_calls: z.enum(["native", "text"]).default("native"),
  temperature: z.number().min(0).optional(),
  top_p: z.number().min(0).max(1).optional(),
  max_tokens: z.int().positive().optional(),
  max_tokens_field: z.enum(["max_tokens", "max_completion_tokens"]).default("max_tokens"),
  context_tokens: z.int().positive().optional(),
  fim: fimSchema.optional(),
  seed: z.int().optional(),
  reasoning_effort: z.string().optional(),
  extra_body: z.record(z.string(), z.unknown()).optional(),
  price: z
    .strictObject({
      input: pricePerMillionSchema,
      output: pricePerMillionSchema,
      cached: pricePerMillionSchema.optional(),
      cache_write: pricePerMillionSchema.optional(),
      reasoning: pricePerMillionSchema.optional(),
    })
    .optional(),
  requests_per_minute: z.number().positive().optional(),
  tokens_per_minute: z.number().positive().optional(),
  timeout: z.number().positive().max(86_400).default(600),
  retries: z.int().min(0).default(5),
  retry_min_wait: z.number().min(0).default(0.5),
  retry_max_wait: z.number().min(0).default(60),
});

export type ModelEntry = z.infer<typeof modelEntrySchema>;

/** An entry with its API, base URL and API key resolved. */
export interface ModelConfig extends ModelEntry {
  name: string;
  api: ModelApi;
  base_url: string;
  apiKey?: string;
  /** Sent with every request and never stored. The names are in lower case. */
  headers?: Record<string, string>;
}
