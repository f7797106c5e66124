import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { createOptionalField } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Action } from "../../trajectory/events.ts";
import type { Answer } from "../benchmark.ts";
import { answerTextSchema, reportEmptyAnswers } from "../datasets/stored-rows.ts";
import { formatRowKey, idSchema, type MlBenchRow } from "./dataset.ts";
import { detectLanguage, extractCode, type ScriptLanguage } from "./language.ts";

const answerSchema = z.object({
  id: idSchema,
  github_id: createOptionalField(idSchema),
  output: z.union(
    [answerTextSchema, z.array(answerTextSchema).transform((list) => (list.length > 0 ? list : [""]))],
    "expected an answer, or a list of answers",
  ),
});

/**
 * Creates the actions that write an answer as ML-Bench does: a shell script to run.sh, or Python to temp.py with a
 * run.sh that executes it.
 */
export function createAnswer(reply: string, row: MlBenchRow, taskDirectory: string, raw: boolean): Answer {
  const { code, repairs } = raw ? { code: reply, repairs: [] } : extractCode(reply);
  const createFileAction = (name: string, file_text: string): Action => ({
    action: "edit",
    args: { command: "create", path: `${taskDirectory}/${name}`, file_text, thought: "" },
  });
  const actions =
    detectLanguage(code, row.language) === "python"
      ? [createFileAction("temp.py", code), createFileAction("run.sh", '"$(type -P python || echo python3)" temp.py\n')]
      : [createFileAction("run.sh", code)];
  return { actions, text: code, repairs };
}

/** Returns each stored answer with its row. Several answers for one row are separate samples. */
export async function readStoredAnswers(
  path: string,
  rows: MlBenchRow[],
  host: Pick<Host, "notify">,
): Promise<{ row: MlBenchRow; reply: string }[]> {
  const byKey = new Map(rows.map((row) => [row.key, row]));
  const byId = Map.groupBy(rows, ({ id }) => `${id}`);
  const unknown: string[] = [];
  const answers = (await readRows(path, answerSchema)).flatMap(({ value: { id, github_id, output }, location }) => {
    const hasGithubId = github_id !== undefined;
    const [row, duplicate] = hasGithubId ? [byKey.get(formatRowKey(github_id, id))] : (byId.get(`${id}`) ?? []);
    if (duplicate)
      throw new InputError(`${location}: the id ${id} occurs under several repositories. Add its github_id.`);
    if (!row) unknown.push(`${location}: id ${id}${hasGithubId ? `, github_id ${github_id}` : ""}`);
    return row ? [output].flat().map((reply) => ({ row, reply })) : [];
  });
  reportEmptyAnswers(answers.filter(({ reply }) => reply.trim() === "").length, path, host);
  if (unknown.length === 0) return answers;
  throw new InputError(
    `The dataset has no row for ${unknown.length} of the answers:\n  ${unknown.slice(0, 10).join("\n  ")}\n` +
      "The editions number their rows differently. Choose the right one with --split or --dataset.",
  );
}

/** ML-Bench's official rule. A script passes if it has not failed within `survivalSeconds`. */
export function isMlBenchPass(
  text: string,
  row: MlBenchRow,
  execution: { exitCode: number; seconds: number; timedOut: boolean },
  survivalSeconds: Record<ScriptLanguage, number>,
): boolean {
  const language = /\.(sh|py) /.test(text) ? "bash" : "python";
  return (
    row.arguments.every((argument) => text.toLowerCase().includes(argument.text.toLowerCase())) &&
    language === row.language &&
    // Otherwise ML-Bench would run the answer with the wrong interpreter.
    language === detectLanguage(text, row.language) &&
    (execution.exitCode === 0 || execution.timedOut || execution.seconds > survivalSeconds[language])
  );
}
