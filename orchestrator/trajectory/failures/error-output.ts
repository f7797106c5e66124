import { stripVTControlCharacters } from "node:util";
import type { Failure, FailureKind } from "./failure.ts";

/**
 * Only this many characters at the end of an output are searched. Both limits also bound the regular expressions' run
 * time.
 */
const MAX_TAIL_CHARS = 30_000;
const MAX_LINE_CHARS = 400;

/** The first pattern that matches a line determines its kind. */
const ERROR_PATTERNS: [FailureKind, RegExp][] = [
  ["no_space", /No space left on device|Disk quota exceeded|insufficient shared memory/i],
  ["out_of_memory", /out of memory|MemoryError|OOM when|(can't|cannot|unable to) allocate|bad_alloc|_ALLOC_FAILED/i],
  ["out_of_memory", /^Killed$|\d Killed\b|killed by signal: Killed/],
  ["no_gpu", /not compiled with CUDA|no NVIDIA driver|no CUDA GPUs|no CUDA-capable|invalid device ordinal/i],
  ["no_gpu", /driver (version is insufficient|on your system is too old)|no kernel image|is_available\(\) is False/],
  ["no_gpu", /'torch\._C' has no attribute '_cuda_|Device API (cuda|gpu) is not enabled|Cannot initialize CUDA/],
  ["no_network", /(Error|Failed) downloading|LocalEntryNotFoundError|If you were trying to load it from 'http/],
  ["no_network", /failure (in name resolution|resolving)|Name or service not known|(not|unable to) resolve host/i],
  ["no_network", /Network is unreachable|couldn't connect to 'http|HTTPSConnectionPool|CondaHTTPError|urlopen error/i],
  ["no_network", /CERTIFICATE_VERIFY_FAILED|HTTP Error (429|5\d\d)|\b(429 Client|5\d\d Server) Error|EAI_AGAIN/],
  ["broken_install", /cannot open shared object|undefined symbol|GLIBC(XX)?_[\d.]+' not found|binary incompatibility/],
  ["broken_install", /compiled using NumPy 1|numpy\.core\.multiarray failed|Could not find conda environment/],
  ["missing_module", /No module named|Cannot find module|No matching distribution found|Unable to locate package/],
  ["bad_import", /cannot import name|attempted relative import/],
  ["bad_flag", /error: (unrecognized arguments|argument |ambiguous option|the following arguments|one of the arg)/],
  ["bad_flag", /Unknown command line flag|Flags parsing error|IllegalFlagValue|Could not consume arg/],
  ["bad_flag", /(no such|unrecognized|invalid|unknown|missing) option\b/i],
  ["syntax", /\b(Syntax|Indentation|Tab)Error\b|(^|: )syntax error|unexpected EOF while looking|bad substitution/i],
  ["undefined_name", /\b(Name|UnboundLocal|Reference)Error\b|: unbound variable/],
  ["bad_call", /unexpected keyword argument|missing \d+ required|multiple values for|invalid combination of arg/],
  ["bad_call", /\(\) takes .*argument|invalid keyword argument|expected (at \w+ )?\d+ arguments?, got/],
  ["shape_mismatch", /shapes cannot be multiplied|must match the size|size mismatch|is invalid for input of size/],
  ["shape_mismatch", /expected input.* to have \d+ channels|Given normalized_shape|could not (be )?broadcast/],
  ["shape_mismatch", /Sizes of tensors must match|Dimension out of range|Expected \d+(D|-dimensional)|cannot reshape/],
  ["missing_attribute", /\bAttributeError\b/],
  ["missing_command", /: command not found|^\S+: not found$/],
  ["missing_file", /No such file or directory|FileNotFoundError|NotADirectoryError|can't cd to/],
  ["permission", /Permission denied|Read-only file system|Operation not permitted/],
  ["crash", /Segmentation fault|core dumped|Illegal instruction|Bus error/],
  ["failed_check", /\bAssertionError\b|^FAIL(ED)?\b|^assert /],
];

/** Prefixes that launchers, shells and pytest add to a message. */
const LINE_PREFIX_PATTERN = /^(\[rank\d+\]: |E {2,}|(FAILED|ERROR) \S+ - |\S+: (line )?\d+: |(\S*\/)?(ba)?sh: )/;
const EXCEPTION_PATTERN = /^(\w+\.)*([A-Z]\w*)?(Error|Exception|Exit|StopIteration)(: |$)/;
/** Warnings, logs and traceback frames, which never state why a program ended. */
const IGNORED_LINE_PATTERN =
  /^\W*(warn(ing)?|info|debug)\b|^[WI](:|\d{4}) |: [WI] \w+\/|Warning: |warnings\.warn|^Traceback |^File "|^(raise|except) /i;
/** Lines that only propagate a child process's failure, whose own message appears earlier. */
const CHILD_FAILURE_PATTERN =
  /^g?make(\[\d+\])?: \*\*\* \[|CalledProcessError|ChildFailedError|conda\.cli\.main_run|errors occurred/;
const GENERIC_ERROR_PATTERN = /\b(error|fatal|failed|cannot|could not|panic)\b/i;
const PYTHON_AS_SHELL_PATTERN = /^(import|from): (command )?not found|^import-im\S*: |^from: can't read /;

/** Collapses `text` to one line of at most `maxLength` characters. */
export function truncateToLine(text: string, maxLength = MAX_LINE_CHARS): string {
  const line = text
    .slice(0, maxLength * 2)
    .replace(/\s+/g, " ")
    .trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 1)}…` : line;
}

/** Removes what varies between occurrences of one error: directories, addresses, numbers, data and suggestions. */
export function normalizeErrorMessage(line: string): string {
  return truncateToLine(line)
    .replace(/^(\w+\.)+(?=\w+(Error|Exception)\b)|\.? Did you (mean|forget).*| \((\/[^()]*|[^()]*, line \d+)\)$/g, "")
    .replace(/^(ValueError: (invalid literal|could not convert)[^:]*): .*/, "$1")
    .replace(/(https?:\/\/[^\s/'"]+)[^\s'")]*/g, "$1")
    .replace(/(?<![\w/:.])\.{0,2}\/([\w.@+-]+\/)+(?=[\w.])/g, "…/")
    .replace(
      /\b0x[\da-f]+\b|\b[\da-f-]{12,}\b|(?<![\w.]|(?:Errno|HTTP Error|code|status|signal) )-?\d+([.x]\d+)*(e-?\d+)?(?![\d_])/gi,
      "N",
    )
    .replace(/\bN(, ?N)+\b/g, "N, …");
}

/** Creates a failure whose `message` defaults to the normalized `evidence`. */
export function createFailure(kind: FailureKind, evidence: string, message = normalizeErrorMessage(evidence)): Failure {
  return { kind, message, evidence: truncateToLine(evidence) };
}

function detectErrorKind(line: string): FailureKind | undefined {
  return (
    ERROR_PATTERNS.find(([, pattern]) => pattern.test(line))?.[0] ??
    (EXCEPTION_PATTERN.test(line) ? "exception" : undefined)
  );
}

/** Returns the error that terminated a program, from its `output`, or `undefined` if no line matches. */
export function findErrorInOutput(output: string): Failure | undefined {
  const allLines = stripVTControlCharacters(output.slice(-MAX_TAIL_CHARS))
    .split(/[\r\n]+/)
    .map((line) => line.trim().slice(0, MAX_LINE_CHARS).replace(LINE_PREFIX_PATTERN, ""));
  const pythonAsShellLine = allLines.find((line) => PYTHON_AS_SHELL_PATTERN.test(line));
  if (pythonAsShellLine) return createFailure("wrong_language", pythonAsShellLine);
  const lines = allLines.filter((line) => line && !IGNORED_LINE_PATTERN.test(line));
  const directLines = lines.filter((line) => !CHILD_FAILURE_PATTERN.test(line));
  const line =
    directLines.findLast(detectErrorKind) ??
    directLines.findLast((candidate) => GENERIC_ERROR_PATTERN.test(candidate)) ??
    lines.findLast((candidate) => CHILD_FAILURE_PATTERN.test(candidate));
  if (line === undefined) return undefined;
  const kind = detectErrorKind(line) ?? "other";
  // A failed download causes a missing module, file or command later, and installers report it only as a warning.
  const downloadErrorLine =
    /^missing_(module|file|command)$/.test(kind) &&
    allLines.findLast((candidate) => detectErrorKind(candidate) === "no_network");
  return downloadErrorLine
    ? createFailure("no_network", downloadErrorLine, `after a failed download: ${normalizeErrorMessage(line)}`)
    : createFailure(kind, line);
}
