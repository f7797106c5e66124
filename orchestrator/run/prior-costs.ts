import { basename, dirname, join, resolve } from "node:path";
import { BASELINE_DIRECTORY } from "../benchmarks/benchmark.ts";
import { EVENTS_DIRECTORY, listReplyJournals, type ReplyUsage, readJournalUsage } from "../trajectory/journals.ts";
import { readLostRequests } from "../trajectory/lost-requests.ts";
import { getJournalRole, type ModelRole } from "./model-roles.ts";
import type { RunPlan } from "./planning/plan.ts";
import { getShardDirectory } from "./planning/sharding.ts";
import { UnavailableModel } from "./unavailable-model.ts";

type CostPlan = Pick<RunPlan, "costController" | "model" | "evaluator" | "shard">;

async function* readReplyUsage(directory: string, role: ModelRole): AsyncGenerator<ReplyUsage> {
  for (const name of listReplyJournals(directory))
    if (getJournalRole(name) === role) yield* readJournalUsage(join(directory, EVENTS_DIRECTORY, name));
}

/** Throws `InputError` if a cost limit is set and a model that may be called has no known price. */
export async function registerModels({ costController, model, evaluator }: CostPlan): Promise<void> {
  for (const candidate of [model, evaluator])
    if (candidate && (!(candidate instanceof UnavailableModel) || (await candidate.getPriceFunction())))
      await costController?.registerModel(candidate);
}

/** Charges every journaled reply and lost request to the run's cost limit, including those of attempts without a record. */
export async function addPriorCosts(
  { costController, model, evaluator, shard }: CostPlan,
  path: string,
): Promise<void> {
  if (!costController?.budget) return;
  // A baseline-only run shares the cost limit of its parent run.
  const mainPath = basename(path) === BASELINE_DIRECTORY ? dirname(path) : path;
  for (const part of new Set([mainPath, path, join(path, BASELINE_DIRECTORY)])) {
    const directory = resolve(getShardDirectory(part, shard));
    const lostRequests = await readLostRequests(directory);
    for (const [role, roleModel] of [
      ["agent", model],
      ["evaluator", evaluator],
    ] as const) {
      const roleRequests = lostRequests.filter((request) => request.role === role);
      await costController.addPriorCost(
        `${role} ${directory}`,
        roleModel,
        readReplyUsage(directory, role),
        roleRequests,
      );
    }
  }
}
