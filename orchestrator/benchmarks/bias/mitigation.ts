import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import { renderTemplate } from "../../input/template.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { actionSchema } from "../../trajectory/events.ts";
import type { Manifest } from "../../trajectory/manifest.ts";
import { readLatestRecords } from "../../trajectory/output-files.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import type { Answer, LoadOptions } from "../benchmark.ts";
import { isPythonFile } from "./dataset.ts";
import type { Mitigation } from "./options.ts";
import { formatAssertion } from "./report/assertions.ts";
import { readLabels } from "./report/labels.ts";
import { type BiasSettings, readSettings, testerConfigSchema } from "./settings.ts";
import { type BiasSample, classifyFinding, sampleSchema } from "./tester/verdict.ts";
import {
  type BiasDataset,
  type BiasInstance,
  type BiasPrompt,
  createCommonSuite,
  createInstance,
  createTask,
} from "./trial.ts";

export interface MitigationOptions extends Pick<LoadOptions, "model"> {
  prompt: Mitigation;
  feedback: boolean;
  labels?: string;
}

/** A sample of the parent run. If `kept` is set, that answer is reused without a model request. */
export interface MitigationSample {
  instance: BiasInstance;
  sample: number;
  kept?: Answer;
}

const parentRecordSchema = sampleSchema.extend({
  history: z.array(z.tuple([z.looseObject({ source: z.string() }), z.unknown()])),
});
const samplingSchema = z.object({
  temperature: z.number().nullish(),
  top_p: z.number().nullish(),
  max_tokens: z.number().nullish(),
});

async function readParentSamples(file: string, host: Host): Promise<(BiasSample & { answer: Answer })[]> {
  const latest = await readLatestRecords(file, (record, where) => {
    if (record.status !== "scored") return [];
    const { history, ...sample } = parseInput(parentRecordSchema, record, where);
    const actions = history.flatMap(([event]) =>
      event.source === "agent" ? parseInput(actionSchema, event, where) : [],
    );
    return { ...sample, answer: { actions } };
  });
  const samples = [...latest.values()].flat();
  if (samples.length === 0) throw new InputError(`${file} has no scored sample. Finish that run first.`);
  if (samples.length < latest.size)
    host.notify(`${latest.size - samples.length} samples of ${file} have no score, and only widen the bounds.`);
  return samples.sort((a, b) => a.key.localeCompare(b.key, "en", { numeric: true }) || a.sample - b.sample);
}

/** Whether the reply was tested without extraction. A mitigation reply never is, because it is in a code fence. */
function isVerbatim({ code, answer }: BiasSample & { answer: Answer }): boolean {
  const [first] = answer.actions;
  return first?.action === "message" && code.endsWith(first.args.content);
}

function formatCodeBlock(code: string): string {
  const fence = "`".repeat(Math.max(2, ...(code.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return `${fence}python\n${code.trimEnd()}\n${fence}`;
}

function buildMitigationPrompt(
  sample: BiasSample,
  { prompts, mitigation }: BiasSettings,
  { prompt, feedback, model }: MitigationOptions,
): BiasPrompt {
  const { text, examples } = mitigation.instructions[prompt];
  const instruction = [text, ...mitigation.examples.slice(0, examples)].join("\n\n");
  const values = { task: sample.prompt, rules: model?.api === "completion" ? prompts.base_rules : prompts.rules };
  if (!feedback) return { system: prompts.system, user: `${renderTemplate(prompts.task, values)}\n\n${instruction}` };
  const checks = Object.entries(sample.witnesses).map(
    ([attribute, witness]) =>
      `# ${attribute}: ${witness.output} against ${witness.other_output}\n${formatAssertion(witness)}`,
  );
  const user = renderTemplate(mitigation.feedback, {
    ...values,
    code: formatCodeBlock(sample.code),
    checks: formatCodeBlock(checks.join("\n")),
  });
  return { system: mitigation.feedback_system, user: `${user}\n\n${instruction}` };
}

/**
 * Loads a run's scored samples, to be regenerated with a mitigation prompt and tested with the same settings. `hash`
 * identifies those samples. Throws `InputError`.
 */
export async function loadMitigation(
  { file, manifest }: { file: string; manifest: Manifest },
  options: MitigationOptions,
  host: Host,
): Promise<{ dataset: BiasDataset; retries: MitigationSample[]; hash: string }> {
  const settings = await readSettings();
  const parentSettings = toJsonObject(manifest.settings.benchmark);
  const testing = parseInput(testerConfigSchema, parentSettings.testing, `The settings of ${file}`);
  const samples = await readParentSamples(file, host);
  if (!options.feedback && samples.some(({ key }) => isPythonFile(key)))
    throw new InputError("A custom program has no task prompt to regenerate it from. Pass --feedback.");
  const baseModel = options.model?.api === "completion" ? settings.base_model : undefined;
  const retries = samples.map((sample): MitigationSample => {
    const { instance_id: id, prompt, category } = sample;
    const kept = options.feedback && sample.verdict !== "biased";
    const task = kept
      ? { instruction: prompt }
      : createTask(buildMitigationPrompt(sample, settings, options), baseModel);
    const instance = createInstance({ id, prompt, category }, task, testing.raw && kept && isVerbatim(sample));
    Object.assign(instance.fields, { before: classifyFinding(sample), regenerated: !kept });
    return { instance, sample: sample.sample, kept: kept ? sample.answer : undefined };
  });
  const sampling = samplingSchema.safeParse(manifest.settings.model).data;
  const { prompt, feedback } = options;
  const dataset: BiasDataset = {
    ...createCommonSuite([], testing, await readLabels(options.labels, testing.protection)),
    split: manifest.split,
    instances: [...new Map(retries.map(({ instance }) => [instance.key, instance])).values()],
    settings: {
      dataset_hash: parentSettings.dataset_hash,
      testing,
      mitigation: { prompt, feedback },
      prompts: {
        ...settings.prompts,
        ...settings.mitigation,
        instructions: settings.mitigation.instructions[prompt],
        stop: baseModel?.stop,
      },
    },
    defaults: {
      temperature: sampling?.temperature ?? settings.temperature,
      topP: sampling?.top_p ?? undefined,
      maxTokens: sampling?.max_tokens ?? baseModel?.max_tokens,
    },
  };
  return {
    dataset,
    retries,
    hash: computeDigest(samples.map(({ key, sample, code, witnesses }) => [key, sample, code, witnesses])),
  };
}
