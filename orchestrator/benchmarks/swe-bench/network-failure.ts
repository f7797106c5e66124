import { ProctorError } from "../../platform/errors.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { SweBenchRow } from "./dataset.ts";
import { type EvaluationRequest, evaluatePatch } from "./evaluation.ts";
import { gradeLog } from "./log-grading.ts";

const NETWORK_ERROR_PATTERN =
  /Could not resolve host|failure in name resolution|Name or service not known|Network is unreachable/;

function findNetworkError(log: string): string | undefined {
  const index = log.search(NETWORK_ERROR_PATTERN);
  if (index < 0) return undefined;
  const [line = ""] = log.slice(log.lastIndexOf("\n", index) + 1).split("\n", 1);
  return truncateToLine(line);
}

/**
 * Returns whether an unresolved patch must be graded again, because the network error in its `log` may have been
 * transient. Throws `ProctorError` (`network_unavailable`) if the gold patch fails with one too. The patched code can
 * print or cause such an error, so its own log is not enough.
 */
export async function checkNetworkFailure(
  { sandbox, log }: { sandbox: Sandbox; log: string },
  openSandbox: () => Promise<Sandbox>,
  row: SweBenchRow,
  request: EvaluationRequest,
): Promise<boolean> {
  if (sandbox.spec.network === "none" || !findNetworkError(log)) return false;
  await sandbox.close();
  if (!row.patch) return true;
  await using goldSandbox = await openSandbox();
  const gold = await evaluatePatch(goldSandbox, { ...request, patch: row.patch });
  const evidence = findNetworkError(gold.log);
  if (!evidence) return true;
  // The gold patch passes despite the error, so the tests do not depend on that request.
  if (gold.status === "completed" && gradeLog(gold.log, row).resolved) return false;
  throw new ProctorError(
    "network_unavailable",
    `The tests failed on a network error, also with the gold patch: ${evidence}`,
  );
}
