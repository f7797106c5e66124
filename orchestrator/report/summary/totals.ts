import {
  sumTokenDetails,
  TOKEN_DETAIL_FIELDS,
  type TokenDetails,
  UnrecordedJournals,
} from "../../trajectory/journals.ts";
import { countUnpricedRequests, readLostRequests } from "../../trajectory/lost-requests.ts";
import type { SavedRun } from "../../trajectory/saved-run.ts";
import { listRecordDirectories } from "../../trajectory/shards/shards.ts";
import { MISSING_SAMPLE } from "../coverage.ts";
import { SamplePlan } from "../sample-plan.ts";
import { getGroupings, type RecordOutcome, type RecordTable, USAGE_FIELDS } from "./record-table.ts";

export type UsageTotals<Amount> = Record<(typeof USAGE_FIELDS)[number], Amount>;

export function hasEnded({ status }: RecordOutcome): boolean {
  return status === "scored" || status === "unscored";
}

/** Accumulates the sum and mean of values, ignoring NaN. */
class RunningTotal {
  sum: number | null = null;
  #count = 0;

  addValue(value: number): void {
    if (Number.isNaN(value)) return;
    this.sum = (this.sum ?? 0) + value;
    this.#count++;
  }

  get mean(): number | null {
    return this.sum === null ? null : this.sum / this.#count;
  }
}

/** Returns a factory of the outcomes of samples without a record. Equal outcomes share one object. */
function createMissingOutcomeFactory(groupings: string[]): (groups: Record<string, unknown>) => RecordOutcome {
  const outcomes = new Map<string, RecordOutcome>();
  return (groups) => {
    const grouped = groupings.map((name) => groups[name] ?? null);
    const cacheKey = JSON.stringify(grouped);
    const outcome = outcomes.get(cacheKey) ?? {
      ...MISSING_SAMPLE,
      stop_reason: null,
      note: null,
      grouped,
      names: [],
      unknown: [],
    };
    outcomes.set(cacheKey, outcome);
    return outcome;
  };
}

/** Aggregates the current records, the journaled usage of instances that have no record, and lost requests. */
export async function aggregateRecords(run: SavedRun, table: RecordTable) {
  const counts = new Map<RecordOutcome, number>();
  const plan = await SamplePlan.readPlan(run, createMissingOutcomeFactory(getGroupings(run)));
  const singleSampleLists = new Map<RecordOutcome, RecordOutcome[]>();
  const steps = new RunningTotal();
  const seconds = new RunningTotal();
  const spent: UsageTotals<number> = { prompt_tokens: 0, completion_tokens: 0, cost: 0 };
  const recordDetails: TokenDetails = {};
  const directories = run.manifest ? listRecordDirectories(run.file) : [];
  const journals = new UnrecordedJournals(directories);
  for (const entries of table.iterateInstances(run.format === "proctor")) {
    for (const entry of entries) {
      counts.set(entry.outcome, (counts.get(entry.outcome) ?? 0) + 1);
      for (const name of USAGE_FIELDS) spent[name] += entry[name];
      for (const name of TOKEN_DETAIL_FIELDS) recordDetails[name] = (recordDetails[name] ?? 0) + entry[name];
      journals.excludeSample(entry);
      if (!hasEnded(entry.outcome)) continue;
      steps.addValue(entry.steps);
      seconds.addValue(entry.seconds);
    }
    const outcomes = entries.map(({ outcome }) => outcome);
    const [first] = outcomes;
    // Single-sample instances with the same outcome share one array, to save memory in large runs.
    if (first && !singleSampleLists.has(first)) singleSampleLists.set(first, [first]);
    const samples = (first && outcomes.length === 1 && singleSampleLists.get(first)) || outcomes;
    plan.addInstance(
      entries[0]?.key ?? "",
      samples,
      entries.map(({ sample }) => sample),
    );
  }
  const unknown = new Set([...counts.keys()].flatMap((outcome) => outcome.unknown));
  const lostRequests = (await Promise.all(directories.map(readLostRequests))).flat();
  const lostCount = countUnpricedRequests(lostRequests);
  if (lostCount > 0) for (const name of USAGE_FIELDS) unknown.add(name);
  const billedUsage = lostRequests.flatMap(({ billed, charge }) => (billed ? charge : []));
  const unrecordedUsage = [...(await journals.readUsage()), ...billedUsage];
  for (const reply of unrecordedUsage) {
    const amounts = { prompt_tokens: reply.promptTokens, completion_tokens: reply.completionTokens, cost: reply.cost };
    for (const name of USAGE_FIELDS) {
      if (amounts[name] === null) unknown.add(name);
      spent[name] += amounts[name] ?? 0;
    }
  }
  const tokenDetails = sumTokenDetails(unrecordedUsage, recordDetails);
  return { counts, instances: plan.listInstances(), steps, seconds, spent, unknown, tokenDetails, lostCount };
}
