import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { readJson } from "../input/json.ts";
import { parseInput } from "../input/schema.ts";
import { computeDigest } from "../platform/digest.ts";
import { writeAtomically } from "../platform/files.ts";
import { getScoringSettings, type Manifest, type Metric } from "../trajectory/manifest.ts";
import type { SavedRecordHeader, SavedRun } from "../trajectory/saved-run.ts";
import type { MetricSummary } from "./scores.ts";

export const VALIDATION_FILE = "validation.json";

/** `unknown`: there is no reference answer, or an infrastructure error prevented scoring. */
const outcomeSchema = z.enum(["passed", "failed", "unknown"]);
export type ValidationOutcome = z.infer<typeof outcomeSchema>;

/** The outcomes of the oracle and no-op agents on an instance, and its instance-specific image, if any. */
const verdictSchema = z.object({ oracle: outcomeSchema, nop: outcomeSchema, image: z.string().optional() });
export type ValidationVerdict = z.infer<typeof verdictSchema>;
const validationSchema = z.object({ conditions: z.string(), verdicts: z.record(z.string(), verdictSchema) });
export type ValidationResults = z.infer<typeof validationSchema>;

/** The scores over the instances that the oracle has passed under the same conditions. */
export interface PassableSummary {
  instances: number;
  /** The number of those instances that the no-op agent also passes. */
  pass_untouched: number;
  /** The excluded instances: the oracle failed (`cannot_pass`), or has no verdict (`not_validated`). */
  cannot_pass: number;
  not_validated: number;
  metrics: Record<string, MetricSummary>;
}

/** Returns the metrics that decide whether an instance is solved. The first is the primary metric. */
function selectDecisiveMetrics(metrics: Metric[]): Metric[] {
  const binary = metrics.filter(({ max, lower_is_better }) => !max && !lower_is_better);
  const rates = binary.filter(({ pass_at_k }) => pass_at_k);
  return rates.length > 0 ? rates : binary.slice(0, 1);
}

/** With `isReference`, the record must fail none of the decisive metrics. Otherwise the headline metric decides. */
export function getValidationOutcome(
  header: SavedRecordHeader | undefined,
  metrics: Metric[],
  isReference: boolean,
): ValidationOutcome {
  if (header?.status !== "scored") return "unknown";
  const values = selectDecisiveMetrics(metrics).map(({ name }) => header.metrics[name]);
  return values[0] === 1 && !(isReference && values.includes(0)) ? "passed" : "failed";
}

function hashConditions(manifest: Manifest): string {
  // The command timeout affects the agent's result, not the environment's validity.
  return computeDigest({ ...getScoringSettings(manifest), command_timeout_seconds: undefined });
}

function getCachePath(manifest: Manifest, cacheDirectory: string): string {
  return join(cacheDirectory, "validations", `${hashConditions(manifest)}.json`);
}

async function readVerdicts(path: string, conditions: string): Promise<ValidationResults["verdicts"]> {
  const validation = existsSync(path) ? parseInput(validationSchema, await readJson(path), path) : undefined;
  return validation?.conditions === conditions ? validation.verdicts : {};
}

/** Merges `verdicts` into the cache, for later runs under the same conditions as `manifest`. */
export async function saveVerdicts(
  manifest: Manifest,
  verdicts: ValidationResults["verdicts"],
  cacheDirectory: string,
): Promise<void> {
  const path = getCachePath(manifest, cacheDirectory);
  const conditions = hashConditions(manifest);
  const existing = await readVerdicts(path, conditions).catch(() => ({}));
  const validation: ValidationResults = { conditions, verdicts: { ...existing, ...verdicts } };
  await writeAtomically(path, (temporaryPath) => writeFile(temporaryPath, JSON.stringify(validation)));
}

/** Returns the verdicts that apply to a run: those in its directory, overridden by those in the cache. */
export async function findValidation(
  { file, manifest }: Pick<SavedRun, "file" | "manifest">,
  cacheDirectory?: string,
): Promise<ValidationResults | undefined> {
  if (!manifest) return undefined;
  const conditions = hashConditions(manifest);
  const runVerdicts = await readVerdicts(join(dirname(file), VALIDATION_FILE), conditions);
  const cached = cacheDirectory
    ? await readVerdicts(getCachePath(manifest, cacheDirectory), conditions).catch(() => ({}))
    : {};
  const applicable = [...Object.entries(runVerdicts), ...Object.entries<ValidationVerdict>(cached)].filter(
    ([key, { image }]) => image === manifest.images?.[key],
  );
  return applicable.length > 0 ? { conditions, verdicts: Object.fromEntries(applicable) } : undefined;
}
