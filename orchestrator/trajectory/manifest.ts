import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readJson } from "../input/json.ts";
import { isJsonObject, parseInput } from "../input/schema.ts";
import { splitCredentials } from "../platform/secrets.ts";
import { assertSupportedVersion } from "./record.ts";

export const MANIFEST_FILE = "manifest.json";
const MAX_SHARDS = 99_999;

/** A score that a benchmark reports: the mean of a key in `metrics`. */
const metricSchema = z.object({
  name: z.string().describe("The key in a record's `metrics`."),
  description: z.string().describe("What the metric measures."),
  pass_at_k: z
    .enum(["unbiased", "first_k"])
    .optional()
    .describe("How pass@k is computed: with the unbiased estimator, or from the first k samples."),
  max: z
    .number()
    .positive()
    .optional()
    .describe("The upper bound of a continuous score, whose lower bound is 0. Without it, the score is 0 or 1."),
  lower_is_better: z.boolean().optional().describe("Whether 0 is the best value."),
});
export type Metric = z.infer<typeof metricSchema>;

const optionalString = z.string().optional();
const objectSchema = z.record(z.string(), z.unknown());
const stringMapSchema = z.record(z.string(), z.string());

const loadOptionsSchema = z.object({
  split: optionalString.describe("`--split`."),
  dataset: optionalString.describe("`--dataset`, as it was given."),
  module: optionalString.describe("The path of a custom benchmark's module. It is never loaded from here."),
  commits: stringMapSchema.optional().describe("The commit of each repository that holds the dataset, by `URL#REF`."),
  raw: z.boolean().optional().describe("`--raw`."),
  own: z
    .record(z.string(), z.union([z.string(), z.boolean()]))
    .optional()
    .describe("The benchmark options."),
});

const shardSchema = z.object({
  index: z.int().min(0).describe("The zero-based index of the shard."),
  count: z.int().min(1).describe("The number of shards."),
  finished: z.boolean().describe("Whether a command has ended with none of the shard's instances left to run."),
});

const shardsSchema = z.object({
  count: z.int().min(1).max(MAX_SHARDS).describe("The number of shards."),
  missing: z.array(z.int()).optional().describe("The shards that never started. Computed when the run is read."),
  unfinished: z.array(z.int()).optional().describe("The shards that are not `finished`. Computed likewise."),
});

export const manifestSchema = z.looseObject({
  format_version: z.number().describe("1, or 2 once a dataset edit has outdated a record."),
  proctor: z
    .object({
      version: z.string().describe("The package version."),
      commit: z.string().nullable().describe("The Git commit, if Proctor ran from a checkout."),
    })
    .describe("The Proctor that created the run."),
  created: z.string().describe("The creation time, in ISO 8601."),
  benchmark: z.string().describe("The benchmark's name."),
  split: z.string().describe("The split's name, or one derived from `--dataset`."),
  agent: z.string().describe("The agent's name."),
  model: z.string().nullable().describe("The model's name, or the name given to stored answers."),
  note: z.string().nullish().describe("`--note`."),
  settings: objectSchema.describe(
    "Everything that affects results: the dataset hash, prompts, model parameters, backend, image id and limits. " +
      "A run resumes only if these are unchanged, apart from a dataset edit.",
  ),
  edited_settings: z.array(z.string()).optional().describe("The paths in `settings` that dataset edits have changed."),
  effective_model: objectSchema
    .nullable()
    .describe("The model's base URL and the parameters sent, excluding those that the server rejected."),
  evaluator: objectSchema.optional().describe("The evaluator's name, base URL and settings."),
  load: loadOptionsSchema.optional().describe("The options that selected the dataset."),
  files: z.array(z.string()).optional().describe("The benchmark-specific files in the run directory."),
  grader: z
    .record(z.string(), z.string().nullable())
    .optional()
    .describe("Where generated functions were tested: the backend, the image, and the Python and NumPy versions."),
  environment: optionalString.describe("Which of the benchmark's alternative environments was used."),
  image: z.string().nullish().describe("The name of the image that the instances share."),
  images: stringMapSchema.optional().describe("The id of each instance-specific image, by instance key."),
  repositories: stringMapSchema.describe("The commit of each repository, by URL."),
  parent: z.string().nullable().describe("The run directory that this run replayed, rescored or mitigated."),
  answers_path: optionalString.describe("The absolute path of the stored answers that `score` read."),
  first_agent: optionalString.describe("The agent of the run at the root of the `parent` chain."),
  dataset_size: z.number().describe("The number of instances in the dataset."),
  planned: z.number().describe("The number of samples, over all instances, that commands have selected."),
  shard: shardSchema.optional().describe("Present in a shard's directory."),
  shards: shardsSchema.optional().describe("Present in the parent directory of shards."),
  metrics: z.array(metricSchema).describe("The scores that reports show. Each is the mean of a key over the records."),
  groupings: z
    .array(z.string())
    .describe(
      "The record keys by which reports group scores. An array value counts in each item's group, and `null` in none.",
    ),
});
export type Manifest = z.infer<typeof manifestSchema>;

/** Returns the settings that determine an answer's score, independently of the agent and the prompts. */
export function getScoringSettings({ settings, grader }: Manifest): object {
  const { sandbox, command_timeout_seconds, benchmark } = settings;
  const { prompts, prompting, ...scoring } = isJsonObject(benchmark) ? benchmark : {};
  return { benchmark: scoring, sandbox, command_timeout_seconds, grader };
}

/** Returns the repository commits and instance images that both manifests pin, to different versions. */
export function findChangedPins(previous: Manifest, current: Manifest): SettingDifference[] {
  const getPins = ({ repositories, images }: Manifest): object => ({ repositories, images });
  return compareSettings(getPins(previous), getPins(current)).filter(({ before, after }) => before && after);
}

/** Returns the manifest of `runDirectory`, if it has one. Throws `InputError` if it is corrupt or of a newer format. */
export async function readManifest(runDirectory: string): Promise<Manifest | undefined> {
  const path = join(runDirectory, MANIFEST_FILE);
  if (!existsSync(path)) return undefined;
  const value = await readJson(path);
  assertSupportedVersion(value, path);
  return omitCredentials(parseInput(manifestSchema, value, path));
}

/** Version 0.1.0 stored the credentials in `extra_body`. Without them its runs match today's settings, and resume. */
function omitCredentials(manifest: Manifest): Manifest {
  for (const model of [manifest.settings.model, isJsonObject(manifest.evaluator) && manifest.evaluator.model]) {
    if (!isJsonObject(model) || !isJsonObject(model.extra_body)) continue;
    model.extra_body = splitCredentials(model.extra_body).fields;
    if (!model.extra_body) delete model.extra_body;
  }
  manifest.effective_model &&= splitCredentials(manifest.effective_model).fields ?? {};
  return manifest;
}

/**
 * Formats each value as JSON of at most `width` characters. Long values with a common prefix start shortly before their
 * first difference.
 */
export function formatTruncatedValues(values: unknown[], width = 80): string[] {
  const texts = values.map((value) => JSON.stringify(value) ?? "unset");
  const [first = ""] = texts;
  let commonPrefixLength = 0;
  while (
    commonPrefixLength < first.length &&
    texts.every((text) => text[commonPrefixLength] === first[commonPrefixLength])
  )
    commonPrefixLength++;
  const start =
    texts.some((text) => text.length > width) && commonPrefixLength > width / 2
      ? commonPrefixLength - Math.floor(width / 4)
      : 0;
  return texts
    .map((text) => (start > 0 ? `...${text.slice(start)}` : text))
    .map((text) => (text.length > width ? `${text.slice(0, width - 3)}...` : text));
}

/** A setting that differs, identified by its path, such as `model.temperature`. An unset value is `undefined`. */
export interface SettingDifference {
  setting: string;
  before: unknown;
  after: unknown;
}

export function compareSettings(before: unknown, after: unknown, path: string[] = []): SettingDifference[] {
  if (isJsonObject(before) && isJsonObject(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) => compareSettings(before[key], after[key], [...path, key]));
  }
  return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ setting: path.join("."), before, after }];
}

/** Formats a difference, such as `model.temperature: 0 → 0.7`. */
export function describeDifference({ setting, before, after }: SettingDifference): string {
  return `${setting}: ${formatTruncatedValues([before, after]).join(" → ")}`;
}

/** Returns one line for each setting that differs. */
export function listDifferences(before: unknown, after: unknown): string[] {
  return compareSettings(before, after).map(describeDifference);
}
