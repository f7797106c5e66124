import { realpathSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, resolve, sep } from "node:path";
import { z } from "zod";
import { getAnalysisPaths } from "../report/analysis/files.ts";
import { ERROR_CATEGORIES, type ErrorCategory } from "../report/analysis/labels.ts";
import type { Analysis } from "../report/analysis/results.ts";
import { formatSampleId } from "../trajectory/record.ts";
import type { SavedRun } from "../trajectory/saved-run.ts";
import type { SvgChart } from "./views.ts";

const MAX_CHART_BYTES = 2 ** 21;
const MAX_ANALYSIS_BYTES = 2 ** 28;

const savedAnalysisSchema = z.object({
  metric: z.string().nullable(),
  failures: z.array(
    z.object({
      key: z.string(),
      sample: z.number(),
      evidence: z.string(),
      category: z.enum(Object.keys(ERROR_CATEGORIES) as ErrorCategory[]).nullable(),
      reason: z.string().nullable(),
      step: z.number().nullable(),
    }),
  ),
});

/**
 * Reads a regular file in the run's directory. `name` is untrusted, so a symlink or `..` that leaves the directory
 * gives `undefined`.
 */
async function readRunArtifact({ file }: SavedRun, name: string, maxBytes: number): Promise<string | undefined> {
  try {
    const runDirectory = realpathSync(dirname(file));
    const path = realpathSync(resolve(runDirectory, name));
    const stats = statSync(path);
    if (!path.startsWith(runDirectory + sep) || !stats.isFile() || stats.size > maxBytes) return undefined;
    return await readFile(path, "utf8");
  } catch {
    return undefined;
  }
}

/** Reads the SVG files that the manifest lists. */
export async function readCharts(run: SavedRun): Promise<SvgChart[]> {
  const charts: SvgChart[] = [];
  for (const name of run.manifest?.files?.filter((file) => file.endsWith(".svg")) ?? []) {
    const svg = await readRunArtifact(run, name, MAX_CHART_BYTES);
    if (svg) charts.push({ name, svg });
  }
  return charts;
}

/** Adds the analyst's verdicts from a saved analysis to the failures whose evidence is unchanged. */
export async function mergeSavedVerdicts(run: SavedRun, analysis: Analysis): Promise<Analysis> {
  const text = await readRunArtifact(run, basename(getAnalysisPaths(run).analysis), MAX_ANALYSIS_BYTES);
  let saved: z.infer<typeof savedAnalysisSchema>;
  try {
    saved = savedAnalysisSchema.parse(JSON.parse(text ?? ""));
  } catch {
    // The rule-based analysis needs no saved file, and `proctor analyze` replaces a corrupt one.
    return analysis;
  }
  if (saved.metric !== analysis.metric) return analysis;
  const verdicts = new Map(saved.failures.map((verdict) => [formatSampleId(verdict), verdict]));
  const failures = analysis.failures.map((failure) => {
    const verdict = verdicts.get(formatSampleId(failure));
    return verdict?.evidence === failure.evidence ? { ...failure, ...verdict } : failure;
  });
  return { ...analysis, failures };
}
