import { createSeededRandom } from "../../platform/random.ts";

export const RESAMPLE_COUNT = 10_000;
const BLOCK_SIZE = 8;
const PATTERN_COUNT = 2 ** BLOCK_SIZE;

/**
 * Returns each run's mean score in every bootstrap resample. All runs get the same draws of instances, so the difference
 * of two runs' means is the resampled mean of their differences, and no pair needs its own resampling.
 */
export function computeBootstrapMeans(scoresByRun: number[][]): Float64Array[] {
  const random = createSeededRandom();
  const runs = scoresByRun.map((scores) => ({
    scores: Float64Array.from(scores),
    means: new Float64Array(RESAMPLE_COUNT),
  }));
  const draws = new Int32Array(scoresByRun[0]?.length ?? 0);
  for (let round = 0; round < RESAMPLE_COUNT; round++) {
    for (let index = 0; index < draws.length; index++) draws[index] = random() * draws.length;
    for (const { scores, means } of runs) means[round] = sumDraws(scores, draws) / draws.length;
  }
  return runs.map(({ means }) => means);
}

function sumDraws(scores: Float64Array, draws: Int32Array): number {
  let total = 0;
  for (let index = 0; index < draws.length; index++) total += scores[draws[index] as number] as number;
  return total;
}

/** Returns the element that sorting would put at `rank`, by quickselect. It reorders `values`. */
export function selectOrderStatistic(values: Float64Array, rank: number): number {
  for (let low = 0, high = values.length - 1; low < high;) {
    const pivot = values[rank] as number;
    let left = low;
    let right = high;
    while (left <= right) {
      while ((values[left] as number) < pivot) left++;
      while ((values[right] as number) > pivot) right--;
      if (left > right) break;
      const value = values[left] as number;
      values[left++] = values[right] as number;
      values[right--] = value;
    }
    if (right < rank) low = left;
    if (rank < left) high = right;
  }
  return values[rank] as number;
}

/** Returns the sum of each block of `BLOCK_SIZE` values under each sign pattern. A set bit negates its value. */
function tabulateBlockSums(values: number[]): Float64Array {
  const sums = new Float64Array(Math.ceil(values.length / BLOCK_SIZE) * PATTERN_COUNT);
  for (let index = 0; index < values.length; index++) {
    const start = Math.floor(index / BLOCK_SIZE) * PATTERN_COUNT;
    const bit = 1 << (index % BLOCK_SIZE);
    for (let pattern = start; pattern < start + bit; pattern++) {
      sums[pattern + bit] = (sums[pattern] as number) - (values[index] as number);
      (sums[pattern] as number) += values[index] as number;
    }
  }
  // The last block may be short, and the bits beyond it are ignored.
  const usedPatternCount = 1 << (values.length % BLOCK_SIZE || BLOCK_SIZE);
  const lastBlock = sums.subarray(-PATTERN_COUNT);
  lastBlock.set(lastBlock.map((_, pattern) => lastBlock[pattern % usedPatternCount] as number));
  return sums;
}

/** One seeded stream of random signs, which every pair of a comparison reads from its start. */
export class SignStream {
  readonly #maxValueCount: number;
  /** Element i has the signs i to i + 7 of the stream as its bits. */
  #patterns?: Uint8Array;

  constructor(maxValueCount: number) {
    this.#maxValueCount = maxValueCount;
  }

  /** Returns the sum of `values` under random signs, for each of `RESAMPLE_COUNT` rounds. */
  computeSignedSums(values: number[]): Float64Array {
    this.#patterns ??= this.#generatePatterns();
    const patterns = this.#patterns;
    const blockSums = tabulateBlockSums(values);
    const totals = new Float64Array(RESAMPLE_COUNT);
    for (let round = 0; round < RESAMPLE_COUNT; round++) {
      let total = 0;
      let offset = round * values.length;
      for (let start = 0; start < blockSums.length; start += PATTERN_COUNT, offset += BLOCK_SIZE)
        total += blockSums[start + (patterns[offset] as number)] as number;
      totals[round] = total;
    }
    return totals;
  }

  #generatePatterns(): Uint8Array {
    const random = createSeededRandom();
    const patterns = new Uint8Array(RESAMPLE_COUNT * this.#maxValueCount);
    for (let index = 1 - BLOCK_SIZE, pattern = 0; index < patterns.length; index++) {
      pattern = (pattern >> 1) | ((random() * 2) << (BLOCK_SIZE - 1));
      if (index >= 0) patterns[index] = pattern;
    }
    return patterns;
  }
}
