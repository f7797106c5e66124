import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { parseInput } from "../input/schema.ts";
import { toUniqueFileName } from "../platform/files.ts";
import { readJsonl } from "./jsonl/jsonl.ts";
import type { SampleId } from "./record.ts";

export const EVENTS_DIRECTORY = "events";
const REPLY_JOURNAL_SUFFIX = ".replies.jsonl";
/** Version 0.1.0's journal of one sample's lost requests. It is only read. */
export const LOST_JOURNAL_SUFFIX = ".lost.jsonl";
export const EVALUATOR_JOURNAL_SUFFIX = `.evaluator${REPLY_JOURNAL_SUFFIX}`;

const nullableNumber = z.number().nullable();
export const replyUsageSchema = z.object({
  promptTokens: nullableNumber,
  completionTokens: nullableNumber,
  cacheReadTokens: z.number().optional(),
  cacheWriteTokens: z.number().optional(),
  reasoningTokens: z.number().optional(),
  cost: nullableNumber,
  estimate: z.object({ prompt: z.number(), completion: z.number() }).optional(),
});
export type ReplyUsage = z.infer<typeof replyUsageSchema>;

/** The parts of the token counts that have their own price: their keys in a record, and in a reply. */
const TOKEN_DETAIL_KEYS = {
  cache_read_tokens: "cacheReadTokens",
  cache_write_tokens: "cacheWriteTokens",
  reasoning_tokens: "reasoningTokens",
} as const;
type TokenDetailField = keyof typeof TOKEN_DETAIL_KEYS;
export const TOKEN_DETAIL_FIELDS = Object.keys(TOKEN_DETAIL_KEYS) as TokenDetailField[];
/** A field whose count is 0 is absent. */
export type TokenDetails = Partial<Record<TokenDetailField, number>>;

export function sumTokenDetails(replies: ReplyUsage[], initialTotals: TokenDetails = {}): TokenDetails {
  const details: TokenDetails = {};
  for (const name of TOKEN_DETAIL_FIELDS) {
    const total = replies.reduce((sum, reply) => sum + (reply[TOKEN_DETAIL_KEYS[name]] ?? 0), initialTotals[name] ?? 0);
    if (total > 0) details[name] = total;
  }
  return details;
}

const journalEntrySchema = z.object({ reply: replyUsageSchema });

/** Streams the token usage and cost of each reply in a journal. */
export async function* readJournalUsage(path: string): AsyncGenerator<ReplyUsage> {
  for await (const { value, location } of readJsonl(path)) yield parseInput(journalEntrySchema, value, location).reply;
}

/** Returns the start of the names of one sample's journals. */
export function getJournalStem({ key, sample }: SampleId): string {
  return `${toUniqueFileName(key)}.${sample}`;
}

/** Returns the paths of one sample's journals: its events, and its model's replies. */
export function getJournalPaths(runDirectory: string, sampleId: SampleId): { events: string; replies: string } {
  const stem = join(runDirectory, EVENTS_DIRECTORY, getJournalStem(sampleId));
  return { events: `${stem}.jsonl`, replies: stem + REPLY_JOURNAL_SUFFIX };
}

/** Returns the file name of every reply journal in the run's `events` directory. */
export function listReplyJournals(runDirectory: string): string[] {
  return listJournals(runDirectory, REPLY_JOURNAL_SUFFIX);
}

export function listJournals(runDirectory: string, suffix: string): string[] {
  const eventsDirectory = join(runDirectory, EVENTS_DIRECTORY);
  return existsSync(eventsDirectory) ? readdirSync(eventsDirectory).filter((name) => name.endsWith(suffix)) : [];
}

/** The journals of instances that have no record, such as those that were interrupted. */
export class UnrecordedJournals {
  /** Maps each journal's file name to its run directory. */
  readonly #directoriesByName: Map<string, string>;
  #lastEncodedKey?: { key: string; name: string };

  constructor(runDirectories: string[]) {
    this.#directoriesByName = new Map(
      runDirectories.flatMap((runDirectory) => listReplyJournals(runDirectory).map((name) => [name, runDirectory])),
    );
  }

  /** Excludes the journals of a sample that has a record. */
  excludeSample({ key, sample }: SampleId): void {
    if (this.#directoriesByName.size === 0) return;
    if (this.#lastEncodedKey?.key !== key) this.#lastEncodedKey = { key, name: toUniqueFileName(key) };
    for (const suffix of [REPLY_JOURNAL_SUFFIX, EVALUATOR_JOURNAL_SUFFIX])
      this.#directoriesByName.delete(`${this.#lastEncodedKey.name}.${sample}${suffix}`);
  }

  /** Reads the usage of every reply in the remaining journals. */
  async readUsage(): Promise<ReplyUsage[]> {
    const usages: ReplyUsage[] = [];
    for (const [name, runDirectory] of this.#directoriesByName) {
      for await (const reply of readJournalUsage(join(runDirectory, EVENTS_DIRECTORY, name))) usages.push(reply);
    }
    return usages;
  }
}
