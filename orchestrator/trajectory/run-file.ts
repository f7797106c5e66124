import { open } from "node:fs/promises";
import { basename } from "node:path";
import { z } from "zod";
import type { InputRow } from "../input/rows.ts";
import { parseInput } from "../input/schema.ts";
import { isGzipped } from "../input/text.ts";
import { pairEvents } from "./event-pairs.ts";
import { parseAtifRecord } from "./formats/atif.ts";
import { isMiniSweAgentTrajectory, parseMiniSweAgentRecord } from "./formats/mini-swe-agent.ts";
import { needsFullEvents, parseOpenHandsRecord } from "./formats/openhands.ts";
import type { RecordFilter } from "./instance-versions.ts";
import { type ByteRange, type FileLine, FULL_RANGE, parseLine, readLineBatches } from "./jsonl/lines.ts";
import { parseRecordHeader } from "./jsonl/record-header.ts";
import type { Manifest } from "./manifest.ts";
import { assertSupportedVersion, formatSampleId, recordSchema } from "./record.ts";
import {
  type RunFormat,
  type SavedRecord,
  type SavedRecordHeader,
  type SavedRun,
  toArray,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "./saved-run.ts";

const compiledSchema = z.compile(recordSchema);

function parseProctorRecord(value: unknown, location: string): SavedRecord {
  assertSupportedVersion(value, location);
  const record = z.validate(compiledSchema, value) ? value : parseInput(recordSchema, value, location);
  return Object.assign(record, {
    instance_id: toNonEmptyString(record.instance_id) ?? toFiniteNumber(record.instance_id),
    instruction: toNonEmptyString(record.instruction),
    metadata: toJsonObject(record.metadata),
    history: pairEvents(toArray(record.history), location),
  });
}

/** A trajectory of mini-swe-agent is converted to ATIF. */
function parseTrajectory(value: unknown, location: string, name: string): SavedRecord {
  return (isMiniSweAgentTrajectory(value) ? parseMiniSweAgentRecord : parseAtifRecord)(value, location, name);
}

const RECORD_PARSERS = { proctor: parseProctorRecord, openhands: parseOpenHandsRecord, atif: parseTrajectory };

/** An already parsed record. `name` is the fallback key if it has no id. */
export type ParsedDocument = InputRow<unknown> & { name?: string };
type DocumentLoader = () => AsyncIterable<ParsedDocument[]> | ParsedDocument[][];
type RecordSource = FileLine | ParsedDocument;
type RecordVisitor<T> = (header: SavedRecordHeader, source: RecordSource, sourceIndex: number) => T;

/** The position of a non-superseded record: its index among the sources and, in a JSONL file, its line's byte range. */
interface RecordPosition extends Omit<FileLine, "bytes" | "complete"> {
  sourceIndex: number;
  length: number;
  sample: number;
}

function getRecordPosition({ sample }: SavedRecordHeader, source: RecordSource, sourceIndex: number): RecordPosition {
  const [offset, length] = "bytes" in source ? [source.offset, source.bytes.length] : [0, 0];
  return { sample, sourceIndex, offset, length, location: source.location };
}

/** Returns a function that assigns the next free sample number to a record that repeats an earlier key and sample. */
function createSampleAssigner(): (header: SavedRecordHeader) => void {
  const samplesByKey = new Map<string, Set<number>>();
  return (header) => {
    const samples = samplesByKey.getOrInsert(header.key, new Set());
    while (samples.has(header.sample)) header.sample = Math.max(header.sample + 1, samples.size);
    samples.add(header.sample);
  };
}

export interface RunSource extends Pick<SavedRun, "path" | "file" | "part" | "format" | "manifest"> {
  /** Rejects the records that an edit of the dataset has outdated. */
  isCurrent?: RecordFilter;
}

/** A run whose records are the lines of its file or, if given, the result of `documents`. */
export class RunFile implements SavedRun {
  readonly path: string;
  readonly file: string;
  readonly part?: string;
  readonly format: RunFormat;
  readonly manifest?: Manifest;
  readonly supportsByteRanges: boolean;
  hasTruncatedLastLine = false;
  readonly #documents?: DocumentLoader;
  readonly #isCurrent?: RecordFilter;
  readonly #name: string;
  #positions?: RecordPosition[];

  constructor(run: RunSource, documents?: DocumentLoader) {
    this.path = run.path;
    this.file = run.file;
    this.part = run.part;
    this.format = run.format;
    this.manifest = run.manifest;
    this.supportsByteRanges = !documents && !isGzipped(run.file);
    this.#documents = documents;
    this.#isCurrent = run.isCurrent;
    this.#name = basename(run.file);
  }

  records(): AsyncIterable<SavedRecord> {
    return this.#streamRecords();
  }

  async collectHeaders<T>(mapHeader: (header: SavedRecordHeader) => T): Promise<T[]> {
    const latest = await this.#collectLatestRecords(
      (header, source, sourceIndex) => [mapHeader(header), getRecordPosition(header, source, sourceIndex)] as const,
    );
    this.#positions ??= latest.map(([, entry]) => entry);
    return latest.map(([mapped]) => mapped);
  }

  async scanHeaders(visit: RecordVisitor<void>, range = FULL_RANGE): Promise<{ torn: boolean }> {
    let torn = false;
    // The index is used only to name records without an id, so it need only be unique across ranges.
    let sourceIndex = range.start - 1;
    for await (const sources of this.#readSources(range)) {
      for (const source of sources) {
        const record = this.#parseSource(source, ++sourceIndex, true);
        if (record && this.#isCurrent?.(record) === false) continue;
        if (record) visit(Object.assign(record, { history: undefined }), source, sourceIndex);
        else if ("bytes" in source) torn = source.bytes.includes("{");
      }
    }
    this.hasTruncatedLastLine = torn;
    return { torn };
  }

  async readRecordAt(position: number): Promise<SavedRecord | undefined> {
    const entry = (await this.#getPositions())[position];
    if (!entry) return undefined;
    if (!this.supportsByteRanges) for await (const record of this.#streamRecords([entry])) return record;
    await using file = await open(this.file);
    const { buffer } = await file.read(Buffer.alloc(entry.length), 0, entry.length, entry.offset);
    const record = this.#parseSource({ ...entry, bytes: buffer, complete: true }, entry.sourceIndex, false);
    return record && Object.assign(record, { sample: entry.sample });
  }

  /** Returns the number of records that are not superseded. */
  async countRecords(): Promise<number> {
    return (await this.#getPositions()).length;
  }

  async #getPositions(): Promise<RecordPosition[]> {
    this.#positions ??= await this.#collectLatestRecords(getRecordPosition);
    return this.#positions;
  }

  async #collectLatestRecords<T>(mapHeader: RecordVisitor<T>): Promise<T[]> {
    const latest = new Map<string, T>();
    const assignSample = createSampleAssigner();
    await this.scanHeaders((header, source, sourceIndex) => {
      if (this.format !== "proctor") assignSample(header);
      latest.delete(formatSampleId(header));
      latest.set(formatSampleId(header), mapHeader(header, source, sourceIndex));
    });
    return [...latest.values()];
  }

  async *#streamRecords(selectedPositions?: RecordPosition[]): AsyncGenerator<SavedRecord> {
    const positionsBySourceIndex = new Map(
      (selectedPositions ?? (await this.#getPositions())).map((entry) => [entry.sourceIndex, entry]),
    );
    let sourceIndex = 0;
    for await (const sources of this.#readSources()) {
      for (const source of sources) {
        const entry = positionsBySourceIndex.get(sourceIndex++);
        const record = entry && this.#parseSource(source, entry.sourceIndex, false);
        if (record) yield Object.assign(record, { sample: entry.sample });
      }
    }
  }

  #readSources(range?: ByteRange): AsyncIterable<RecordSource[]> | RecordSource[][] {
    return this.#documents?.() ?? readLineBatches(this.file, range);
  }

  #parseSource(source: RecordSource, sourceIndex: number, headerOnly: boolean): SavedRecord | undefined {
    const parseRecord = RECORD_PARSERS[this.format];
    const name = `${this.#name}:${sourceIndex + 1}`;
    // Parsers mutate their input and a document is read more than once, so pass a copy.
    if ("value" in source) return parseRecord({ ...toJsonObject(source.value) }, source.location, source.name ?? name);
    const value = (headerOnly ? this.#parseHeader(source) : undefined) ?? parseLine(source);
    return value === undefined ? undefined : parseRecord(value, source.location, name);
  }

  #parseHeader({ bytes }: FileLine): unknown {
    if (this.format === "atif") return undefined;
    const row = parseRecordHeader(bytes, this.format === "openhands");
    return this.format === "openhands" && needsFullEvents(row) ? undefined : row;
  }
}
