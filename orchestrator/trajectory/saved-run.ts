import { isJsonObject } from "../input/schema.ts";
import type { ByteRange } from "./jsonl/lines.ts";
import type { Manifest } from "./manifest.ts";
import type { RoleUsage } from "./record.ts";

export type JsonObject = Record<string, unknown>;

/** The fields common to events of every tool and version. Other keys are preserved. */
interface SavedEvent extends JsonObject {
  id?: number;
  timestamp?: string;
  /** `user`, `agent`, `environment` or, from ATIF, `system`. */
  source?: string;
  message?: string;
  /** `function_name` and `tool_call_id`, plus tool-specific keys. */
  tool_call_metadata?: JsonObject;
}

/** An action of any kind. An observation without a cause is paired with a `null` action that has no `source`. */
export interface SavedAction extends SavedEvent {
  action: string;
  args: JsonObject;
}

/** An observation of any kind. An action without a result is paired with a `null` observation. */
export interface SavedObservation extends SavedEvent {
  observation: string;
  content: string;
  extras: JsonObject;
  cause?: number;
}

export type SavedPair = [SavedAction, SavedObservation];

/**
 * A record of any tool, normalized to Proctor's format, without its history. `null` means unknown. Other keys are
 * preserved.
 */
export interface SavedRecordHeader extends JsonObject {
  /** Unique within the run, together with `sample`. */
  key: string;
  sample: number;
  instance_id: string | number | null;
  instruction: string | null;
  /** `unscored` marks another tool's record that contains no verdict. */
  status: "scored" | "pending" | "error" | "unscored";
  stop_reason: string | null;
  error: string | null;
  /** Another tool's verdict is normalized to the key `success`. */
  metrics: Record<string, number | null>;
  /** By model role. */
  usage: Record<string, Omit<RoleUsage, "calls"> & { calls: number | null }>;
  steps: number | null;
  seconds: number | null;
  /** `agent_class` and `model_name` are set if known. */
  metadata: JsonObject;
}

export interface SavedRecord extends SavedRecordHeader {
  history: SavedPair[];
}

export type RunFormat = "proctor" | "openhands" | "atif";

/** A read-only run saved by Proctor or another tool. Corrupt data throws `InputError`. */
export interface SavedRun {
  /** `path` is as the user gave it. `file` is the records file, the shard list, or the directory of ATIF files. */
  path: string;
  file: string;
  /** Set if `file` holds several runs, as a Harbor job of several agents does. `path` then ends with `#` and this name. */
  part?: string;
  format: RunFormat;
  manifest?: Manifest;
  /** Whether the file is uncompressed JSONL, so that byte ranges can be read independently. */
  supportsByteRanges: boolean;
  /** Whether the last `scanHeaders` or `collectHeaders` skipped a truncated last line. */
  hasTruncatedLastLine: boolean;
  /**
   * Streams the current records in file order. In Proctor's format, the last record for each key and sample supersedes
   * earlier ones. In other formats all records are kept, and a repeated key becomes a further sample.
   */
  records(): AsyncIterable<SavedRecord>;
  /**
   * Returns `mapHeader` of each current record. It skips histories, so it is much faster than `records()`. `mapHeader`
   * is also called for superseded records. An instruction stored only in the history may be `null`.
   */
  collectHeaders<T>(mapHeader: (header: SavedRecordHeader) => T): Promise<T[]>;
  /**
   * Calls `visit` for every header as saved, including superseded ones but not those of an edited or removed instance,
   * and reports whether a truncated last line was
   * skipped. `range` requires `supportsByteRanges`.
   */
  scanHeaders(visit: (header: SavedRecordHeader) => void, range?: ByteRange): Promise<{ torn: boolean }>;
  /**
   * Returns the record at a zero-based `position` in `records()`. After the first call, only that line of an
   * uncompressed file is read.
   */
  readRecordAt(position: number): Promise<SavedRecord | undefined>;
}

export function toJsonObject(value: unknown): JsonObject {
  return isJsonObject(value) ? value : {};
}

export function toArray(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function toNonEmptyString(value: unknown): string | null {
  return typeof value === "string" && value !== "" ? value : null;
}

export function toFiniteNumber(value: unknown): number | null {
  return typeof value === "number" && Number.isFinite(value) ? value : null;
}

/** Returns a string unchanged, `null` and `undefined` as the empty string, and any other value as JSON. */
export function toDisplayText(value: unknown): string {
  return typeof value === "string" ? value : value === undefined || value === null ? "" : JSON.stringify(value);
}

/** Returns the sum of `values`, or `null` if there are none or any is not a finite number. */
export function sumNumbers(values: unknown[]): number | null {
  const numbers = values.map(toFiniteNumber).filter((value) => value !== null);
  return numbers.length > 0 && numbers.length === values.length ? numbers.reduce((a, b) => a + b) : null;
}

/**
 * Sums one usage field over a record's roles, excluding abandoned replies. Returns `null` if any role's value is
 * unknown.
 */
export function sumRecordUsage(
  { usage }: SavedRecordHeader,
  name: "prompt_tokens" | "completion_tokens" | "cost",
): number | null {
  return sumNumbers([0, ...Object.values(usage).map((role) => role[name])]);
}

/** Whether the record's tokens and cost are only lower bounds. */
export function hasLostRequests({ usage }: Pick<SavedRecordHeader, "usage">): boolean {
  return Object.values(usage).some(({ lost_requests }) => lost_requests);
}

export function getObservationExitCode({ extras }: SavedObservation): number | null {
  return toFiniteNumber(extras.exit_code ?? toJsonObject(extras.metadata).exit_code);
}

/** Returns the seconds from the first timestamp to the last. A timestamp without a time zone is read as UTC. */
export function computeElapsedSeconds(timestamps: unknown[]): number | null {
  const texts = timestamps.filter((timestamp) => typeof timestamp === "string");
  const [first = Number.NaN, last = Number.NaN] = [texts[0], texts[1] && texts.at(-1)].map((text) =>
    text ? Date.parse(/(Z|[+-]\d\d:?\d\d)$/i.test(text) ? text : `${text}Z`) : Number.NaN,
  );
  return last >= first ? (last - first) / 1000 : null;
}

/**
 * Returns the script or verifier output that evaluated a record. Later OpenHands versions store it under `test_result`.
 */
export function extractEvaluation(record: SavedRecordHeader): {
  script?: string;
  exitCode: number | null;
  output: string;
} {
  const testResult = toJsonObject(record.test_result);
  const script = record.eval_script ?? testResult.eval_script_content;
  return {
    script: typeof script === "string" ? script : undefined,
    exitCode: toFiniteNumber(record.eval_exit_code ?? testResult.eval_exit_code),
    output: toDisplayText(record.eval_output ?? testResult.eval_output ?? testResult.test_output),
  };
}
