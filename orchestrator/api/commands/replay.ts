import { dirname, resolve } from "node:path";
import type { z } from "zod";
import type { SavedResults } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { RunResult } from "../../run/execute-run.ts";
import { isDatasetEdit } from "../../run/planning/edited-settings.ts";
import { compareReplay, formatReplay, REPLAY_AGENT, REPLAY_FILE } from "../../run/replay/replay-comparison.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import { type Context, type ContextOptions, extractContext } from "../context.ts";
import { executeWithProgress } from "../execute-run.ts";
import { replayOptionsSchema } from "../options/command-options.ts";
import { getComponentName, isModulePath, type ResolvedBenchmark, resolveBenchmark } from "../planning/components.ts";
import { type LoadedBenchmark, loadDataset } from "../planning/dataset.ts";
import { type ParentRun, planPlayback } from "../planning/playback.ts";
import { restoreRunConfig } from "../planning/replay-settings.ts";
import { parsePipelineOptions, parseRunConfig, type RunConfig } from "../run-config.ts";
import { openSingleRun } from "../saved-runs.ts";

export type ReplayOptions = z.input<typeof replayOptionsSchema> & ContextOptions;

async function openParentRun(path: string, host: Host): Promise<ParentRun> {
  const { file, manifest } = await openSingleRun(path, host);
  if (!manifest) throw new InputError(`${path} has no ${MANIFEST_FILE}. Only a Proctor run directory can be replayed.`);
  return { path: dirname(file), manifest };
}

/** A run directory is untrusted input, so only the option `benchmark` can name a module to load. */
function selectBenchmark({ path, manifest }: ParentRun, reference: ReplayOptions["benchmark"]): RunConfig["benchmark"] {
  const name = manifest.benchmark;
  if (reference === undefined ? !isModulePath(name) : getComponentName(reference) === name) return reference ?? name;
  const fix = isModulePath(name) ? "Name that file with --benchmark." : "Leave out --benchmark.";
  throw new InputError(`${path} is a run of ${name}. ${fix}`);
}

/** Throws `InputError` unless the dataset is that of `parent`, or an edited version of it. */
async function loadParentDataset(
  { path, manifest }: ParentRun,
  benchmark: ResolvedBenchmark,
  config: RunConfig,
  context: Context,
): Promise<LoadedBenchmark> {
  const fix = "Name that run's dataset with --dataset.";
  const findPinnedCommits = async (): Promise<Record<string, string> | undefined> => manifest.load?.commits;
  const loaded = await loadDataset(benchmark, config, context, { answers: path, findPinnedCommits }).catch((error) => {
    // A manifest without `load` does not distinguish a split from a dataset file's name.
    throw error instanceof InputError && !manifest.load && !config.dataset
      ? new InputError(`${error.message}\n${fix}`)
      : error;
  });
  const { settings, split } = loaded.dataset;
  if (
    settings.dataset_hash === toJsonObject(manifest.settings.benchmark).dataset_hash ||
    isDatasetEdit(loaded, manifest)
  )
    return loaded;
  throw new InputError(`${config.dataset ?? `The split ${split}`} is not the dataset that ${path} ran on. ${fix}`);
}

async function writeReplayReport(parent: ParentRun, results: SavedResults): Promise<void> {
  const comparison = await compareReplay(parent, results.summary.path, results.manifest);
  await results.writeFile(REPLAY_FILE, `${JSON.stringify(comparison, null, 2)}\n`);
  results.addOutput("replay", comparison, formatReplay(comparison));
}

/** `proctor replay`: replays the run at `path` into a new run directory. `summary.replay` lists the differences. */
export async function replayRun(path: string, input: ReplayOptions = {}): Promise<RunResult> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const replayOptions = parsePipelineOptions(replayOptionsSchema, options, registry);
  const parent = await openParentRun(path, host);
  if (replayOptions.out && resolve(replayOptions.out) === resolve(parent.path))
    throw new InputError("A replay needs its own run directory. Choose another --out.");
  const reference = selectBenchmark(parent, replayOptions.benchmark);
  const resolved = await resolveBenchmark(reference, registry);
  const explicitConfig = parseRunConfig({ ...replayOptions, benchmark: reference }, registry);
  const config = restoreRunConfig(parent, explicitConfig, resolved, registry);
  const loaded = await loadParentDataset(parent, resolved, config, context);
  const playback = { agentName: REPLAY_AGENT, path: parent.path, parent, inheritsSettings: true };
  using plan = await planPlayback(loaded, playback, config, context);
  return await executeWithProgress({ ...plan, writeReport: (results) => writeReplayReport(parent, results) }, context);
}
