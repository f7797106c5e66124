import { z } from "zod";
import type { Host } from "../../platform/host.ts";
import { type Answer, createMessageAnswer } from "../benchmark.ts";
import { answerTextSchema, streamStoredRows } from "../datasets/stored-rows.ts";
import { idSchema } from "../humaneval/dataset.ts";
import { MODIFIED_CATEGORIES, ORIGINAL_CATEGORY } from "./options.ts";
import { notesSchema } from "./replies.ts";
import type { ClarificationInstance } from "./trial.ts";

/** The authors' logs store grades as strings, with 0 or an empty value for an ungraded item. */
const qualitySchema = z.preprocess(
  (value) => (typeof value === "string" && /^\s*\d*\s*$/.test(value) ? Number(value) : value),
  z.literal([0, 1, 2, 3], "expected a grade from 1 to 3, or none").nullish(),
);
const rowSchema = notesSchema.extend({
  task_id: idSchema,
  category: z.preprocess(
    (value) => (typeof value === "string" ? value.replace(/^prompt(?=\d)/, "") : value),
    z.enum([...MODIFIED_CATEGORIES, ORIGINAL_CATEGORY]),
  ),
  first_reply: answerTextSchema,
  second_reply: z.string().nullish(),
  quality: qualitySchema.transform((grade) => grade || null).optional(),
});

/** Code with a loop or recursion may reach its time limit, so it is scheduled first. */
const LOOP_OR_RECURSION_PATTERN = /\bwhile\b|\bdef (\w+)\([\s\S]{0,2000}?\s\1\(/;

/** Reads recorded conversations. A row's `final_code` takes precedence over code extracted from the replies. */
export async function* readConversations(
  path: string,
  items: ClarificationInstance[],
  host: Host,
): AsyncGenerator<{ instance: ClarificationInstance; answer: Answer }> {
  const byKey = new Map(items.map((item) => [item.key, item]));
  const instanceLookup = {
    getRowId: ({ task_id, category }: z.infer<typeof rowSchema>): string => `${task_id}:${category}`,
    findInstance: (key: string): ClarificationInstance | undefined => byKey.get(key) ?? byKey.get(`HumanEval/${key}`),
    getAnswerText: (row: z.infer<typeof rowSchema>): string =>
      row.first_reply || row.second_reply || row.final_code || "",
  };
  for await (const { value, instance } of streamStoredRows(path, rowSchema, instanceLookup, host)) {
    const replies = [value.first_reply, value.second_reply ?? []].flat().map((content) => ({ content }));
    if (LOOP_OR_RECURSION_PATTERN.test(value.final_code ?? value.second_reply ?? value.first_reply))
      instance.estimatedDuration = 1;
    yield { instance, answer: { ...createMessageAnswer(...replies), notes: notesSchema.parse(value) } };
  }
}
