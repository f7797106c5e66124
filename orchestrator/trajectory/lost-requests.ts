import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { parseInput } from "../input/schema.ts";
import { EVENTS_DIRECTORY, LOST_JOURNAL_SUFFIX, listJournals, readJournalUsage, replyUsageSchema } from "./journals.ts";
import { readJsonl } from "./jsonl/jsonl.ts";

/** The write-ahead log of the model requests of a run or an analysis. */
export const REQUEST_JOURNAL_FILE = "requests.jsonl";

const lostRequestSchema = z.object({
  /** What the request was for: the stem of a sample's journal files, or the hash of an analyst's request. */
  subject: z.string(),
  role: z.string(),
  /** The charge to the run's cost limit: an upper bound, unless `billed` is set. */
  charge: replyUsageSchema,
  /** The provider reported the usage in `charge`, but gave no reply. */
  billed: z.boolean().optional(),
  /** The charge to the instance's cost limit. Absent if Proctor was interrupted or killed. */
  instance_cost: z.number().optional(),
});
/** A request that was or may have been billed, and whose reply is in no journal. */
export type LostRequest = z.infer<typeof lostRequestSchema>;

/** A line replaces earlier lines with the same `id`. One without `request` means that nothing is lost. */
const journalLineSchema = z.object({ id: z.int(), request: lostRequestSchema.optional() });

/** Returns the requests that the journal at `path` has not settled, by id. A missing journal has none. */
export async function readRequestJournal(path: string): Promise<Map<number, LostRequest>> {
  const requests = new Map<number, LostRequest>();
  try {
    for await (const { value, location } of readJsonl(path)) {
      const { id, request } = parseInput(journalLineSchema, value, location);
      if (request) requests.set(id, request);
      else requests.delete(id);
    }
  } catch (error) {
    // Its writer deletes a journal in which nothing is lost, possibly during this call.
    if (existsSync(path)) throw error;
  }
  return requests;
}

/** Reads the `.lost.jsonl` files of a run directory that version 0.1.0 wrote. They do not name the role. */
export async function readLostJournals(runDirectory: string): Promise<LostRequest[]> {
  const requests: LostRequest[] = [];
  for (const name of listJournals(runDirectory, LOST_JOURNAL_SUFFIX)) {
    const subject = name.slice(0, -LOST_JOURNAL_SUFFIX.length);
    for await (const charge of readJournalUsage(join(runDirectory, EVENTS_DIRECTORY, name)))
      requests.push({ subject, role: "agent", charge, instance_cost: charge.cost ?? 0 });
  }
  return requests;
}

/** Returns a run directory's lost requests. While the run is active, they include those in flight. */
export async function readLostRequests(runDirectory: string): Promise<LostRequest[]> {
  const requests = await readRequestJournal(join(runDirectory, REQUEST_JOURNAL_FILE));
  return [...(await readLostJournals(runDirectory)), ...requests.values()];
}

/** Returns the number of `requests` whose cost is unknown. */
export function countUnpricedRequests(requests: LostRequest[]): number {
  return requests.filter(({ billed }) => !billed).length;
}
