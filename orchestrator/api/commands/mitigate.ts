import { dirname } from "node:path";
import type { z } from "zod";
import { directAgent } from "../../../agents/direct/agent.ts";
import { playbackAgent } from "../../../agents/oracle/agent.ts";
import type { Instance } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import type { AnswerSource } from "../../run/planning/plan.ts";
import { readParentInstances } from "../../run/planning/planned-samples.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { executeOrPreview, type ResultFor, type WithDryRun } from "../execute-run.ts";
import { mitigateOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { assemblePlan } from "../planning/assemble-plan.ts";
import { createCostController } from "../planning/budget.ts";
import { selectInstances } from "../planning/dataset.ts";
import { getModelNames, resolveAgentModel } from "../planning/models.ts";
import { resolveFinalStage } from "../planning/plan-run.ts";
import { findRegistration, listNames } from "../registry.ts";
import { parseRunConfig } from "../run-config.ts";
import { openSingleRun } from "../saved-runs.ts";

export type MitigateOptions = Omit<z.input<typeof mitigateOptionsSchema>, "dryRun"> & ContextOptions;

/** Plans the samples that the run in `parentPath` has not scored too, so that the coverage shows them as missing. */
async function inheritPlan(
  parentPath: string,
  instances: Instance[],
  selectedKeys: Set<string>,
): Promise<Pick<AnswerSource, "plannedSampleCounts" | "unavailableInstances">> {
  const parentInstances = await readParentInstances(parentPath);
  const selectedInstances = parentInstances.filter(({ key }) => selectedKeys.has(key));
  const isSubset = selectedKeys.size < instances.length;
  return {
    plannedSampleCounts: new Map(selectedInstances.map(({ key, samples }) => [key, samples])),
    unavailableInstances: isSubset ? [] : parentInstances.filter(({ key }) => !selectedKeys.has(key)),
  };
}

/** `proctor mitigate`: regenerates the samples of the run at `path` under a mitigation prompt, into a new run directory. */
export async function mitigateRun<IsDryRun extends boolean = false>(
  path: string,
  input: WithDryRun<MitigateOptions, IsDryRun>,
): Promise<ResultFor<IsDryRun>> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const { prompt, feedback = false, labels, ...runOptions } = parseOptions(mitigateOptionsSchema, options);
  const { file, manifest } = await openSingleRun(path, host);
  const supportedBenchmarks = registry.benchmarks.filter(({ loadMitigation }) => loadMitigation);
  const registration = manifest && findRegistration(supportedBenchmarks, manifest.benchmark);
  if (!manifest || !registration?.loadMitigation)
    throw new InputError(
      `${path} is not a run directory of the ${listNames(supportedBenchmarks).join(" or ")} benchmark.`,
    );
  const config = parseRunConfig({ ...runOptions, benchmark: registration.name }, registry);
  const [modelName, ...otherModelNames] = getModelNames(config);
  if (otherModelNames.length > 0) throw new InputError("--model: this command takes one model.");
  const model = await resolveAgentModel(modelName, config, host);
  const mitigationOptions = { prompt, feedback, labels, model: model.entry };
  const { dataset, retries, hash } = await registration.loadMitigation({ file, manifest }, mitigationOptions, host);
  const load = { split: manifest.load?.split, dataset: manifest.load?.dataset, own: {} };
  const loaded = { name: registration.name, benchmark: await registration.loadBenchmark(), dataset, load };

  const name = `${prompt}${feedback ? "-feedback" : ""}`;
  const selectedKeys = new Set(selectInstances(dataset.instances, config).map(({ key }) => key));
  const jobs = retries
    .filter(({ instance }) => selectedKeys.has(instance.key))
    .map(({ instance, sample, kept: answer }) => ({
      instance,
      sample,
      answer,
      agent: answer ? playbackAgent(name, answer) : { ...directAgent, name },
    }));
  host.notify(`${jobs.filter(({ answer }) => !answer).length} of ${jobs.length} samples go to the model.`);
  const parent = { path: dirname(file), manifest };
  const parts = {
    jobs,
    model: model.createModel(dataset.defaults),
    costController: createCostController(config, host),
    source: { name, hash, parent, ...(await inheritPlan(parent.path, dataset.instances, selectedKeys)) },
    until: resolveFinalStage(config, loaded),
  };
  return executeOrPreview(assemblePlan(loaded, parts, { ...config, dataset: load.dataset }, context), input, context);
}
