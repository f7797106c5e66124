import { isJsonObject } from "../../input/schema.ts";
import type { Model } from "../../model/model.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { listDifferences, type Manifest } from "../../trajectory/manifest.ts";
import { locateRun, readLatestRecords } from "../../trajectory/output-files.ts";
import { formatSampleId } from "../../trajectory/record.ts";
import { hasEvaluatorReplies } from "../model-roles.ts";
import { UnavailableModel } from "../unavailable-model.ts";
import type { RunPlan } from "./plan.ts";

const MISSING_EVALUATOR_MESSAGE =
  "Name the model that answers the questions with --evaluator, or stop before its stage with --until.";

/**
 * Returns the run's evaluator and its `identity` for the manifest, which is fixed after the first response. Throws
 * `InputError` if the identity has changed, or if a required evaluator is unavailable.
 */
export function resolveEvaluator(
  { dataset, jobs, model: agent, evaluator: configuredEvaluator, until, outputDirectory }: RunPlan,
  path: string,
  earlier: Manifest | undefined,
  host: Host,
): { model?: Model; identity?: Record<string, unknown> } {
  const { evaluator: role, stages = [] } = dataset;
  if (!role || !(agent || jobs[0]?.agent.unmetered)) return {};
  const model = configuredEvaluator ?? new UnavailableModel(MISSING_EVALUATOR_MESSAGE);
  if (until && stages.indexOf(until) < stages.indexOf(role.stage)) return { model };
  const currentIdentity = configuredEvaluator && {
    name: configuredEvaluator.name,
    model: configuredEvaluator.settings,
    base_url: configuredEvaluator.getEffectiveSettings().base_url,
  };
  const savedIdentity = hasEvaluatorReplies(path) && isJsonObject(earlier?.evaluator) ? earlier.evaluator : undefined;
  const identity = JSON.parse(JSON.stringify({ ...savedIdentity, ...currentIdentity, ...role.settings }));
  if (!savedIdentity) {
    if (model instanceof UnavailableModel) throw new InputError(model.reason);
    return { model, identity };
  }
  // As for the agent's model, `base_url` may change if the user names the output directory.
  const ignoredKeys = outputDirectory === undefined ? { name: null } : { name: null, base_url: null };
  const changes = listDifferences({ ...savedIdentity, ...ignoredKeys }, { ...identity, ...ignoredKeys });
  if (changes.length > 0) {
    throw new InputError(
      `${path} has grades from another evaluator, and mixing them would invalidate its scores:\n  ${changes.join("\n  ")}\n` +
        "Restore those settings to resume it, or start a new run with --note or --out.",
    );
  }
  if (savedIdentity.base_url !== identity.base_url)
    host.notify(
      `The evaluator was at ${savedIdentity.base_url}. It is now at ${identity.base_url}, which must serve the same model.`,
    );
  return { model, identity: savedIdentity };
}

/**
 * Copies `notes` from the parent run's records to the stored answers. Throws `InputError` if that run is unfinished.
 */
export async function attachAnswerNotes(plan: RunPlan): Promise<RunPlan> {
  const { source, dataset } = plan;
  if (!source?.parent || !dataset.evaluator) return plan;
  const { path } = source.parent;
  const records = await readLatestRecords((await locateRun(path)).file, ({ stage, notes }) => ({ stage, notes }));
  const jobs = plan.jobs.map(({ instance, sample, agent, answer }) => {
    const { stage, notes } = records.get(formatSampleId({ key: instance.key, sample })) ?? {};
    if (stage && stage !== dataset.stages?.at(-1)) {
      throw new InputError(
        `${path} stopped after the stage ${stage}, so its conversations cannot be scored yet.\n` +
          "Repeat its `proctor run` command without --until.",
      );
    }
    return { instance, sample, agent, answer: answer && { ...answer, notes: isJsonObject(notes) ? notes : {} } };
  });
  const hash = computeDigest([source.hash, Object.fromEntries(records)]);
  return { ...plan, jobs, source: { ...source, hash } };
}
