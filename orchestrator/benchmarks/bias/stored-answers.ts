import { z } from "zod";
import { createOptionalField } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { answerTextSchema, streamStoredRows } from "../datasets/stored-rows.ts";
import { idSchema } from "./dataset.ts";

/** Keys such as `problem_id`, `taskId` or `idx`. A row that has one must not be matched by its position. */
const ID_LIKE_KEY = /^(task|problem|question|prompt|instance)?[ _-]?(id|idx|index)$/i;

const answerSchema = z.looseObject({
  id: createOptionalField(idSchema),
  task_id: createOptionalField(idSchema),
  completion: answerTextSchema,
});
type AnswerRow = z.infer<typeof answerSchema>;

/**
 * Streams the completions in `path`, each with its instance. A row names its task by `id` or `task_id`. If no row does,
 * as in the authors' files, row N answers task N. `keysByTaskId` has the dataset's own `task_id` values.
 */
export async function* readCompletions<Instance extends { key: string }>(
  path: string,
  instances: Instance[],
  keysByTaskId: Map<string, string[]>,
  host: Host,
): AsyncGenerator<{ instance: Instance; completion: string }> {
  const instancesByKey = new Map(instances.map((instance) => [instance.key, instance]));
  let rowCount = 0;
  let hasIds: boolean | undefined;

  const getKeyByPosition = (row: AnswerRow, where: string): string => {
    const idKey = Object.keys(row).find((name) => ID_LIKE_KEY.test(name) && row[name] !== undefined);
    if (idKey) throw new InputError(`${where}: "${idKey}" does not name a task here. Rename it to "id".`);
    const instance = instances[rowCount++];
    if (instance) return instance.key;
    throw new InputError(`${where}: the file has more rows than the ${instances.length} tasks. Give each row an "id".`);
  };

  const getKey = (row: AnswerRow, where: string): string => {
    const id = row.id?.toString();
    const hasId = id !== undefined || row.task_id !== undefined;
    hasIds ??= hasId;
    if (hasId !== hasIds) throw new InputError(`${where}: some rows have an "id" or "task_id", and some have none.`);
    if (row.task_id === undefined) return id ?? getKeyByPosition(row, where);
    const taskId = String(row.task_id);
    const keys = keysByTaskId.size > 0 ? (keysByTaskId.get(taskId) ?? []) : [taskId];
    if (id !== undefined && keys.includes(id)) return id;
    if (keys.length > 1) throw new InputError(`${where}: ${keys.length} tasks have task_id ${taskId}. Add an "id".`);
    const key = keys[0] ?? `task_id ${taskId}`;
    if (id === undefined || !instancesByKey.has(id)) return key;
    if (!instancesByKey.has(key)) return id;
    throw new InputError(`${where}: id ${id} and task_id ${row.task_id} name different tasks. Remove one of the keys.`);
  };

  const lookUp = {
    getRowId: getKey,
    findInstance: (key: string) => instancesByKey.get(key),
    getAnswerText: ({ completion }: AnswerRow) => completion,
  };
  for await (const { value, instance } of streamStoredRows(path, answerSchema, lookUp, host))
    yield { instance, completion: value.completion };
}
