import { CUT_OFF } from "../../grading/cut-off.ts";
import { TOKEN_DETAIL_FIELDS } from "../../trajectory/journals.ts";
import type { ByteRange } from "../../trajectory/jsonl/lines.ts";
import {
  hasLostRequests,
  type SavedRecordHeader,
  type SavedRun,
  toJsonObject,
  toNonEmptyString,
} from "../../trajectory/saved-run.ts";

/** The record keys used for grouping, where present, if the run has no manifest. */
const DEFAULT_GROUPINGS = ["repo", "category", "type", "difficulty", "repairs", "failure_reason"];
const PAGE_ROWS = 4096;

export const USAGE_FIELDS = ["prompt_tokens", "completion_tokens", "cost"] as const;
const COLUMNS = ["outcome", "sample", "steps", "seconds", ...USAGE_FIELDS, ...TOKEN_DETAIL_FIELDS] as const;
type RecordColumn = (typeof COLUMNS)[number];

/** The fields that many records share. Each distinct value is stored once. */
export interface RecordOutcome extends Pick<SavedRecordHeader, "status" | "stop_reason" | "metrics"> {
  /** An error's message, a pending record's stage, or the reason why a scored record could not pass. */
  note: string | null;
  /** Present if the record failed because the token limit truncated its answer. */
  isCutOff?: true;
  /** The record's value for each of the run's groupings. */
  grouped: unknown[];
  /** The benchmark, split, agent and model, where the record names them. */
  names: (string | null)[];
  /** The usage fields that are at least partly unknown. */
  unknown: (typeof USAGE_FIELDS)[number][];
}

/**
 * Up to `PAGE_ROWS` records as numeric rows, so that half a million records need little memory and transfer between
 * threads.
 */
export interface RecordPage {
  /** The file offset at which the page's byte range starts. */
  start: number;
  keys: string[];
  /** The distinct outcomes, as JSON. */
  outcomes: string[];
  /** A row of `COLUMNS` for each key. NaN means unknown. */
  numbers: Float64Array<ArrayBuffer>;
  /** Whether a truncated last line follows. */
  torn: boolean;
}

export function getGroupings({ manifest }: SavedRun): string[] {
  return manifest?.groupings ?? DEFAULT_GROUPINGS;
}

/**
 * Returns the known part of each usage field, in the order of `COLUMNS`, and appends partly unknown fields to `unknown`.
 */
function sumKnownUsage({ usage }: SavedRecordHeader, unknown: RecordOutcome["unknown"]): number[] {
  const usages = Object.values(usage);
  if (hasLostRequests({ usage })) unknown.push(...USAGE_FIELDS);
  const detailTotals = TOKEN_DETAIL_FIELDS.map((name) => usages.reduce((sum, role) => sum + (role[name] ?? 0), 0));
  const totals = USAGE_FIELDS.map((name) => {
    let knownTotal = 0;
    for (const role of usages) {
      const abandoned = name === "cost" ? role.abandoned_cost : 0;
      if (role[name] === null || abandoned === null) unknown.push(name);
      knownTotal += (role[name] ?? 0) + (abandoned ?? 0);
    }
    return knownTotal;
  });
  return [...totals, ...detailTotals];
}

function extractOutcome(header: SavedRecordHeader, groupings: string[]): RecordOutcome {
  const { status, stop_reason, metadata } = header;
  const instance = toJsonObject(header.instance);
  const metrics: RecordOutcome["metrics"] = {};
  for (const name in header.metrics) if (name !== "accumulated_cost") metrics[name] = header.metrics[name] ?? null;
  return {
    status,
    stop_reason,
    metrics,
    note:
      status === "error" ? header.error : toNonEmptyString(status === "pending" ? header.stage : header.unable_to_pass),
    isCutOff: header.failure_reason === CUT_OFF || undefined,
    grouped: groupings.map((name) => header[name] ?? instance[name] ?? null),
    names: [metadata.dataset, metadata.data_split, metadata.agent_class, metadata.model_name].map(toNonEmptyString),
    unknown: [],
  };
}

/** Calls `onPage` with pages of every record in `range`, including superseded ones. */
export async function readPages(run: SavedRun, range: ByteRange, onPage: (page: RecordPage) => void): Promise<void> {
  const groupings = getGroupings(run);
  const rows = new Float64Array(PAGE_ROWS * COLUMNS.length);
  const outcomes = new Map<string, number>();
  const keys: string[] = [];
  const flushPage = (torn: boolean): void => {
    const numbers = rows.slice(0, keys.length * COLUMNS.length);
    onPage({ start: range.start, keys: keys.splice(0), outcomes: [...outcomes.keys()], numbers, torn });
    outcomes.clear();
  };
  const { torn } = await run.scanHeaders((header) => {
    const outcome = extractOutcome(header, groupings);
    const usage = sumKnownUsage(header, outcome.unknown);
    const text = JSON.stringify(outcome);
    const index = outcomes.get(text) ?? outcomes.set(text, outcomes.size).size - 1;
    const row = [index, header.sample, header.steps ?? Number.NaN, header.seconds ?? Number.NaN, ...usage];
    rows.set(row, keys.length * COLUMNS.length);
    if (keys.push(header.key) === PAGE_ROWS) flushPage(false);
  }, range);
  flushPage(torn);
}

/** One record. NaN means unknown, and a usage field contains only its known part. */
export type RecordTableRow = Record<Exclude<RecordColumn, "outcome">, number> & { key: string; outcome: RecordOutcome };

/** Collects a run's pages. Pages of one range arrive in order, but ranges may be interleaved. */
export class RecordTable {
  torn = false;
  readonly #pages: (Pick<RecordPage, "start" | "keys" | "numbers"> & { outcomes: RecordOutcome[] })[] = [];
  readonly #outcomes = new Map<string, RecordOutcome>();

  addPage({ start, keys, numbers, outcomes, torn }: RecordPage): void {
    const internOutcome = (text: string): RecordOutcome => {
      const outcome: RecordOutcome = this.#outcomes.get(text) ?? JSON.parse(text);
      this.#outcomes.set(text, outcome);
      return outcome;
    };
    this.#pages.push({ start, keys, numbers, outcomes: outcomes.map(internOutcome) });
    this.torn ||= torn;
  }

  /** Yields each instance's records, sorted by sample. With `latestOnly`, only the last record of each sample. */
  *iterateInstances(latestOnly: boolean): Generator<RecordTableRow[]> {
    const order = this.#sortPositionsByKey();
    let instanceRows: RecordTableRow[] = [];
    for (let index = 0; index < order.length; index++) {
      const entry = this.#getRow(order[index] ?? 0);
      instanceRows.push(entry);
      if (entry.key === this.#getKey(order[index + 1] ?? -1)) continue;
      if (instanceRows.length > 1) instanceRows.sort((a, b) => a.sample - b.sample);
      yield latestOnly
        ? instanceRows.filter(({ sample }, index) => sample !== instanceRows[index + 1]?.sample)
        : instanceRows;
      instanceRows = [];
    }
  }

  /** Returns positions (`page * PAGE_ROWS + row`) sorted by key. Equal keys stay in file order. */
  #sortPositionsByKey(): number[] {
    const positions: number[] = [];
    for (const [page, { keys }] of this.#pages.sort((a, b) => a.start - b.start).entries()) {
      for (let row = 0; row < keys.length; row++) positions.push(page * PAGE_ROWS + row);
    }
    return positions.sort((a, b) => {
      const keyA = this.#getKey(a) ?? "";
      const keyB = this.#getKey(b) ?? "";
      return keyA < keyB ? -1 : Number(keyA !== keyB);
    });
  }

  #getKey(position: number): string | undefined {
    return this.#pages[Math.floor(position / PAGE_ROWS)]?.keys[position % PAGE_ROWS];
  }

  #getRow(position: number): RecordTableRow {
    const page = this.#pages[Math.floor(position / PAGE_ROWS)];
    const getCell = (name: RecordColumn): number =>
      page?.numbers[(position % PAGE_ROWS) * COLUMNS.length + COLUMNS.indexOf(name)] ?? Number.NaN;
    const key = this.#getKey(position);
    const outcome = page?.outcomes[getCell("outcome")];
    if (key === undefined || !outcome) throw new RangeError(`There is no record at ${position}.`);
    return {
      key,
      outcome,
      sample: getCell("sample"),
      steps: getCell("steps"),
      seconds: getCell("seconds"),
      prompt_tokens: getCell("prompt_tokens"),
      completion_tokens: getCell("completion_tokens"),
      cost: getCell("cost"),
      cache_read_tokens: getCell("cache_read_tokens"),
      cache_write_tokens: getCell("cache_write_tokens"),
      reasoning_tokens: getCell("reasoning_tokens"),
    };
  }
}
