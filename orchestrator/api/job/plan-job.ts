import PQueue from "p-queue";
import { SharedCostController } from "../../model/cost/shared-cost-controller.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import { getJobSampleId } from "../../run/job.ts";
import { predictOutputDirectory, predictSettings } from "../../run/planning/output-path.ts";
import { validatePlan } from "../../run/run-setup.ts";
import type { ImageStore } from "../../sandbox/backend.ts";
import type { BackendSource } from "../../sandbox/provisioning/request.ts";
import { formatSampleId } from "../../trajectory/record.ts";
import type { Context } from "../context.ts";
import type { CommandPlan } from "../planning/assemble-plan.ts";
import { createCostController } from "../planning/budget.ts";
import { planRuns } from "../planning/plan-run.ts";
import { parseRunConfig } from "../run-config.ts";
import type { ExpandedJob } from "./job-file.ts";

/** One run of a job. `name` identifies it in messages. */
export interface JobRun {
  name: string;
  plan: CommandPlan;
}

export interface JobPlan {
  location: string;
  isDryRun: boolean;
  runs: JobRun[];
}

/** Maps `items` in order. Throws one `InputError` with each distinct message, after the names of the items that caused it. */
async function mapOrThrowAll<Item extends { name: string }, Result>(
  location: string,
  items: Item[],
  mapItem: (item: Item) => Result | Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const namesByMessage = new Map<string, string[]>();
  for (const item of items) {
    try {
      results.push(await mapItem(item));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      namesByMessage.getOrInsert(error.message, []).push(item.name);
    }
  }
  if (namesByMessage.size === 0) return results;
  const formatScope = (names: string[]): string => (names.length < items.length ? ` (${names.join("; ")})` : "");
  throw new InputError(
    [...namesByMessage].map(([message, names]) => `${location}${formatScope(names)}: ${message}`).join("\n"),
  );
}

/** An agent without a model runs once for all models. Throws `InputError` if other runs would share a directory. */
function removeDuplicateRuns(location: string, runs: JobRun[]): JobRun[] {
  const computeDirectoryId = ({ plan }: JobRun): string =>
    computeDigest([
      predictSettings(plan, undefined),
      plan.model?.getEffectiveSettings().base_url,
      plan.note,
      plan.dataset.split,
    ]);
  const computeWorkId = ({ jobs, evaluator, until }: CommandPlan): string =>
    computeDigest([jobs.map((job) => formatSampleId(getJobSampleId(job))), evaluator?.settings, until]);
  return [...Map.groupBy(runs, computeDirectoryId).values()].flatMap(([first, ...others]) => {
    const conflict =
      first && others.find(({ plan }) => plan.model || computeWorkId(plan) !== computeWorkId(first.plan));
    if (!conflict) return first ?? [];
    throw new InputError(
      `${location}: (${first.name}) and (${conflict.name}) would share a run directory. Remove one, or give each its own "note".`,
    );
  });
}

/** Makes the runs fetch an image one after another, so that the first pulls or builds it and the others find it. */
function serializeImageFetches(source: BackendSource, queues: Map<string, PQueue>): BackendSource {
  return {
    ...source,
    async open(requests) {
      const backend = await source.open(requests);
      const { imageStore } = backend;
      if (!imageStore) return backend;
      const leaseImage: ImageStore["leaseImage"] = (image, options) =>
        queues
          .getOrInsertComputed(JSON.stringify(image), () => new PQueue({ concurrency: 1 }))
          .add(() => imageStore.leaseImage(image, options), { signal: options.signal });
      return { ...backend, imageStore: { ...imageStore, leaseImage } };
    },
  };
}

function shareRateLimiters(runs: JobRun[]): void {
  const models = runs.flatMap(({ plan }) => [plan.model ?? [], plan.evaluator ?? []].flat());
  for (const [index, model] of models.entries())
    for (const other of models.slice(0, index)) model.shareRateLimiter?.(other);
}

/**
 * Validates every combination, and returns plans that share the cost limit, the rate limits and the images. It sends no
 * model request, starts no sandbox and writes no run directory. Throws `InputError`.
 */
export async function planJob(
  { location, outputDirectory, combinations }: ExpandedJob,
  context: Context,
): Promise<JobPlan> {
  const { host, registry } = context;
  const configs = await mapOrThrowAll(location, combinations, ({ name, options }) => ({
    name,
    config: parseRunConfig(options, registry),
  }));
  const { maxCost, shard, dryRun = false } = configs[0]?.config ?? {};
  const jobController = createCostController({ maxCost, shard }, host);
  const imageQueues = new Map<string, PQueue>();
  const runLists = await mapOrThrowAll(location, configs, async ({ name, config }) => {
    const plans = await planRuns(config, context);
    return plans.map(
      (plan): JobRun => ({
        name: [(plans.length > 1 || !name) && plan.model?.name, name || plan.benchmarkName].filter(Boolean).join(", "),
        plan: {
          ...plan,
          outputDirectory: undefined,
          parentDirectory: outputDirectory,
          costController: new SharedCostController(jobController, plan.costController),
          sandbox: { ...plan.sandbox, backend: serializeImageFetches(plan.sandbox.backend, imageQueues) },
        },
      }),
    );
  });
  await mapOrThrowAll(location, runLists.flat(), async ({ plan }) =>
    predictOutputDirectory((await validatePlan(plan, host)).main),
  );
  const runs = removeDuplicateRuns(location, runLists.flat());
  const ports = runs.flatMap(({ plan }) => plan.serverPort || []);
  if (new Set(ports).size < ports.length)
    throw new InputError(
      `${location}: several runs have the same port in "serve". Use 0, or \`proctor view ${outputDirectory}\`.`,
    );
  shareRateLimiters(runs);
  return { location, isDryRun: dryRun, runs };
}
