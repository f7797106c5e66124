import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { type JsonObject, sumNumbers, toArray, toFiniteNumber, toJsonObject, toNonEmptyString } from "../saved-run.ts";

const METRIC_NAMES = ["prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd"];

export async function readObjects(file: string): Promise<JsonObject[]> {
  return (await readRows(file, z.record(z.string(), z.unknown()))).map(({ value }) => value);
}

/** Returns the file that continues `trajectory`, if it exists. A reference never leaves the directory of `file`. */
export function findContinuationFile(trajectory: JsonObject, file: string): string | undefined {
  const reference = toNonEmptyString(trajectory.continued_trajectory_ref);
  const path = reference && resolve(dirname(file), basename(reference));
  return path && existsSync(path) ? path : undefined;
}

function sumStepMetric({ steps }: JsonObject, name: string): number | null {
  const ownSteps = toArray(steps)
    .map(toJsonObject)
    .filter(({ is_copied_context }) => !is_copied_context);
  return sumNumbers(ownSteps.flatMap(({ metrics }) => toJsonObject(metrics)[name] ?? []));
}

/**
 * Returns the total of the metric `name`. A continuation's total is a running one, as Harbor's agents write it, unless it
 * equals the sum over its own steps.
 */
function computeMetricTotal(segments: JsonObject[], name: string): number | null {
  let total: number | null = null;
  for (const segment of segments) {
    const ownSum = sumStepMetric(segment, name);
    const declared = toFiniteNumber(toJsonObject(segment.final_metrics)[`total_${name}`]) ?? ownSum;
    if (declared === null) continue;
    const isRunningTotal: boolean = declared >= (total ?? 0) && (ownSum === null || Math.abs(declared - ownSum) > 1e-9);
    total = isRunningTotal ? declared : (total ?? 0) + declared;
  }
  return total;
}

/** Joins consecutive trajectories into one, with the steps renumbered. */
export function mergeTrajectories(segments: JsonObject[]): JsonObject {
  const [first = {}] = segments;
  const last = segments.at(-1) ?? {};
  if (segments.length < 2) return first;
  return {
    ...first,
    continued_trajectory_ref: last.continued_trajectory_ref,
    steps: segments
      .flatMap(({ steps }) => toArray(steps))
      .map((step, index) => ({ ...toJsonObject(step), step_id: index + 1 })),
    final_metrics: {
      ...toJsonObject(last.final_metrics),
      ...Object.fromEntries(METRIC_NAMES.map((name) => [`total_${name}`, computeMetricTotal(segments, name)])),
    },
    extra: Object.assign({}, ...segments.map(({ extra }) => toJsonObject(extra))),
  };
}

/** Reads the trajectories in `file`, each joined with its continuations. Throws `InputError`. */
export async function readContinuedTrajectories(file: string): Promise<JsonObject[]> {
  const trajectories: JsonObject[] = [];
  for (const first of await readObjects(file)) {
    const segments = new Map([[resolve(file), first]]);
    for (let path = findContinuationFile(first, file); path && !segments.has(path);) {
      const [segment = {}] = await readObjects(path);
      segments.set(path, segment);
      path = findContinuationFile(segment, path);
    }
    trajectories.push(mergeTrajectories([...segments.values()]));
  }
  return trajectories;
}
