import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";

/** The layers of an image in sandbox-images/ml-bench. */
const imageLayersSchema = z.strictObject({ framework: z.string(), recipe: z.string() });

const downloadSchema = z.strictObject({
  url: z.url(),
  path: z.string(),
  keyword: z.string().optional(),
});

const officialRepositorySchema = z.strictObject({
  ...imageLayersSchema.shape,
  id: z.int(),
  url: z.string(),
  conda: z.string(),
  commit: z.string(),
  python_path: z.array(z.string()).default([]),
  pictures: z.array(z.string()).default([]),
  downloads: z.array(downloadSchema).default([]),
  packages: z.array(z.string()).default([]),
  survival_seconds: z.strictObject({ bash: z.number(), python: z.number() }).partial().default({}),
});
export type OfficialRepository = z.infer<typeof officialRepositorySchema>;

const settingsSchema = z.strictObject({
  dataset: z.string(),
  image: z.string(),
  max_iterations: z.int(),
  temperature: z.number(),
  eval_timeout_seconds: z.number(),
  survival_seconds: z.number(),
  prompts: z.strictObject({ instruction: z.string(), setup_hint: z.string(), reply: z.string(), give_up: z.string() }),
  default_layers: imageLayersSchema,
  picture: z.strictObject({ url: z.string(), commit: z.string(), file: z.string() }),
  cached_downloads: z.strictObject({
    hosts: z.array(z.string()),
    path_pattern: z.string(),
    tokens: z.array(z.strictObject({ url_pattern: z.string(), variable: z.string() })),
  }),
  repositories: z.array(officialRepositorySchema),
});
export type MlBenchSettings = z.infer<typeof settingsSchema>;

export function readSettings(): Promise<MlBenchSettings> {
  return readYaml(resolvePackagePath("configs/ml-bench.yaml"), settingsSchema);
}
