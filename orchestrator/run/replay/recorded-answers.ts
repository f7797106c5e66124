import { dirname } from "node:path";
import { z } from "zod";
import type { Answer, Dataset, Instance } from "../../benchmarks/benchmark.ts";
import { parseInput } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import { type Action, actionSchema } from "../../trajectory/events.ts";
import { readInstanceVersions } from "../../trajectory/instance-versions.ts";
import { locateRun, readLatestRecords } from "../../trajectory/output-files.ts";
import type { StoredRecord } from "../../trajectory/record.ts";
import { type EditPlan, isDatasetEdit } from "../planning/edited-settings.ts";
import { InstanceHasher } from "../planning/instance-hashes.ts";
import type { StoredAnswers } from "./stored-answers.ts";

const historySchema = z.array(z.tuple([z.looseObject({ source: z.string() }), z.unknown()]));

/** A user's message starts a task, unless it answers a message of the agent's. */
function findTaskStarts(history: z.infer<typeof historySchema>): number[] | undefined {
  const taskStarts: number[] = [];
  let actionCount = 0;
  for (const [index, [{ source }]] of history.entries()) {
    const previous = history[index - 1]?.[0];
    if (source === "agent") actionCount++;
    else if (!previous || (source === "user" && !(previous.source === "agent" && previous.action === "message")))
      taskStarts.push(actionCount);
  }
  return taskStarts[0] === 0 ? taskStarts : undefined;
}

/** The record of a text answer has a `repairs` array, and its first action writes the text to a file. */
function extractStoredText([first]: Action[], repairs: unknown): Omit<Answer, "actions"> {
  if (!Array.isArray(repairs) || first?.action !== "edit") return {};
  return { text: first.args.file_text, repairs: repairs.map(String) };
}

/**
 * Returns a predicate for whether a record of the run in `directory` was made from the instance's current input. A
 * record of 0.1.0 has no hash, and only in a sandbox is its instruction independent of the model.
 */
async function createInputCheck(
  directory: string,
  dataset: Dataset,
): Promise<(record: StoredRecord, instance: Instance) => boolean> {
  const versions = await readInstanceVersions(directory);
  const hasher = new InstanceHasher(dataset);
  const results = new Map<Instance, boolean>();
  return ({ key, instruction }, instance) =>
    results.getOrInsertComputed(instance, () => {
      const version = versions?.instances.get(key);
      if (version) return version.input_hash === hasher.computeHashes(instance).input_hash;
      return !instance.sandbox || instruction === instance.task.instruction;
    });
}

/**
 * Adds the agent's actions from each non-error record of the run at `path` to `answers`. If the dataset was edited
 * since, the records of removed instances and of changed inputs are left out, and reported.
 */
export async function readRecordedAnswers(
  path: string,
  plan: EditPlan,
  answers: StoredAnswers,
  host: Host,
): Promise<void> {
  const { dataset } = plan;
  const byKey = new Map(dataset.instances.map((instance) => [instance.key, instance]));
  const { file, manifest } = await locateRun(path);
  const isEdited = manifest && isDatasetEdit(plan, manifest);
  const hasSameInput = isEdited ? await createInputCheck(dirname(file), dataset) : undefined;
  const removedKeys = new Set<string>();
  const changedKeys = new Set<string>();
  let answerCount = 0;
  await readLatestRecords(file, (record, location) => {
    const { key, sample, status, history, repairs } = record;
    if (status === "error") return;
    if (record.replayable === false) {
      throw new InputError(
        `${location}: an installed agent executed these actions with its own tools, so they cannot be replayed.\n` +
          "To score it against changed tests, repeat that run's command: the agent runs again on its journaled replies. " +
          "For SWE-bench, pass the run's predictions.jsonl to `proctor score swe-bench`.",
      );
    }
    const instance = byKey.get(key);
    if (!instance && !isEdited)
      throw new InputError(`${location}: the dataset has no row ${key}. Pass that run's --split or --dataset.`);
    if (!instance || hasSameInput?.(record, instance) === false) {
      (instance ? changedKeys : removedKeys).add(key);
      return;
    }
    answerCount++;
    const pairs = parseInput(historySchema, history, location);
    const events = pairs.flatMap(([event]) => (event.source === "agent" ? [event] : []));
    const actions = events.map((event) => parseInput(actionSchema, event, location));
    answers.addAnswer(
      instance,
      { actions, taskStarts: findTaskStarts(pairs), ...extractStoredText(actions, repairs) },
      sample,
    );
  });
  if (!isEdited) return;
  if (answerCount + changedKeys.size === 0 && removedKeys.size > 0)
    throw new InputError(`The dataset has no instance of ${path}. Pass that run's --split or --dataset.`);
  const lines = [
    `The dataset was edited since ${path} ran. Recorded answers that are reused: ${answerCount}.`,
    removedKeys.size > 0 && `removed: ${formatTruncatedList([...removedKeys])}`,
    changedKeys.size > 0 &&
      `changed input, without an answer until that run's command is repeated: ${formatTruncatedList([...changedKeys])}`,
  ];
  host.notify(lines.filter(Boolean).join("\n  "));
}
