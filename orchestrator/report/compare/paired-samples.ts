import { InputError } from "../../platform/errors.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import { type Coverage, computeCoverage, hasPrecondition, isScored, MISSING_SAMPLE } from "../coverage.ts";
import { type ComparisonInput, type ComparisonRecord, findSharedInstances } from "./comparison-inputs.ts";

/**
 * Returns each run's samples of the instances that all runs have scored on `metric`. A sample index that is untested in
 * one run is dropped from all, so that replacing a failing sample by an untested one changes no score. Throws
 * `InputError` when no instance remains.
 */
export function pairSamples(runs: ComparisonInput[], { name }: Metric): ComparisonRecord[][][] {
  const instancesByRun = findSharedInstances(runs);
  if (!hasPrecondition(name)) return instancesByRun;
  const pairs = (instancesByRun[0] ?? [])
    .map((_, instanceIndex) => {
      const samplesByRun = instancesByRun.map((instances) => instances[instanceIndex] ?? []);
      const untested = samplesByRun.flat().filter((entry) => !isScored(entry, name));
      const untestedIndexes = new Set(untested.map(({ sample }) => sample));
      return samplesByRun.map((samples) => samples.filter(({ sample }) => !untestedIndexes.has(sample)));
    })
    .filter((samplesByRun) => samplesByRun.every((samples) => samples.length > 0));
  if (pairs.length === 0) throw new InputError(`No sample was tested for "${name}" in all of these runs.`);
  return runs.map((_, runIndex) => pairs.map((samplesByRun) => samplesByRun[runIndex] ?? []));
}

/** Returns the coverage of `run`, extended with missing instances up to `minInstanceCount`. */
export function computeRunCoverage(
  { plannedSamples }: ComparisonInput,
  metric: Metric,
  minInstanceCount: number,
): Coverage {
  const missingInstance = (plannedSamples[0] ?? []).map(() => MISSING_SAMPLE);
  const padding = Array.from({ length: minInstanceCount - plannedSamples.length }, () => missingInstance);
  return computeCoverage(metric, [...plannedSamples, ...padding]);
}
