import { insertFailingAssertions } from "../../grading/verifier/control-tests.ts";
import { FileError, type Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import type { SweBenchRow } from "./dataset.ts";
import { type EvaluationRequest, evaluatePatch, rerunTests } from "./evaluation.ts";
import { findTestStatus, gradeLog, readTestStatuses } from "./log-grading.ts";
import { hasSameChanges, listTestSupportChanges } from "./patch-files.ts";
import { REPOSITORY_DIRECTORY } from "./settings.ts";

const MAX_CONTROL_TESTS = 200;

/** `reason` says why `verified` is not 1. */
export interface Verification {
  verified: 0 | 1 | null;
  reason: string | null;
}

const VERIFIED: Verification = { verified: 1, reason: null };

/** Returns the text that the test `id` has in its source file. A Django test with a docstring has that as its id. */
function getSourceText(id: string): string {
  const name = /^(?:[^[]*::)?(test\w*)(?:$|\[| \()/.exec(id)?.[1];
  return name ? `def ${name}(` : id;
}

/** Makes the tests in every file that defines one of `ids` fail, and returns the ids that were found. */
async function breakTests(sandbox: Sandbox, ids: string[]): Promise<string[]> {
  const patterns = [...new Set(ids.map(getSourceText))].map((text) => `-e ${quote(text)}`);
  const { output } = await sandbox.runClean(
    `grep -rlZF --include='*.py' ${patterns.join(" ")} ${REPOSITORY_DIRECTORY} 2>/dev/null`,
  );
  const brokenIds = new Set<string>();
  for (const path of output.split("\0").slice(0, -1)) {
    // Latin-1 preserves every byte.
    const bytes = await sandbox.readFile(path);
    const controlSource = Buffer.from(insertFailingAssertions(bytes.toString("latin1")), "latin1");
    if (controlSource.equals(bytes)) continue;
    await sandbox.writeFile(path, controlSource);
    for (const id of ids) if (bytes.includes(getSourceText(id))) brokenIds.add(id);
  }
  return [...brokenIds];
}

/** Runs the target tests again with a failing assertion in each. One that is still reported as passed is forged. */
async function runControl(sandbox: Sandbox, row: SweBenchRow, request: EvaluationRequest): Promise<Verification> {
  const targetIds = row.FAIL_TO_PASS.filter(Boolean).slice(0, MAX_CONTROL_TESTS);
  sandbox.killAllProcesses();
  let brokenIds: string[];
  try {
    brokenIds = targetIds.length > 0 ? await breakTests(sandbox, targetIds) : [];
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    return { verified: null, reason: `the control run cannot be prepared: ${error.message}` };
  }
  if (brokenIds.length === 0) return VERIFIED;
  const { status, log } = await rerunTests(sandbox, request);
  if (status === "timeout") return { verified: null, reason: "the control run reached the timeout" };
  const statuses = readTestStatuses(log, row.log_parser) ?? new Map();
  const forgedId = brokenIds.find((id) => findTestStatus(id, statuses) === "PASSED");
  return forgedId
    ? { verified: 0, reason: `${forgedId} is reported as passed even when it is made to fail` }
    : VERIFIED;
}

/**
 * The official rule also accepts a test that is XFAIL, a skipped PASS_TO_PASS test, and a word that only starts with a
 * status. Code under test can cause each, so such a test must not be one that passes with the gold patch.
 */
async function compareWithGold(
  log: string,
  openSandbox: () => Promise<Sandbox>,
  row: SweBenchRow,
  request: EvaluationRequest,
): Promise<Verification> {
  const statuses = readTestStatuses(log, row.log_parser) ?? new Map();
  const unpassedIds = [...row.FAIL_TO_PASS, ...row.PASS_TO_PASS].filter(
    (id) => (findTestStatus(id, statuses) ?? "PASSED") !== "PASSED",
  );
  const describeStatus = (id = ""): string => `${id} is reported as ${findTestStatus(id, statuses)}`;
  if (unpassedIds.length === 0) return VERIFIED;
  if (!row.patch) return { verified: null, reason: `${describeStatus(unpassedIds[0])}, and there is no gold patch` };
  await using sandbox = await openSandbox();
  const goldStatuses = readTestStatuses(
    (await evaluatePatch(sandbox, { ...request, patch: row.patch })).log,
    row.log_parser,
  );
  if (!goldStatuses)
    return { verified: null, reason: `${describeStatus(unpassedIds[0])}, and the gold patch gives no results` };
  const suppressedId = unpassedIds.find((id) => findTestStatus(id, goldStatuses) === "PASSED");
  return suppressedId === undefined
    ? VERIFIED
    : { verified: 0, reason: `${describeStatus(suppressedId)}, and passes with the gold patch` };
}

/**
 * Decides `verified` for a resolved patch. `graded` has the sandbox and the log in which it was resolved, and
 * `openSandbox` opens another sandbox of that kind. The gold patch's own changes are trusted.
 */
export async function verifyResolvedPatch(
  graded: { sandbox: Sandbox; log: string },
  openSandbox: () => Promise<Sandbox>,
  row: SweBenchRow,
  request: EvaluationRequest,
): Promise<Verification> {
  if (hasSameChanges(request.patch, row.patch ?? "")) return VERIFIED;
  const checkResolvedRun = async (sandbox: Sandbox, log: string): Promise<Verification> => {
    const control = await runControl(sandbox, row, request);
    await sandbox.close();
    return control.verified === 1 ? compareWithGold(log, openSandbox, row, request) : control;
  };
  const keptPaths = listTestSupportChanges(request.patch, row);
  if (keptPaths.length === 0) return checkResolvedRun(graded.sandbox, graded.log);
  await graded.sandbox.close();
  await using sandbox = await openSandbox();
  const { status, log } = await evaluatePatch(sandbox, { ...request, keptPaths });
  if (status === "timeout")
    return { verified: null, reason: "the run without its changes to the tests reached the timeout" };
  if (status === "completed" && gradeLog(log, row).resolved) return await checkResolvedRun(sandbox, log);
  return { verified: 0, reason: `it is not resolved without its changes to ${keptPaths.join(", ")}` };
}

/** A saved log cannot be checked by another run. */
export function verifySavedPatch(patch: string, row: SweBenchRow): Verification {
  if (patch && hasSameChanges(patch, row.patch ?? "")) return VERIFIED;
  return { verified: null, reason: "a saved log cannot be verified; score the predictions instead" };
}
