/** Returns a case-insensitive pattern that matches any of `patterns`. */
export function combinePatterns(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"), "i");
}
