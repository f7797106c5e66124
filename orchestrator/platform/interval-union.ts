/** A union of intervals on the number line. */
export class IntervalUnion {
  /** Disjoint and in ascending order. */
  readonly #intervals: { start: number; end: number }[] = [];

  /** Adds an interval, and returns the length of its part that was not in the union. */
  addInterval(start: number, length: number): number {
    const end = start + length;
    const firstIndex = this.#intervals.findLastIndex((interval) => interval.end < start) + 1;
    const overlapping = this.#intervals.slice(firstIndex).filter((interval) => interval.start <= end);
    const merged = {
      start: Math.min(start, overlapping[0]?.start ?? start),
      end: Math.max(end, overlapping.at(-1)?.end ?? end),
    };
    this.#intervals.splice(firstIndex, overlapping.length, merged);
    return overlapping.reduce(
      (rest, other) => rest - (Math.min(end, other.end) - Math.max(start, other.start)),
      length,
    );
  }
}
