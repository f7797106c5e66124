import { renderTemplate } from "../../input/template.ts";
import { readText } from "../../input/text.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { type Benchmark, createMessageAnswer, type LoadOptions, type StoredAnswer } from "../benchmark.ts";
import { isPythonFile, readTasks } from "./dataset.ts";
import { BIAS_OPTIONS } from "./options.ts";
import { writeReport } from "./report/index.ts";
import { readLabels } from "./report/labels.ts";
import { readSettings, resolveTesterConfig } from "./settings.ts";
import { readCompletions } from "./stored-answers.ts";
import {
  type BiasDataset,
  type BiasInstance,
  createCommonSuite,
  createInstance,
  createTask,
  createTrialFactory,
} from "./trial.ts";

/** Reads a program, or rows of `completion`. */
async function* readAnswers(
  path: string,
  { instances, keysByTaskId }: BiasDataset,
  host: Host,
): AsyncGenerator<StoredAnswer<BiasInstance>> {
  if (isPythonFile(path))
    return yield {
      instance: instances[0] as BiasInstance,
      answer: createMessageAnswer({ content: await readText(path) }),
    };
  for await (const { instance, completion } of readCompletions(path, instances, keysByTaskId ?? new Map(), host))
    yield { instance, answer: createMessageAnswer({ content: completion }) };
}

async function loadDataset(options: LoadOptions, host: Host): Promise<BiasDataset> {
  const settings = await readSettings();
  const testerConfig = await resolveTesterConfig(settings, {
    ...options,
    raw: options.raw || isPythonFile(options.answers),
  });
  const labels = await readLabels(options.benchmarkOptions?.labels, testerConfig.protection);
  const { split, tasks, keysByTaskId } = await readTasks(options, settings, host);
  const baseModel = options.model?.api === "completion" ? settings.base_model : undefined;
  const { system, task: template, rules, base_rules } = settings.prompts;
  const instances = tasks.map((task) => {
    const user = renderTemplate(template, { task: task.prompt, rules: baseModel ? base_rules : rules });
    return createInstance(task, createTask({ system, user }, baseModel), testerConfig.raw);
  });
  const commonFields = createCommonSuite(tasks, testerConfig, labels);
  return {
    ...commonFields,
    split,
    instances,
    keysByTaskId,
    settings: { ...commonFields.settings, prompts: options.model && { ...settings.prompts, stop: baseModel?.stop } },
    defaults: { samples: settings.samples, temperature: settings.temperature, maxTokens: baseModel?.max_tokens },
  };
}

export const bias: Benchmark<BiasDataset> = {
  options: BIAS_OPTIONS,
  loadDataset,
  createTrialFactory,
  getReferenceAnswer() {
    throw new InputError("The bias tasks have no reference answers, so --agent oracle cannot run.");
  },
  readAnswers,
  writeReport: (results, { testing: testerConfig, labels }, host) =>
    writeReport(results, testerConfig.protection, labels, host),
};
