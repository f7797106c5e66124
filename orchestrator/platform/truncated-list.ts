/** How many items a message or a table lists before it gives the count of the rest. */
const MAX_LISTED_ITEMS = 20;

/** The first items, followed by `formatOmitted(omittedCount)` if there are too many to list. */
export function truncateList<T>(
  items: T[],
  formatOmitted: (omittedCount: number) => T,
  maxCount = MAX_LISTED_ITEMS,
): T[] {
  if (items.length <= maxCount) return items;
  return [...items.slice(0, maxCount), formatOmitted(items.length - maxCount)];
}

/** Such as `a, b, and 3 more`. */
export function formatTruncatedList(items: string[]): string {
  return truncateList(items, (omittedCount) => `and ${omittedCount} more`).join(", ");
}
