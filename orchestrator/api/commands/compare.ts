import type { z } from "zod";
import { type Comparison, compareRuns as compareSavedRuns } from "../../report/compare/comparison.ts";
import { buildComparisonMatrix, type ComparisonMatrix, groupByDataset } from "../../report/compare/matrix.ts";
import { openRuns } from "../../report/open-runs.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { compareOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { reportTruncatedLine } from "../saved-runs.ts";

export type CompareOptions = z.input<typeof compareOptionsSchema> & ContextOptions;

function isPathList(sources: string[] | SavedRun[]): sources is string[] {
  return typeof sources[0] === "string";
}

async function applyComparison<Result>(
  sources: string[] | SavedRun[],
  input: CompareOptions,
  compare: (runs: SavedRun[], options: z.output<typeof compareOptionsSchema>) => Promise<Result>,
): Promise<Result> {
  const { context, options } = extractContext(input);
  const parsedOptions = parseOptions(compareOptionsSchema, options);
  const runs = isPathList(sources) ? await openRuns(sources, context.host.notify) : sources;
  const result = await compare(runs, parsedOptions);
  for (const run of runs) reportTruncatedLine(run, context.host);
  return result;
}

/** `proctor compare`: compares `sources`, which are paths or open runs. The first is the baseline. */
export function compareRuns(sources: string[] | SavedRun[], input: CompareOptions = {}): Promise<Comparison> {
  return applyComparison(sources, input, compareSavedRuns);
}

/** `proctor compare --matrix`: the table of models by benchmarks. */
export function compareMatrix(sources: string[] | SavedRun[], input: CompareOptions = {}): Promise<ComparisonMatrix> {
  return applyComparison(sources, input, buildComparisonMatrix);
}

/** Returns a matrix if `paths` is one directory with runs of several datasets, or if two of the datasets have a pair. */
export function compareByLayout(paths: string[], input: CompareOptions): Promise<Comparison | ComparisonMatrix> {
  return applyComparison<Comparison | ComparisonMatrix>(paths, input, (runs, options) => {
    const groups = groupByDataset(
      runs.filter(({ manifest }) => manifest),
      options,
    );
    const isMatrix = groups.filter(({ length }) => paths.length === 1 || length > 1).length > 1;
    return (isMatrix ? buildComparisonMatrix : compareSavedRuns)(runs, options);
  });
}
