import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";

const taskNumbersSchema = z.array(z.int());
const variantSchema = z.strictObject({
  splits: z.record(z.string(), z.strictObject({ url: z.string(), sha256: z.string() })),
  stop: z.array(z.string()),
  id_prefix: z.string(),
  rules: z.partialRecord(
    z.enum(["root", "same_set", "not_none", "padded_digits", "vertical_height"]),
    taskNumbersSchema,
  ),
  shapes: z.array(z.strictObject({ shape: z.union([z.string(), z.array(z.string())]), tasks: taskNumbersSchema })),
});
const settingsSchema = z.strictObject({
  chat_prompt: z.string(),
  temperature: z.number(),
  max_tokens: z.int(),
  humaneval: variantSchema,
  mbpp: variantSchema,
});

export type HumanEvalSettings = z.infer<typeof settingsSchema>;
export type HumanEvalVariant = z.infer<typeof variantSchema>;
export type ComparisonRuleName = keyof HumanEvalVariant["rules"];

export function readSettings(): Promise<HumanEvalSettings> {
  return readYaml(resolvePackagePath("configs/humaneval.yaml"), settingsSchema);
}
