import { join } from "node:path";
import type { Dataset } from "../../benchmarks/benchmark.ts";
import type { CostController } from "../../model/cost/cost-controller.ts";
import type { Model } from "../../model/model.ts";
import { InputError } from "../../platform/errors.ts";
import { sanitizeFileName } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { BUILTIN_REGISTRY } from "../builtin-registry.ts";
import type { Context } from "../context.ts";
import { DEFAULT_MAX_ITERATIONS, DEFAULT_SAMPLE_COUNT } from "../options/defaults.ts";
import type { AgentRegistration, Registry } from "../registry.ts";
import { parseRunConfig, type RunConfig, type RunConfigInput } from "../run-config.ts";
import { assemblePlan, type CommandPlan } from "./assemble-plan.ts";
import { createCostController } from "./budget.ts";
import { type ResolvedBenchmark, resolveAgent, resolveBenchmark } from "./components.ts";
import { type LoadedBenchmark, loadDataset, selectInstances } from "./dataset.ts";
import { selectResumedVersion } from "./former-version.ts";
import { getModelNames, type ResolvedModel, resolveAgentModel, resolveEvaluatorModel } from "./models.ts";

/** What is resolved before the dataset is loaded, so that an invalid option is reported before any download. */
interface RunComponents {
  benchmark: ResolvedBenchmark;
  agent?: AgentRegistration;
  model?: ResolvedModel;
  evaluator?: ResolvedModel;
  costController: CostController;
}

/** Returns `agent`, or the default for the dataset. Throws `InputError` if `agent` does not support the dataset. */
function selectAgent(
  agent: AgentRegistration | undefined,
  { name, dataset }: LoadedBenchmark,
  { agents }: Registry,
): AgentRegistration {
  const defaultAgent = agents.findLast(
    ({ isDefault, interaction }) => isDefault && interaction === dataset.interaction,
  );
  const selectedAgent = agent ?? defaultAgent;
  if (!selectedAgent) throw new InputError(`No agent is the default for ${name}. Name one with --agent.`);
  if ((selectedAgent.interaction ?? dataset.interaction) === dataset.interaction) return selectedAgent;
  throw new InputError(`The agent ${selectedAgent.name} cannot work on ${name}. Use --agent ${defaultAgent?.name}.`);
}

/** Returns the stage after which the run stops, or `undefined` for a run that scores. */
export function resolveFinalStage({ score, until }: RunConfig, { name, dataset }: LoadedBenchmark): string | undefined {
  const { stages = [] } = dataset;
  if (score && until === undefined) return undefined;
  if (stages.length === 0)
    throw new InputError(`${score ? "--until" : "--no-score"}: ${name} is scored in the agent's own sandbox.`);
  if (until !== undefined && !stages.includes(until))
    throw new InputError(`--until: ${name} has no stage "${until}". Choose one of: ${stages.join(", ")}.`);
  return until ?? stages.at(-1);
}

/** Throws `InputError` for evaluator options that the benchmark does not use, or that lack `evaluator`. */
export function validateEvaluatorOptions(config: RunConfig, { name, benchmark }: ResolvedBenchmark): void {
  if (config.evaluator !== undefined && !benchmark.usesEvaluator)
    throw new InputError(`--evaluator: ${name} has no evaluator.`);
  if (!config.evaluator && (config.evaluatorBaseUrl || config.evaluatorApiKeyEnv))
    throw new InputError("Name the evaluator with --evaluator.");
}

export function createEvaluator(evaluator: ResolvedModel | undefined, dataset: Dataset): Model | undefined {
  return evaluator?.createModel({ temperature: dataset.evaluator?.temperature });
}

async function planModelRun(components: RunComponents, config: RunConfig, context: Context): Promise<CommandPlan> {
  const { host, registry } = context;
  const loaded = await loadDataset(components.benchmark, config, context, { model: components.model?.entry });
  const { benchmark, dataset } = loaded;
  const agent = selectAgent(components.agent, loaded, registry);
  const agentFactory = await agent.createAgentFactory(config, host, components.model?.entry);
  const model = components.model?.createModel(agent.isInstalled ? {} : dataset.defaults);
  const until = resolveFinalStage(config, loaded);
  // A later stage resumes from the journal of the run's model.
  if (until && agent.isCustom && !model)
    throw new InputError("This agent's responses are not journaled, so it cannot stop at a stage and resume later.");
  const sampleCount = config.samples ?? dataset.defaults.samples ?? DEFAULT_SAMPLE_COUNT;
  if (sampleCount > 1 && model?.settings.temperature === 0)
    host.notify("At temperature 0 the samples will hardly differ. See --temperature.");
  const jobs = selectInstances(dataset.instances, config).flatMap((instance) => {
    const getReferenceAnswer = () => benchmark.getReferenceAnswer(instance, dataset);
    return Array.from({ length: sampleCount }, (_, sample) => ({
      instance,
      sample,
      agent: agentFactory.createAgent({ instance, sample, getReferenceAnswer }),
    }));
  });
  const iterationLimit = config.maxIterations ?? dataset.defaults.maxIterations;
  const parts = {
    jobs,
    model,
    evaluator: createEvaluator(components.evaluator, dataset),
    costController: components.costController,
    until,
    maxIterations: agent.isCustom ? (iterationLimit ?? DEFAULT_MAX_ITERATIONS) : model && iterationLimit,
    serveClients: agentFactory.serveClients?.bind(agentFactory),
    hasCustomAgent: agent.isCustom || agent.isInstalled,
  };
  return selectResumedVersion(assemblePlan(loaded, parts, config, context), config);
}

/** With several models, `out` is the parent of their run directories. */
function assignOutputDirectories(plans: CommandPlan[], out: string): void {
  const usedPaths = new Set<string>();
  for (const plan of plans) {
    plan.outputDirectory = join(out, sanitizeFileName(plan.model?.name ?? ""));
    // The file system may be case-insensitive.
    if (usedPaths.has(plan.outputDirectory.toLowerCase()))
      throw new InputError(`Two of the models would share the directory ${plan.outputDirectory}. Run them separately.`);
    usedPaths.add(plan.outputDirectory.toLowerCase());
  }
}

/** Returns one plan for each model of `config`, with a shared cost controller. Throws `InputError`. */
export async function planRuns(config: RunConfig, context: Context): Promise<CommandPlan[]> {
  const { host, registry } = context;
  const benchmark = await resolveBenchmark(config.benchmark, registry);
  validateEvaluatorOptions(config, benchmark);
  const agent = await resolveAgent(config, registry);
  const usesModel = agent?.usesModel ?? true;
  if (agent?.isCustom && !usesModel && config.model !== undefined)
    throw new InputError(`--model: the agent ${agent.name} calls its own model. Label the run with --note.`);
  const isStaged = benchmark.benchmark.usesEvaluator;
  const models = usesModel
    ? await Promise.all(getModelNames(config).map((name) => resolveAgentModel(name, config, host, isStaged)))
    : [undefined];
  const evaluatorName = usesModel || agent?.isCustom ? config.evaluator : undefined;
  const evaluator = evaluatorName ? await resolveEvaluatorModel(evaluatorName, config, host) : undefined;
  if (!usesModel && !evaluator && (config.maxCost ?? config.maxInstanceCost) !== undefined)
    host.notify("This agent sends no request through Proctor, so no cost limit applies to it.");
  const costController = createCostController(config, host);
  const plans: CommandPlan[] = [];
  for (const model of models)
    plans.push(await planModelRun({ benchmark, agent, model, evaluator, costController }, config, context));
  if (plans.length > 1 && config.out !== undefined) assignOutputDirectories(plans, config.out);
  return plans;
}

/**
 * Validates `input` and returns the plan of one run, for `executeRun`. It sends no model request, starts no sandbox and
 * writes no run directory; loading a dataset may fill the download cache. Throws `InputError`.
 */
export async function planRun(input: RunConfigInput, host: Host, registry = BUILTIN_REGISTRY): Promise<CommandPlan> {
  const config = parseRunConfig(input, registry);
  if (new Set(config.model).size > 1) throw new InputError('Option "model" names several models. Use runModels.');
  const [plan] = await planRuns(config, { host, registry });
  return plan as CommandPlan;
}
