import { existsSync } from "node:fs";
import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import { getJournalPaths } from "../../trajectory/journals.ts";
import { readJsonl } from "../../trajectory/jsonl/jsonl.ts";
import type { SavedAction, SavedRecord } from "../../trajectory/open-run.ts";
import { type JsonObject, toNonEmptyString } from "../../trajectory/saved-run.ts";

const nullableNumber = z.number().nullable();
const journalEntrySchema = z.object({
  call: z.number(),
  reply: z.object({
    text: z.string(),
    toolCalls: z.array(z.object({ id: z.string(), name: z.string(), arguments: z.string() })),
    echo: z.object({ reasoning_content: z.unknown().optional() }).optional(),
    promptTokens: nullableNumber,
    completionTokens: nullableNumber,
    cost: nullableNumber,
  }),
});
type ReplyJournalEntry = z.infer<typeof journalEntrySchema>;

/**
 * Returns the action's index among the reply's tool calls, searching from `start`, or -1. A text reply contains one
 * action.
 */
function findCallIndex(
  { reply }: ReplyJournalEntry,
  { tool_call_metadata: callMetadata, args }: SavedAction,
  start = 0,
): number {
  if (callMetadata?.tool_call_id) {
    return reply.toolCalls.findIndex(
      (call, index) =>
        index >= start && call.id === callMetadata.tool_call_id && call.arguments === callMetadata.arguments,
    );
  }
  const actionText = toNonEmptyString(args.command ?? args.code ?? args.content) ?? "";
  return start === 0 && reply.toolCalls.length === 0 && reply.text.includes(actionText) ? 0 : -1;
}

/** Converts a journal entry to a chat completion, the format in which OpenHands stores replies. */
function toChatCompletion({ call, reply }: ReplyJournalEntry): JsonObject {
  const tool_calls = reply.toolCalls.map(({ id, ...functionCall }) => ({
    id,
    type: "function",
    function: functionCall,
  }));
  const message = {
    role: "assistant",
    content: reply.text,
    ...reply.echo,
    ...(tool_calls.length > 0 ? { tool_calls } : {}),
  };
  const usage = { prompt_tokens: reply.promptTokens, completion_tokens: reply.completionTokens, cost: reply.cost };
  return { id: `reply-${call}`, choices: [{ index: 0, message }], usage };
}

/** Sets `model_response` on each agent action whose reply is in a journal in `runDirectories`. */
export async function attachReplies(record: SavedRecord, runDirectories: string[]): Promise<void> {
  const path = runDirectories.map((directory) => getJournalPaths(directory, record).replies).find(existsSync);
  if (!path) return;
  const entries: ReplyJournalEntry[] = [];
  for await (const { value, location } of readJsonl(path))
    entries.unshift(parseInput(journalEntrySchema, value, location));
  // Earlier attempts journaled replies under the same call numbers, so the latest is matched first.
  entries.sort((a, b) => a.call - b.call);
  let current: ReplyJournalEntry | undefined;
  let callIndex = -1;
  for (const [action] of record.history.filter(([{ source }]) => source === "agent")) {
    callIndex = current ? findCallIndex(current, action, callIndex + 1) : -1;
    if (callIndex < 0) {
      const previousCall = current?.call ?? -1;
      current = entries.find((entry) => entry.call > previousCall && findCallIndex(entry, action) >= 0);
      if (current) callIndex = findCallIndex(current, action);
    }
    if (!current) return;
    const callMetadata = action.tool_call_metadata;
    if (callMetadata) callMetadata.total_calls_in_response = current.reply.toolCalls.length;
    (callMetadata ?? action).model_response = toChatCompletion(current);
  }
}
