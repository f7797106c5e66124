// The datasets' expected test ids were produced by the official parsers, so these reproduce their quirks.

/** The last status of each test id, in the order of first appearance. */
export type TestStatuses = Map<string, string>;
type LogParser = (log: string) => TestStatuses;
type LineParser = (line: string) => [id: string, status: string] | undefined;

const LEADING_STATUS = /^(PASSED|FAILED|SKIPPED|ERROR|XFAIL)/;
const TRAILING_STATUS = /(PASSED|FAILED|SKIPPED|ERROR|XFAIL)$/;
const SYMPY_STATUSES: Record<string, string> = { ok: "PASSED", F: "FAILED", E: "ERROR" };
const DJANGO_VERSION_TEST = "--version is equivalent to version";
const DJANGO_MIGRATION_PREFIX = "Applying sites.0002_alter_domain_unique...";
/** Output that Django prints between a test's id and its `ok`. */
const DJANGO_INTERRUPTIONS = [
  /^(.*?)\s\.\.\.\sTesting against Django installed in [\s\S]*? silenced\)\.\nok$/gm,
  /^(.*?)\s\.\.\.\sInternal Server Error: \/.*\/\nok$/gm,
  /^(.*?)\s\.\.\.\sSystem check identified no issues \(0 silenced\)\nok$/gm,
];

/** Splits as Python's `str.split()` does, whose white space includes U+001C to U+001F and U+0085. */
function splitWords(text: string): string[] {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: Python counts these as white space.
  return text.match(/(?:[^\s\x1c-\x1f\x85]|\ufeff)+/g) ?? [];
}

function createLineParser(parseLine: LineParser): LogParser {
  return (log) =>
    new Map(
      log
        .split("\n")
        .values()
        .map(parseLine)
        .filter((result) => result !== undefined),
    );
}

/** `SKIPPED [3] path: reason` counts tests, and names none. */
function isSkipCount(status: string, id: string): boolean {
  return status === "SKIPPED" && /^\[\d+\]$/.test(id);
}

/** The id is one word, so a parameter with a space is cut. */
function parsePytestLine(line: string): ReturnType<LineParser> {
  if (!LEADING_STATUS.test(line)) return undefined;
  const [status, id] = splitWords(line.startsWith("FAILED") ? line.replaceAll(" - ", " ") : line);
  return status && id && !isSkipCount(status, id) ? [id, status] : undefined;
}

/** Also cuts a parameter that is an absolute path to its last component. */
function parsePytestOptionsLine(line: string): ReturnType<LineParser> {
  const result = parsePytestLine(line);
  const [, name, parameter] = /^([^[]*)\[(.*)\]/.exec(result?.[0] ?? "") ?? [];
  if (!result || parameter === undefined) return result;
  const isPath = /^\/(?!\/)[^*]*$/.test(parameter);
  return [`${name}[${isPath ? parameter.slice(parameter.lastIndexOf("/")) : parameter}]`, result[1]];
}

function parseMatplotlibLine(line: string): ReturnType<LineParser> {
  return parsePytestLine(line.replaceAll("MouseButton.LEFT", "1").replaceAll("MouseButton.RIGHT", "3"));
}

/** The id is every word after a leading status, or before a trailing one. */
function parsePytestV2Line(coloredLine: string): ReturnType<LineParser> {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: The official parser drops these.
  const line = coloredLine.replace(/\[\d+m/g, "").replace(/[\x01-\x1f]/g, "");
  if (LEADING_STATUS.test(line)) {
    const [status = "", ...words] = splitWords(line.startsWith("FAILED") ? (line.split(" - ", 1)[0] ?? "") : line);
    return words[0] && !isSkipCount(status, words[0]) ? [words.join(" "), status] : undefined;
  }
  const words = TRAILING_STATUS.test(line) ? splitWords(line) : [];
  const status = words.pop();
  return status && words.length > 0 ? [words.join(" "), status] : undefined;
}

function parseSeabornLine(line: string): ReturnType<LineParser> {
  const [first, second] = splitWords(line);
  if (!first || !second) return undefined;
  if (line.startsWith("FAILED")) return [second, "FAILED"];
  if (line.includes(" PASSED ")) return second === "PASSED" ? [first, "PASSED"] : undefined;
  return line.startsWith("PASSED") ? [second, "PASSED"] : undefined;
}

/** Meant for `____ file.py:name ____`, but any text with `.py:` between a line's outermost spaces counts. */
function parseSympyHeading(line: string): ReturnType<LineParser> {
  const id = line.slice(line.indexOf(" ") + 1, Math.max(0, line.lastIndexOf(" ")));
  return id.includes(".py:") ? [id, "FAILED"] : undefined;
}

function parseSympyLine(rawLine: string): ReturnType<LineParser> {
  const line = rawLine.trim();
  const status = line.startsWith("test_") && SYMPY_STATUSES[/ (ok|F|E)$/.exec(line)?.[1] ?? ""];
  return status ? [splitWords(line)[0] ?? "", status] : undefined;
}

function parseSympyLog(log: string): TestStatuses {
  return new Map([...createLineParser(parseSympyHeading)(log), ...createLineParser(parseSympyLine)(log)]);
}

/** An id may be a docstring, and a line that starts with `ok` passes the last id. */
function parseDjangoLog(log: string): TestStatuses {
  const statuses: TestStatuses = new Map();
  let lastId: string | undefined;
  for (const rawLine of log.split("\n")) {
    const line = rawLine.trim();
    const setStatusBefore = (separator: string, status: string): void =>
      void statuses.set(line.slice(0, line.indexOf(separator)), status);
    if (line.includes(DJANGO_VERSION_TEST)) statuses.set(DJANGO_VERSION_TEST, "PASSED");
    if (line.includes(" ... ")) lastId = line.slice(0, line.indexOf(" ... "));
    const passIndex = line.search(/ \.\.\. (ok| ?OK)$/);
    const idIndex = line.startsWith(`${DJANGO_MIGRATION_PREFIX}test_no_migrations`)
      ? DJANGO_MIGRATION_PREFIX.length
      : 0;
    if (passIndex >= 0) statuses.set(line.slice(idIndex, passIndex), "PASSED");
    if (line.includes(" ... skipped")) setStatusBefore(" ... skipped", "SKIPPED");
    for (const [word, status] of [
      ["FAIL", "FAILED"],
      ["ERROR", "ERROR"],
    ] as const) {
      if (line.endsWith(` ... ${word}`)) setStatusBefore(` ... ${word}`, status);
      const id = line.startsWith(`${word}:`) && splitWords(line)[1];
      if (id) statuses.set(id, status);
    }
    if (line.startsWith("ok") && lastId !== undefined) statuses.set(lastId, "PASSED");
  }
  for (const pattern of DJANGO_INTERRUPTIONS)
    for (const [, id = ""] of log.matchAll(pattern)) statuses.set(id, "PASSED");
  return statuses;
}

const PARSERS: [names: string, parser: LogParser][] = [
  ["pytest flask xarray marshmallow astroid pvlib pyvista sqlfluff", createLineParser(parsePytestLine)],
  ["pytest_options requests pylint pydicom", createLineParser(parsePytestOptionsLine)],
  ["matplotlib", createLineParser(parseMatplotlibLine)],
  ["pytest_v2 astropy scikit sphinx", createLineParser(parsePytestV2Line)],
  ["seaborn", createLineParser(parseSeabornLine)],
  ["sympy", parseSympyLog],
  ["django", parseDjangoLog],
];

/** By the value of a row's `log_parser`. */
export const LOG_PARSERS: ReadonlyMap<string, LogParser> = new Map(
  PARSERS.flatMap(([names, parser]) => names.split(" ").map((name) => [`parse_log_${name}`, parser] as const)),
);
