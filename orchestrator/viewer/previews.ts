const PREVIEW_CHARS = 160;
/** The number of leading characters of an instruction that a preview uses. */
export const INSTRUCTION_PREFIX_CHARS = 1200;
const SAMPLE_SIZE = 100;
const IMPORT_LINE_PATTERN = /^(import \S|from \S+ import |```)/;

function splitNonEmptyLines(prefix: string): string[] {
  return prefix.split("\n").flatMap((line) => line.trim() || []);
}

/** Returns a function that shortens an instruction to one line, omitting the lines that many of `prefixes` share. */
export function createPreviewFormatter(prefixes: string[]): (prefix: string) => string {
  const distinct = [...new Set(prefixes)];
  const sample = distinct.filter((_, index) => index % Math.ceil(distinct.length / SAMPLE_SIZE) === 0);
  const counts = new Map<string, number>();
  for (const line of sample.flatMap((prefix) => [...new Set(splitNonEmptyLines(prefix))]))
    counts.set(line, (counts.get(line) ?? 0) + 1);
  const boilerplateThreshold = Math.max(2, sample.length / 25);
  return (prefix) => {
    const lines = splitNonEmptyLines(prefix);
    const distinctiveLines = lines.filter(
      (line) => (counts.get(line) ?? 0) < boilerplateThreshold && !IMPORT_LINE_PATTERN.test(line),
    );
    return (distinctiveLines.length > 0 ? distinctiveLines : lines).join(" ").slice(0, PREVIEW_CHARS);
  };
}
