import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { EVALUATOR_PROMPTS, FIRST_PROMPTS } from "./options.ts";

const pinnedSourceSchema = z.strictObject({ url: z.string(), sha256: z.string() });
const settingsSchema = z.strictObject({
  temperature: z.number(),
  evaluator_temperature: z.number(),
  splits: z.record(z.string(), pinnedSourceSchema),
  default_split: z.string(),
  checks: pinnedSourceSchema,
  first: z.record(z.enum(FIRST_PROMPTS), z.string()),
  intact: z.string(),
  second: z.string(),
  evaluator: z.strictObject({ briefing: z.string(), requests: z.record(z.enum(EVALUATOR_PROMPTS), z.string()) }),
});

export type HumanEvalCommSettings = z.infer<typeof settingsSchema>;

export function readSettings(): Promise<HumanEvalCommSettings> {
  return readYaml(resolvePackagePath("configs/humanevalcomm.yaml"), settingsSchema);
}
