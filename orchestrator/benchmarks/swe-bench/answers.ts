import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { streamRows } from "../../input/rows.ts";
import { isJsonObject, parseInput } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import { type Answer, createMessageAnswer, type StoredAnswer } from "../benchmark.ts";
import { answerTextSchema, matchStoredRows } from "../datasets/stored-rows.ts";
import type { SweBenchDataset, SweBenchInstance } from "./dataset.ts";
import { buildApplyScript, PATCH_PATH } from "./evaluation.ts";

export const LOG_FILE = "test_output.txt";
export const PATCH_FILE = "patch.diff";
const HARNESS_LOG_FILE = "run_instance.log";
const APPLY_FAILURE_MARKER = ">>>>> Patch Apply Failed";

const predictionSchema = z.object({ instance_id: z.string(), model_patch: answerTextSchema });
type Prediction = z.infer<typeof predictionSchema>;

/** The patch is graded as it is. A run's record keeps it as its first action. */
function createPatchAnswer(patch: string): Answer {
  const args = { command: "create", path: PATCH_PATH, file_text: patch, thought: "" } as const;
  return { actions: [{ action: "edit", args }], text: patch, repairs: [] };
}

/** The oracle applies the gold patch in its own sandbox, so its patch is extracted as an agent's is. */
export function createReferenceAnswer({ key, row }: SweBenchInstance): Answer {
  if (!row.patch) throw new InputError(`The row ${key} has no gold patch for the oracle to apply.`);
  const command = `(${buildApplyScript()})`;
  return { actions: [...createPatchAnswer(row.patch).actions, { action: "run", args: { command, thought: "" } }] };
}

/** Reads JSONL, a JSON array, or an object keyed by id. As in the harness, the last prediction of an id counts. */
async function readPredictions(path: string, host: Host): Promise<{ value: Prediction; location: string }[]> {
  const predictions = new Map<string, { value: Prediction; location: string }>();
  const repeatedIds = new Set<string>();
  for await (const { value, location } of streamRows(path, z.record(z.string(), z.unknown()))) {
    const isKeyedById = Object.values(value).every(isJsonObject);
    const rows = isKeyedById
      ? Object.entries(value).map(([id, row]) => ({ instance_id: id, ...Object(row) }))
      : [value];
    for (const row of rows) {
      const prediction = parseInput(predictionSchema, row, isKeyedById ? `${path}, ${row.instance_id}` : location);
      if (predictions.has(prediction.instance_id)) repeatedIds.add(prediction.instance_id);
      predictions.set(prediction.instance_id, { value: prediction, location });
    }
  }
  if (repeatedIds.size > 0)
    host.notify(
      `${path} has several predictions for these, and the last counts: ${formatTruncatedList([...repeatedIds])}.`,
    );
  return [...predictions.values()];
}

function readFileOrEmpty(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

/** The harness leaves a patch without a log when the patch does not apply, and also when it is itself interrupted. */
function hasVerdict(directory: string): boolean {
  if (existsSync(join(directory, LOG_FILE))) return true;
  const harnessLog = readFileOrEmpty(join(directory, HARNESS_LOG_FILE));
  return existsSync(join(directory, PATCH_FILE)) && (harnessLog === "" || harnessLog.includes(APPLY_FAILURE_MARKER));
}

function listLogDirectories(path: string): { value: string; location: string }[] {
  const directories = readdirSync(path)
    .map((name) => ({ value: name, location: join(path, name) }))
    .filter(({ location }) => hasVerdict(location));
  if (directories.length > 0) return directories;
  throw new InputError(
    `${path} has no ID/${LOG_FILE}. The harness writes those in logs/run_evaluation/RUN/MODEL. To grade patches, name their predictions file.`,
  );
}

/** A saved log becomes two messages: the patch, which may be empty, and the log. */
export async function* readAnswers(
  path: string,
  { instances, interaction }: SweBenchDataset,
  host: Host,
): AsyncGenerator<StoredAnswer<SweBenchInstance>> {
  const instancesByKey = new Map(instances.map((instance) => [instance.key, instance]));
  const findInstance = (id: string): SweBenchInstance | undefined => instancesByKey.get(id);
  if (interaction === "text") {
    const lookup = { getRowId: String, findInstance, getAnswerText: String };
    for await (const { instance, location } of matchStoredRows(listLogDirectories(path), path, lookup, host)) {
      const messages = [PATCH_FILE, LOG_FILE].map((file) => ({ content: readFileOrEmpty(join(location, file)) }));
      yield { instance, answer: createMessageAnswer(...messages) };
    }
    return;
  }
  const lookup = {
    getRowId: ({ instance_id }: Prediction) => instance_id,
    findInstance,
    getAnswerText: ({ model_patch }: Prediction) => model_patch,
  };
  for await (const { instance, value } of matchStoredRows(await readPredictions(path, host), path, lookup, host))
    yield { instance, answer: createPatchAnswer(value.model_patch) };
}
