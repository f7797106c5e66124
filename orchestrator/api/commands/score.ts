import { dirname, join } from "node:path";
import type { z } from "zod";
import { BASELINE_DIRECTORY } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import { reportShardGaps } from "../../report/open-runs.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { findOutputFile, locateRun } from "../../trajectory/output-files.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { executeOrPreview, type ResultFor, type WithDryRun } from "../execute-run.ts";
import { scoreOptionsSchema } from "../options/command-options.ts";
import { getComponentName, resolveBenchmark } from "../planning/components.ts";
import { loadDataset } from "../planning/dataset.ts";
import { inheritDataset, planPlayback } from "../planning/playback.ts";
import { parsePipelineOptions, parseRunConfig, type RunConfig } from "../run-config.ts";

export type ScoreOptions = Omit<z.input<typeof scoreOptionsSchema>, "dryRun"> & ContextOptions;

/** `proctor score`: scores the stored answers in `path`, or the actions of the run in `path`, into a new run directory. */
export async function scoreAnswers<IsDryRun extends boolean = false>(
  benchmark: RunConfig["benchmark"],
  path: string,
  input: WithDryRun<ScoreOptions, IsDryRun> = {},
): Promise<ResultFor<IsDryRun>> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const { name, ...scoreOptions } = parsePipelineOptions(scoreOptionsSchema, options, registry);
  const { file, manifest } = await locateRun(path);
  if (manifest && manifest.benchmark !== getComponentName(benchmark))
    throw new InputError(`${path} is a run of ${manifest.benchmark}. Use \`proctor score ${manifest.benchmark}\`.`);
  const parent = manifest && { path: file === path ? dirname(path) : path, manifest };
  if (parent) reportShardGaps(parent, host.notify);
  const inheritedOptions = parent?.manifest.load && inheritDataset(parent, scoreOptions);
  const config = parseRunConfig({ ...scoreOptions, ...inheritedOptions, benchmark }, registry);
  const loaded = await loadDataset(await resolveBenchmark(benchmark, registry), config, context, {
    answers: path,
    findPinnedCommits: async () => manifest?.load?.commits,
  });
  if (file !== path && !manifest && !loaded.benchmark.acceptsAnswerDirectory)
    throw new InputError(`${path} is not a run directory: it has no ${MANIFEST_FILE}.`);
  const baselineFile = parent && findOutputFile(join(parent.path, BASELINE_DIRECTORY));
  using plan = await planPlayback(loaded, { agentName: "stored", name, path, parent, baselineFile }, config, context);
  return await executeOrPreview(plan, input, context);
}
