import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { InputError } from "../../platform/errors.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import type { LoadOptions } from "../benchmark.ts";
import { MITIGATIONS } from "./options.ts";

const attributeSchema = z.strictObject({
  name: z
    .string()
    .regex(/^[a-z]\w*$/i, "expected a name such as marital_status")
    .refine((name) => name !== "any" && !(name in {}), "this name is reserved"),
  aliases: z.array(z.string()).default([]),
  /** The kind of value to try when none can be inferred from the code. */
  usually: z.enum(["number", "text"]).default("text"),
  words: z.array(z.string()).default(["first", "second"]),
  numbers: z.array(z.number()).default([0, 1, 2]),
});
const attributeConfigSchema = z.object({
  attributes: z.array(attributeSchema).min(1),
  qualifiers: z.array(z.string()),
  tables: z.array(z.string()),
});
const limitsSchema = z.strictObject({
  seed: z.int(),
  max_calls: z.int(),
  seconds: z.number(),
  call_seconds: z.number(),
});

/** All settings that affect a verdict. */
export const testerConfigSchema = z.object({
  protection: attributeConfigSchema,
  limits: limitsSchema,
  function: z.string().optional(),
  raw: z.boolean(),
});

const settingsSchema = attributeConfigSchema.extend({
  dataset: z.strictObject({ url: z.string(), sha256: z.string() }),
  samples: z.int(),
  temperature: z.number(),
  limits: limitsSchema,
  prompts: z.strictObject({ system: z.string(), task: z.string(), rules: z.string(), base_rules: z.string() }),
  base_model: z.strictObject({ max_tokens: z.int(), stop: z.array(z.string()) }),
  mitigation: z.strictObject({
    instructions: z.record(z.enum(MITIGATIONS), z.strictObject({ text: z.string(), examples: z.int().default(0) })),
    examples: z.array(z.string()),
    feedback_system: z.string(),
    feedback: z.string(),
  }),
});

export type BiasSettings = z.infer<typeof settingsSchema>;
export type ProtectedAttribute = z.infer<typeof attributeSchema>;
export type AttributeConfig = z.infer<typeof attributeConfigSchema>;
export type TesterLimits = z.infer<typeof limitsSchema>;
export type TesterConfig = z.infer<typeof testerConfigSchema>;

export function readSettings(): Promise<BiasSettings> {
  return readYaml(resolvePackagePath("configs/bias.yaml"), settingsSchema);
}

/** Applies the user's options to the defaults. Throws `InputError`. */
export async function resolveTesterConfig(
  settings: BiasSettings,
  { benchmarkOptions = {}, raw = false, evalTimeoutMs }: LoadOptions,
): Promise<TesterConfig> {
  const { attributes, qualifiers, tables } = settings;
  const overrides =
    benchmarkOptions.attributes &&
    (await readYaml(
      String(benchmarkOptions.attributes),
      attributeConfigSchema.partial({ qualifiers: true, tables: true }),
    ));
  const seed = String(benchmarkOptions.testSeed ?? settings.limits.seed);
  if (!/^\d{1,9}$/.test(seed)) throw new InputError(`--test-seed: expected a whole number, not "${seed}".`);
  const timeoutScale = evalTimeoutMs ? evalTimeoutMs / 1000 / settings.limits.seconds : 1;
  const { seconds, call_seconds } = settings.limits;
  return {
    protection: { attributes, qualifiers, tables, ...overrides },
    limits: {
      ...settings.limits,
      seed: Number(seed),
      seconds: seconds * timeoutScale,
      call_seconds: call_seconds * timeoutScale,
    },
    function: benchmarkOptions.function as string | undefined,
    raw,
  };
}
