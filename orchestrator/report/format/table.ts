export const TABLE_FORMATS = ["terminal", "markdown", "csv", "latex"] as const;
export type TableFormat = (typeof TABLE_FORMATS)[number];

/** A string is always escaped as text. A number stays numeric in a spreadsheet, and `null` is an empty cell. */
export type TableCell = string | number | null | undefined;

/** Replaces control and bidirectional characters, so that untrusted text cannot inject terminal escape sequences. */
export function replaceControlCharacters(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "\uFFFD");
}

function toSingleLine(cell: TableCell): string {
  return replaceControlCharacters(String(cell ?? "").replace(/\r\n|[\n\t]/g, " "));
}

const LATEX_ESCAPES: Record<string, string> = {
  "\\": "\\textbackslash{}",
  "~": "\\textasciitilde{}",
  "^": "\\textasciicircum{}",
  "<": "\\textless{}",
  ">": "\\textgreater{}",
  "|": "\\textbar{}",
  // After a row terminator, LaTeX would parse these as its options.
  "[": "{[}",
  "]": "{]}",
  "*": "{*}",
  "×": "$\\times$",
  "±": "$\\pm$",
  "→": "$\\rightarrow$",
  "\uFFFD": "?",
};

function escapeCsvCell(cell: TableCell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  // Spreadsheets evaluate a cell that starts like a formula, even if it is quoted. A plain number is safe.
  const isFormula = /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(cell) && !/^[+-]?\d+(\.\d+)?%?$/.test(cell);
  const text = (isFormula ? `'${cell}` : cell).replace(/(?![\r\n\t])\p{Cc}/gu, "\uFFFD");
  return /[",;\r\n\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const ESCAPES: Record<TableFormat, (cell: TableCell) => string> = {
  terminal: toSingleLine,
  // An underscore between letters starts no emphasis.
  markdown: (cell) => toSingleLine(cell).replace(/[\\`*[\]<>|&~$]|(?<![\p{L}\d])_|_(?![\p{L}\d])/gu, "\\$&"),
  csv: escapeCsvCell,
  latex: (cell) =>
    toSingleLine(cell).replace(
      /[\\~^<>|[\]*×±→\uFFFD&%$#_{}]/g,
      (character) => LATEX_ESCAPES[character] ?? `\\${character}`,
    ),
};

/** Escapes one cell, or a line of text beside a table, for `format`. */
export function escapeText(cell: TableCell, format: TableFormat): string {
  return ESCAPES[format](cell);
}

/** Formats one CSV row without a line terminator, for files too large for `formatTable`. */
export function formatCsvRow(cells: TableCell[]): string {
  return cells.map(escapeCsvCell).join(",");
}

/** Removes the columns that are empty below their header. */
export function removeEmptyColumns<T extends TableCell>(rows: T[][]): T[][] {
  const isFilledCell = (_: T, column: number): boolean => rows.slice(1).some((row) => (row[column] ?? "") !== "");
  return rows.map((row) => row.filter(isFilledCell));
}

/** Chinese, Japanese and Korean characters and emoji take two columns, and combining marks none. */
function getDisplayWidth(text: string): number {
  const wideCharacterPattern = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}]/gu;
  return [...text.replace(/\p{Mn}/gu, "").replace(wideCharacterPattern, "  ")].length;
}

/**
 * Formats `rows` as a table, without a final newline. Markdown and LaTeX (`booktabs`) use the first row as the header.
 */
export function formatTable(rows: TableCell[][], format: TableFormat = "terminal"): string {
  if (rows.length === 0) return "";
  const columnCount = rows.reduce((maxLength, row) => Math.max(maxLength, row.length), 0);
  const cells = rows.map((row) => Array.from({ length: columnCount }, (_, column) => escapeText(row[column], format)));
  if (format === "csv") return cells.map((row) => row.join(",")).join("\n");
  const widths = Array.from({ length: columnCount }, (_, column) =>
    cells.reduce((widest, row) => Math.max(widest, getDisplayWidth(row[column] ?? "")), format === "markdown" ? 3 : 0),
  );
  const padded = cells.map((row) =>
    row.map((cell, column) => cell + " ".repeat((widths[column] ?? 0) - getDisplayWidth(cell))),
  );
  if (format === "terminal") return padded.map((row) => `  ${row.join("   ")}`.trimEnd()).join("\n");
  if (format === "markdown") {
    const separatorRow = widths.map((width) => "-".repeat(width));
    return padded
      .toSpliced(1, 0, separatorRow)
      .map((row) => `| ${row.join(" | ")} |`)
      .join("\n");
  }
  const [header, ...body] = padded.map((row) => `${row.join(" & ")} \\\\`);
  const start = `\\begin{tabular}{${"l".repeat(columnCount)}}`;
  return [start, "\\toprule", header, "\\midrule", ...body, "\\bottomrule", "\\end{tabular}"].join("\n");
}
