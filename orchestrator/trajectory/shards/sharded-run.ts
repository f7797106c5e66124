import { dirname } from "node:path";
import { InputError } from "../../platform/errors.ts";
import type { Manifest } from "../manifest.ts";
import { listRecordFiles } from "../output-files.ts";
import { formatSampleId } from "../record.ts";
import { RunFile, type RunSource } from "../run-file.ts";
import type { SavedRecord, SavedRecordHeader, SavedRun } from "../saved-run.ts";

/** A sharded run, read one shard at a time. */
export class ShardedRun implements SavedRun {
  readonly path: string;
  readonly file: string;
  readonly manifest?: Manifest;
  readonly format = "proctor";
  readonly supportsByteRanges = false;
  readonly #shards: RunFile[];

  constructor({ path, file, manifest, isCurrent }: Omit<RunSource, "format">) {
    this.path = path;
    this.file = file;
    this.manifest = manifest;
    this.#shards = listRecordFiles(file).map(
      (shard) => new RunFile({ path: dirname(shard), file: shard, format: "proctor", isCurrent }),
    );
  }

  get hasTruncatedLastLine(): boolean {
    return this.#shards.some(({ hasTruncatedLastLine }) => hasTruncatedLastLine);
  }

  async *records(): AsyncIterable<SavedRecord> {
    for (const shard of this.#shards) yield* shard.records();
  }

  async collectHeaders<T>(mapHeader: (header: SavedRecordHeader) => T): Promise<T[]> {
    const owners = new Map<string, RunFile>();
    const results: T[][] = [];
    for (const shard of this.#shards) {
      const mapUniqueHeader = (header: SavedRecordHeader): T => {
        const owner = owners.getOrInsert(formatSampleId(header), shard);
        if (owner !== shard)
          throw new InputError(`${owner.path} and ${shard.path} both have a record of ${header.key}.`);
        return mapHeader(header);
      };
      results.push(await shard.collectHeaders(mapUniqueHeader));
    }
    return results.flat();
  }

  async scanHeaders(visit: (header: SavedRecordHeader) => void): Promise<{ torn: boolean }> {
    for (const shard of this.#shards) await shard.scanHeaders(visit);
    return { torn: this.hasTruncatedLastLine };
  }

  async readRecordAt(position: number): Promise<SavedRecord | undefined> {
    let precedingCount = 0;
    for (const shard of this.#shards) {
      const size = await shard.countRecords();
      if (position < precedingCount + size) return shard.readRecordAt(position - precedingCount);
      precedingCount += size;
    }
    return undefined;
  }
}
