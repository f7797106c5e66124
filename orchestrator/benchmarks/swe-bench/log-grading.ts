import type { SweBenchRow } from "./dataset.ts";
import { LOG_PARSERS, type TestStatuses } from "./log-parsers.ts";

export const START_MARKER = ">>>>> Start Test Output";
export const END_MARKER = ">>>>> End Test Output";
export const EXIT_CODE_MARKER = ">>>>> Test Exit Code";
const FAILURE_MARKER_PATTERN = />>>>> (Patch Apply Failed|Reset Failed|Tests Errored|Tests Timed Out)/;
const EXIT_CODE_PATTERN = new RegExp(`${EXIT_CODE_MARKER}:\\s*(-?\\d+)`);
/** The summaries of runners that list only their failures, with a count above 0. */
const RUNNER_SUMMARY_PATTERN =
  /Executed [1-9]\d* of \d|TOTAL: [1-9]\d* (SUCCESS|FAILED)|[1-9]\d* passing|Tests:\s+[1-9]|Test Suites:\s+(\d+ \w+, )*[1-9]\d* total|^# tests [1-9]|[1-9]\d* specs?, \d+ failure|': ok$/m;

/** The harness's advisory labels for a log. They change no verdict. */
const LOG_LABELS: [reason: string, isInfrastructure: boolean, pattern: RegExp][] = [
  ["browser_launch_failed", true, /Failed to (launch|connect to the bus)/],
  ["display_unavailable", true, /cannot open display|Missing X server|unable to open X display/],
  ["out_of_memory", true, /Cannot allocate memory|OutOfMemoryError|^Killed$/m],
  ["container_unavailable", true, /Error response from daemon|Cannot connect to the Docker daemon/],
  ["network_unreachable", true, /Could not resolve host|Temporary failure in name resolution/],
  ["missing_module", false, /Cannot find module|MODULE_NOT_FOUND|ModuleNotFoundError/],
  ["no_tests_collected", false, /no tests ran|collected 0 items/],
  ["tests_timed_out", false, /Timeout error: \d+ seconds exceeded/],
];

type GradedRow = Pick<SweBenchRow, "log_parser" | "eval_type" | "FAIL_TO_PASS" | "PASS_TO_PASS">;

export interface TestOutcomes {
  success: string[];
  failure: string[];
}

/** One instance's entry in the harness's `report.json`. */
export interface HarnessReport {
  patch_is_None: boolean;
  patch_exists: boolean;
  /** Despite its name: whether the log was accepted. */
  patch_successfully_applied: boolean;
  resolved: boolean;
  infra_failure: boolean;
  infra_failure_reason?: string;
  tests_status?: Record<"FAIL_TO_PASS" | "PASS_TO_PASS" | "FAIL_TO_FAIL" | "PASS_TO_FAIL", TestOutcomes>;
}

export function findLogLabel(log: string): { reason: string; isInfrastructure: boolean } | undefined {
  const label = LOG_LABELS.find(([, , pattern]) => pattern.test(log));
  return label && { reason: label[0], isInfrastructure: label[1] };
}

/** Returns `undefined` for a log that the harness rejects. */
export function readTestStatuses(rawLog: string, parserName: string): TestStatuses | undefined {
  const parseLog = LOG_PARSERS.get(parserName);
  if (!parseLog) throw new Error(`There is no log parser ${parserName}.`);
  const log = rawLog.replace(/\r\n?/g, "\n");
  if (FAILURE_MARKER_PATTERN.test(log) || !log.includes(START_MARKER) || !log.includes(END_MARKER)) return undefined;
  const markedStatuses = parseLog(log.split(START_MARKER, 2)[1]?.split(END_MARKER, 1)[0] ?? "");
  const statuses = markedStatuses.size > 0 ? markedStatuses : parseLog(log);
  if (statuses.size === 0) return RUNNER_SUMMARY_PATTERN.test(log) ? statuses : undefined;
  const hasFailedCommand = Number(EXIT_CODE_PATTERN.exec(log)?.[1] ?? 0) !== 0;
  const hasFailedTest = statuses.values().some((status) => status === "FAILED" || status === "ERROR");
  return hasFailedCommand && !hasFailedTest ? undefined : statuses;
}

function isPassing(status: string): boolean {
  return status === "PASSED" || status === "XFAIL";
}

/** Some expected ids are cut inside their parameter. Such an id takes the status of the results that it starts. */
export function findTestStatus(id: string, statuses: TestStatuses): string | undefined {
  if (statuses.has(id) || !id.includes("[") || id.split("[").length <= id.split("]").length) return statuses.get(id);
  const matches: string[] = [];
  for (const [resultId, status] of statuses) if (resultId.startsWith(id)) matches.push(status);
  return new Set(matches.map(isPassing)).size === 1 ? matches[0] : undefined;
}

/** A word that only starts with a status, such as `ERROR:`, puts its test in neither list. */
function sortTests(ids: string[], statuses: TestStatuses, { eval_type }: GradedRow, allowsSkip: boolean): TestOutcomes {
  const outcomes: TestOutcomes = { success: [], failure: [] };
  for (const id of ids) {
    const status = findTestStatus(id, statuses) ?? "FAILED";
    if (eval_type === "fail_only") outcomes[statuses.get(id) === "FAILED" ? "failure" : "success"].push(id);
    else if (isPassing(status) || (allowsSkip && status === "SKIPPED")) outcomes.success.push(id);
    else if (["FAILED", "ERROR", "SKIPPED"].includes(status)) outcomes.failure.push(id);
  }
  return outcomes;
}

/** Applies the rules of harness 5.0.2 to the output of a row's `eval_script`. */
export function gradeLog(log: string, row: GradedRow): HarnessReport {
  const statuses = readTestStatuses(log, row.log_parser);
  const base = { patch_is_None: false, patch_exists: true, patch_successfully_applied: statuses !== undefined };
  if (!statuses) {
    const label = findLogLabel(log);
    const infra_failure = label?.isInfrastructure ?? false;
    return { ...base, resolved: false, infra_failure, ...(label && { infra_failure_reason: label.reason }) };
  }
  const FAIL_TO_PASS = sortTests(row.FAIL_TO_PASS, statuses, row, false);
  const PASS_TO_PASS = sortTests(row.PASS_TO_PASS, statuses, row, true);
  const noTests = { success: [], failure: [] };
  return {
    ...base,
    resolved: FAIL_TO_PASS.failure.length === 0 && PASS_TO_PASS.failure.length === 0,
    infra_failure: false,
    tests_status: { FAIL_TO_PASS, PASS_TO_PASS, FAIL_TO_FAIL: noTests, PASS_TO_FAIL: noTests },
  };
}
