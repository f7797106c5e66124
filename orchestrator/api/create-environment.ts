import { availableParallelism } from "node:os";
import type { z } from "zod";
import { InputError } from "../platform/errors.ts";
import { createProvisioner } from "../run/sandbox-demand.ts";
import { TrainingEnvironment } from "../run/training-environment.ts";
import { TrialRuntime } from "../run/trial-runtime.ts";
import { UnavailableModel } from "../run/unavailable-model.ts";
import { type ContextOptions, extractContext } from "./context.ts";
import { environmentOptionsSchema } from "./options/command-options.ts";
import { DEFAULT_MAX_ITERATIONS } from "./options/defaults.ts";
import { resolveLimits } from "./planning/assemble-plan.ts";
import { planSandbox } from "./planning/backend.ts";
import { resolveBenchmark } from "./planning/components.ts";
import { loadDataset, selectInstances } from "./planning/dataset.ts";
import { resolveEvaluatorModel } from "./planning/models.ts";
import { createEvaluator, validateEvaluatorOptions } from "./planning/plan-run.ts";
import { parsePipelineOptions, parseRunConfig, type RunConfig } from "./run-config.ts";

export type CreateEnvironmentOptions = z.input<typeof environmentOptionsSchema> &
  Pick<ContextOptions, "host" | "registry">;

/**
 * Prepares `benchmark` for a caller that chooses the actions, such as a training loop. Sandboxes, limits and scores are
 * those of `proctor run`, and no run directory is written. Throws `InputError`.
 */
export async function createEnvironment(
  benchmark: RunConfig["benchmark"],
  input: CreateEnvironmentOptions = {},
): Promise<TrainingEnvironment> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const config = parseRunConfig(
    { ...parsePipelineOptions(environmentOptionsSchema, options, registry), benchmark },
    registry,
  );
  const resolved = await resolveBenchmark(benchmark, registry);
  validateEvaluatorOptions(config, resolved);
  const evaluatorModel = config.evaluator ? await resolveEvaluatorModel(config.evaluator, config, host) : undefined;
  const loaded = await loadDataset(resolved, config, context);
  const { dataset } = loaded;
  const instances = selectInstances(dataset.instances, config);
  if (instances.length === 0) throw new InputError("The options select no instance.");
  const evaluator = createEvaluator(evaluatorModel, dataset);
  if (evaluator instanceof UnavailableModel) throw new InputError(evaluator.reason);
  if (dataset.evaluator && !evaluator && instances.some(({ baseline }) => !baseline))
    throw new InputError(
      `${loaded.name} needs a model that answers the agent's questions. Set the option "evaluator".`,
    );

  const provisioner = await createProvisioner(
    { dataset, sandbox: planSandbox(config, loaded, context) },
    instances,
    host,
  );
  await using resources = new AsyncDisposableStack();
  const workers = config.workers ?? availableParallelism();
  const runtime = resources.use(new TrialRuntime(loaded, { provisioner, workers, host }));
  await provisioner?.prepareRepositories();
  await runtime.prepareTrials(instances, { isScoring: true });
  const maxIterations = config.maxIterations ?? dataset.defaults.maxIterations ?? DEFAULT_MAX_ITERATIONS;
  const limits = resolveLimits(config, dataset, maxIterations);
  const instancesByKey = new Map(instances.map((instance) => [instance.key, instance]));
  return new TrainingEnvironment({ runtime, instancesByKey, limits, evaluator, signal: host.signal }, resources.move());
}
