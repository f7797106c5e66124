import { z } from "zod";
import { type InputRow, streamRows } from "../../input/rows.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";

/** An answer's text. Generators write `null` for a failed request, which is scored as an empty answer. */
export const answerTextSchema = z
  .string()
  .nullable()
  .transform((text) => text ?? "");

export function reportEmptyAnswers(emptyCount: number, path: string, host: Pick<Host, "notify">): void {
  if (emptyCount === 0) return;
  host.notify(
    `${path} has ${emptyCount} null or empty ${emptyCount === 1 ? "answer, which is" : "answers, which are"} scored as empty.`,
  );
}

interface InstanceLookup<T, TInstance> {
  getRowId(value: T, where: string): string;
  findInstance(id: string): TInstance | undefined;
  getAnswerText(value: T): string;
}

/** Streams the rows of the file `path` through `matchStoredRows`. */
export function streamStoredRows<T, TInstance>(
  path: string,
  schema: z.ZodType<T>,
  instanceLookup: InstanceLookup<T, TInstance>,
  host: Pick<Host, "notify">,
): AsyncGenerator<InputRow<T> & { instance: TInstance }> {
  return matchStoredRows(streamRows(path, schema), path, instanceLookup, host);
}

/**
 * Streams the stored answers of `path` with their instances. Ids missing from the dataset are skipped and reported,
 * because dataset versions differ. Throws `InputError` if no id matches.
 */
export async function* matchStoredRows<T, TInstance>(
  rows: AsyncIterable<InputRow<T>> | InputRow<T>[],
  path: string,
  instanceLookup: InstanceLookup<T, TInstance>,
  host: Pick<Host, "notify">,
): AsyncGenerator<InputRow<T> & { instance: TInstance }> {
  const unknownIds = new Set<string>();
  let hasKnownId = false;
  let emptyCount = 0;
  for await (const row of rows) {
    const id = instanceLookup.getRowId(row.value, row.location);
    const instance = instanceLookup.findInstance(id);
    hasKnownId ||= instance !== undefined;
    if (instance !== undefined && instanceLookup.getAnswerText(row.value).trim() === "") emptyCount++;
    if (instance === undefined) unknownIds.add(id);
    else yield { ...row, instance };
  }
  const idList = formatTruncatedList([...unknownIds]);
  if (!hasKnownId)
    throw new InputError(
      `The dataset has none of the ids in ${path}: ${idList}.\nCheck the benchmark, --split and --dataset.`,
    );
  reportEmptyAnswers(emptyCount, path, host);
  if (unknownIds.size > 0)
    host.notify(`The dataset lacks ${unknownIds.size} ids of ${path}, which are skipped: ${idList}.`);
}
