import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { LANGUAGES } from "./language.ts";

const samplingSchema = z.strictObject({ temperature: z.number(), topP: z.number(), maxTokens: z.int() }).partial();

const settingsSchema = z.strictObject({
  archive: z.strictObject({ url: z.string(), git_blob: z.string() }),
  context_tokens: z.int(),
  sampling: z.record(z.enum(["left-to-right", "fim", "chat"]), samplingSchema),
  prompts: z.strictObject({ chat: z.string(), cursor: z.string() }),
  keywords: z.record(
    z.enum(LANGUAGES),
    z.string().transform((words) => new Set(words.split(" "))),
  ),
});
export type CrossCodeSettings = z.infer<typeof settingsSchema>;

export function readSettings(): Promise<CrossCodeSettings> {
  return readYaml(resolvePackagePath("configs/crosscode.yaml"), settingsSchema);
}
