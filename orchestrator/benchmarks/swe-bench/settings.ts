import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";

/** Where every image has the repository. */
export const REPOSITORY_DIRECTORY = "/testbed";

const settingsSchema = z.strictObject({
  datasets: z.record(z.string(), z.string()),
  max_iterations: z.int(),
  temperature: z.number(),
  command_timeout_seconds: z.number(),
  eval_timeout_seconds: z.number(),
  prompts: z.strictObject({ instruction: z.string(), reply: z.string() }),
});
export type SweBenchSettings = z.infer<typeof settingsSchema>;

export function readSettings(): Promise<SweBenchSettings> {
  return readYaml(resolvePackagePath("configs/swe-bench.yaml"), settingsSchema);
}
