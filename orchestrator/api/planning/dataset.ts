import { posix } from "node:path";
import type { Dataset, Instance, LoadOptions } from "../../benchmarks/benchmark.ts";
import { getErrorMessage, InputError, isSystemError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { RunPlan } from "../../run/planning/plan.ts";
import type { Context } from "../context.ts";
import { parseBenchmarkOptions } from "../options/benchmark-options.ts";
import type { RunConfig } from "../run-config.ts";
import type { ResolvedBenchmark } from "./components.ts";
import { findPinnedCommits, stripDatasetCredentials } from "./dataset-pins.ts";

const EXAMPLE_ID_COUNT = 3;

export interface LoadedBenchmark extends ResolvedBenchmark {
  dataset: Dataset;
  /** The options that selected the dataset, for the manifest. */
  load: RunPlan["load"];
}

/** Adds a module's hash to the dataset's settings, and its path to errors. */
async function loadModuleDataset(
  { benchmark, module }: ResolvedBenchmark,
  options: LoadOptions,
  host: Host,
): Promise<Dataset> {
  if (!module) return benchmark.loadDataset(options, host);
  try {
    const dataset = await benchmark.loadDataset(options, host);
    return { ...dataset, settings: { ...dataset.settings, code_hash: module.codeHash } };
  } catch (error) {
    const isExpected = error instanceof InputError || isSystemError(error) || !(error instanceof Error);
    throw new InputError(`${module.path}: ${isExpected ? getErrorMessage(error) : error.stack}`, { cause: error });
  }
}

/** `range` indexes problems. Instances that share an id are one problem. */
function excludeOutsideRange(instances: Instance[], { first, last }: NonNullable<RunConfig["range"]>): void {
  const ids = [...new Set(instances.map(({ id }) => id))];
  if (first >= ids.length) throw new InputError(`--range: the dataset's problems are 0-${ids.length - 1}.`);
  const includedIds = new Set(ids.slice(first, (last ?? ids.length) + 1));
  for (const instance of instances) instance.excluded ||= !includedIds.has(instance.id);
}

function excludeMatchingInstances(instances: Instance[], patterns: string[]): void {
  for (const pattern of patterns) {
    const isMatch = (name: string): boolean => name === pattern || posix.matchesGlob(name, pattern);
    const matches = instances.filter(({ key, id }) => isMatch(key) || isMatch(String(id)));
    if (matches.length === 0)
      throw new InputError(`--exclude: no instance matches ${pattern}. ${describeIds(instances)}`);
    for (const instance of matches) instance.excluded = true;
  }
}

function describeIds(instances: Instance[]): string {
  return `The ids look like ${instances
    .slice(0, EXAMPLE_ID_COUNT)
    .map(({ id }) => id)
    .join(", ")}.`;
}

/** Validates the benchmark-specific options, loads the dataset and applies `range` and `exclude`. Throws `InputError`. */
export async function loadDataset(
  resolved: ResolvedBenchmark,
  config: RunConfig,
  { host, registry }: Context,
  extraOptions: Pick<LoadOptions, "model" | "answers" | "findPinnedCommits"> = {},
): Promise<LoadedBenchmark> {
  const { split, raw, evalTimeout, image, mount, range, gpus, gpusPerTask } = config;
  const load = {
    split,
    dataset: config.dataset && stripDatasetCredentials(config.dataset),
    module: resolved.module?.path,
    raw,
    own: parseBenchmarkOptions(config.own, resolved.options, registry),
  };
  const evalTimeoutMs = evalTimeout && evalTimeout * 1000;
  const options = {
    split,
    dataset: config.dataset,
    findPinnedCommits: async () => findPinnedCommits(load.dataset ?? "", config.out),
    raw,
    benchmarkOptions: load.own,
    ...extraOptions,
    evalTimeoutMs,
    hasCustomEnvironment: Boolean(image || mount),
    usesGpus: gpus || gpusPerTask ? gpus !== "none" : undefined,
  };
  const dataset = await loadModuleDataset(resolved, options, host);
  if (range) excludeOutsideRange(dataset.instances, range);
  excludeMatchingInstances(dataset.instances, config.exclude ?? []);
  return { ...resolved, dataset, load: { ...load, commits: dataset.commits } };
}

/** Applies `ids`, then `limit`, to the instances that are not excluded. An id selects every instance that has it. */
export function selectInstances(instances: Instance[], { ids, limit }: Pick<RunConfig, "ids" | "limit">): Instance[] {
  const getIdentifiers = ({ key, id }: Instance): string[] => [key, String(id)];
  const selectedIds = ids && new Set(ids);
  const unknownIds = [...(selectedIds?.difference(new Set(instances.flatMap(getIdentifiers))) ?? [])];
  if (unknownIds.length > 0)
    throw new InputError(`--ids: there is no instance ${unknownIds.join(", ")}. ${describeIds(instances)}`);
  const isSelectedInstance = (instance: Instance): boolean =>
    !selectedIds || getIdentifiers(instance).some((identifier) => selectedIds.has(identifier));
  return instances.filter((instance) => !instance.excluded && isSelectedInstance(instance)).slice(0, limit);
}
