import { SandboxLostError } from "../../platform/errors.ts";
import { createFileEntry } from "../../sandbox/files/archive.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Score } from "../benchmark.ts";
import { LOG_FILE, PATCH_FILE } from "./answers.ts";
import type { SweBenchRow } from "./dataset.ts";
import { buildEvalScript, evaluatePatch } from "./evaluation.ts";
import { classifyScore, type GradedPatch } from "./failure-classifier.ts";
import { findLogLabel, gradeLog } from "./log-grading.ts";
import { checkNetworkFailure } from "./network-failure.ts";
import { type Verification, verifyResolvedPatch, verifySavedPatch } from "./verification.ts";

/** A record keeps the end of the log, and the trial's directory all of it. */
const MAX_RECORDED_LOG_LENGTH = 20_000;
const MAX_RECORDED_TESTS = 50;
/** The harness appends this to the log of a script that it has killed, and writes no report. */
const HARNESS_TIMEOUT_PATTERN = /\nTimeout error: \d+ seconds exceeded\.\s*$/;
const UNRESOLVED: Verification = { verified: 0, reason: null };

export function createScore(row: SweBenchRow, graded: GradedPatch, verification: Verification = UNRESOLVED): Score {
  const { status, log, report } = graded;
  const classification = classifyScore(graded, verification);
  const listFailures = (list: "FAIL_TO_PASS" | "PASS_TO_PASS"): string[] =>
    report?.tests_status?.[list].failure.slice(0, MAX_RECORDED_TESTS) ?? [];
  const label = report?.resolved ? undefined : findLogLabel(log);
  return {
    metrics: { resolved: Number(report?.resolved ?? false), verified: verification.verified },
    details: {
      eval_status: status,
      failure_reason: report?.resolved ? null : classification.failure?.message,
      verified_reason: verification.reason,
      failed_tests: { FAIL_TO_PASS: listFailures("FAIL_TO_PASS"), PASS_TO_PASS: listFailures("PASS_TO_PASS") },
      ...(label && { harness_label: { reason: label.reason, infra_failure: label.isInfrastructure } }),
      eval_output: log.slice(-MAX_RECORDED_LOG_LENGTH),
    },
    ...classification,
    files: report && [createFileEntry("report.json", `${JSON.stringify({ [row.instance_id]: report }, null, 4)}\n`)],
  };
}

interface Grader {
  /** A sandbox like those of `openSandbox`, in its initial state. The caller closes it. */
  unusedSandbox?: Sandbox;
  openSandbox(): Promise<Sandbox>;
  timeoutMs: number;
  /** Whether an earlier grading of the patch had a network error. */
  isRetry?: boolean;
}

/** Grades `patch` in a sandbox in which no agent has worked. */
export async function scorePatch(
  row: SweBenchRow,
  patch: string,
  { unusedSandbox, openSandbox, timeoutMs, isRetry }: Grader,
): Promise<Score> {
  if (patch.trim() === "") return createScore(row, { status: "no_patch", log: "" });
  const request = { patch, script: row.eval_script, timeoutMs };
  await using cleanup = new AsyncDisposableStack();
  const sandbox = unusedSandbox ?? cleanup.use(await openSandbox());
  const { seconds, ...evaluation } = await evaluatePatch(sandbox, request);
  const report = evaluation.status === "completed" ? gradeLog(evaluation.log, row) : undefined;
  const mayRetry = !report?.resolved && evaluation.status !== "patch_rejected" && !isRetry;
  if (mayRetry && (await checkNetworkFailure({ sandbox, log: evaluation.log }, openSandbox, row, request)))
    return await scorePatch(row, patch, { openSandbox, timeoutMs, isRetry: true });
  const verification = report?.resolved
    ? await verifyResolvedPatch({ sandbox, log: evaluation.log }, openSandbox, row, request).catch(
        (error): Verification => {
          // The official verdict stands, whatever the patched code does to a later run.
          if (!(error instanceof SandboxLostError) || error.origin === "outside") throw error;
          return { verified: null, reason: `the verification's sandbox was lost: ${error.message}` };
        },
      )
    : UNRESOLVED;
  const score = createScore(row, { ...evaluation, report }, verification);
  const scriptFiles = [
    createFileEntry("eval.sh", buildEvalScript(row.eval_script)),
    createFileEntry(LOG_FILE, evaluation.log),
  ];
  return {
    ...score,
    details: { ...score.details, eval_seconds: seconds },
    files: [
      createFileEntry(PATCH_FILE, patch),
      ...(evaluation.status === "patch_rejected" ? [] : scriptFiles),
      ...(score.files ?? []),
    ],
  };
}

/** Grades a log of the harness's. An empty `log` means that the patch did not apply. */
export function scoreSavedLog(row: SweBenchRow, patch: string, log: string): Score {
  if (log === "") return createScore(row, { status: patch.trim() ? "patch_rejected" : "no_patch", log });
  if (HARNESS_TIMEOUT_PATTERN.test(log.slice(-100))) return createScore(row, { status: "timeout", log });
  const report = gradeLog(log, row);
  return createScore(
    row,
    { status: "completed", log, report },
    report.resolved ? verifySavedPatch(patch, row) : UNRESOLVED,
  );
}
