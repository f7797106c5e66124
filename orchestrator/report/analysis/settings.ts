import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { resolveMetrics, selectMetric } from "../scores.ts";
import type { AnalysisRules } from "./results.ts";

const settingsSchema = z.strictObject({
  prompts: z.strictObject({ system: z.string(), record: z.string(), reminder: z.string() }),
  answer_sources: z.record(z.string(), z.array(z.string()).min(1)),
});
export type AnalysisSettings = z.infer<typeof settingsSchema>;

export function readAnalysisSettings(): Promise<AnalysisSettings> {
  return readYaml(resolvePackagePath("configs/analysis.yaml"), settingsSchema);
}

/**
 * Returns a pattern for the locations of a benchmark's published answers. For an unlisted `benchmark`, it matches those
 * of all benchmarks.
 */
export function buildAnswerSourcePattern({ answer_sources }: AnalysisSettings, benchmark = ""): RegExp {
  return new RegExp((answer_sources[benchmark] ?? Object.values(answer_sources).flat()).join("|"), "i");
}

/**
 * Returns the rules for analyzing `run` by `metric`, which defaults to its first. It reads the whole run, so corrupt
 * data throws `InputError` here.
 */
export async function rulesFor(run: SavedRun, metric?: string): Promise<AnalysisRules> {
  const answerSources = buildAnswerSourcePattern(await readAnalysisSettings(), run.manifest?.benchmark);
  const samples = await run.collectHeaders(({ metrics }) => ({ metrics }));
  return { metric: selectMetric(resolveMetrics(run.manifest, samples), metric, run.path), answerSources };
}
