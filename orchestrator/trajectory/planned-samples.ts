import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readJson } from "../input/json.ts";
import { parseInput } from "../input/schema.ts";

export const PLANNED_SAMPLES_FILE = "planned.json";

const plannedInstanceSchema = z.object({
  key: z.string(),
  /** The number of samples that a complete run scores. */
  samples: z.int().min(1),
  /** The instance's values for the manifest's `groupings`. */
  groups: z.record(z.string(), z.unknown()),
});
export type PlannedInstance = z.infer<typeof plannedInstanceSchema>;

/** Returns the planned instances of a run by key. The map is empty if `runDirectory` has no `PLANNED_SAMPLES_FILE`. */
export async function readPlannedInstances(runDirectory: string): Promise<Map<string, PlannedInstance>> {
  const path = join(runDirectory, PLANNED_SAMPLES_FILE);
  const instances = existsSync(path) ? parseInput(z.array(plannedInstanceSchema), await readJson(path), path) : [];
  return new Map(instances.map((instance) => [instance.key, instance]));
}
