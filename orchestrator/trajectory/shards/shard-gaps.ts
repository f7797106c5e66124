import type { Manifest } from "../manifest.ts";

/** Formats sorted `indexes` in the syntax of Slurm's `--array`, such as `1,4-7`. */
function formatIndexRanges(indexes: number[]): string {
  const present = new Set(indexes);
  const rangeEnds = indexes.filter((index) => !present.has(index + 1));
  return indexes
    .filter((index) => !present.has(index - 1))
    .map((first, rangeIndex) => (first === rangeEnds[rangeIndex] ? first : `${first}-${rangeEnds[rangeIndex]}`))
    .join(",");
}

/** Describes the absent or unfinished shards, or returns `undefined` if the run is unsharded or complete. */
export function formatShardGaps({ shard, shards }: Pick<Manifest, "shard" | "shards"> = {}): string | undefined {
  if (shard) return `only shard ${shard.index} of ${shard.count}`;
  const { count, missing = [], unfinished = [] } = shards ?? {};
  const gaps = Object.entries({ missing, unfinished }).filter(([, indexes]) => indexes.length > 0);
  if (gaps.length === 0) return undefined;
  return `${count} shards; ${gaps.map(([state, indexes]) => `${state}: ${formatIndexRanges(indexes)}`).join("; ")}`;
}

/** Returns `formatShardGaps` as a sentence that names the run. */
export function describeShardGaps({ path, manifest }: { path: string; manifest?: Manifest }): string | undefined {
  const gaps = formatShardGaps(manifest);
  return gaps && `${path} is incomplete (${gaps}).`;
}
