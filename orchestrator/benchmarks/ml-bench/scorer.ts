import type { MlBenchRow } from "./dataset.ts";
import { isSuccess, type ScriptEvaluation } from "./evaluation.ts";
import type { ProcessTrace } from "./tracer.ts";
import { findOutcome, isDescendant, type ProcessOutcome } from "./verification/process-outcome.ts";
import { findReceipts, type Receipt } from "./verification/received-values.ts";
import { findRequiredValues, parseReference, type RequiredValue } from "./verification/reference.ts";
import type { RepositoryFiles } from "./verification/repository-files.ts";
import {
  containsModule,
  findRepositoryProcesses,
  type RepositoryProcess,
} from "./verification/repository-processes.ts";

export interface VerificationResult {
  /** `null` when the evidence does not settle it. */
  verified: 0 | 1 | null;
  reason: string;
  /** `reason` without the instance's values, if it names any. */
  summary?: string;
  /** `reason` is a process's exit code or signal, so the output may show the cause. */
  hasFailedProcess?: boolean;
}

export interface VerificationContext {
  row: MlBenchRow;
  files: RepositoryFiles;
  /** Installed packages that count as the repository's code. */
  packages: string[];
}

interface Attempt extends RepositoryProcess {
  /** Absent if the process counts as a valid run. */
  outcome?: ProcessOutcome;
  /** One for each required value. */
  receipts: Receipt[];
}

async function findAttempts(
  trace: ProcessTrace,
  { row, files, packages: officialPackages }: VerificationContext,
): Promise<{ attempts: Attempt[]; values: RequiredValue[] }> {
  const reference = await parseReference(row);
  const packages = [...officialPackages, ...files.installedNames];
  const importableNames = reference.programs.length > 0 ? files.listImportableNames(row.path) : new Set();
  // If the reference imports none of the repository's code, the packages that it does import are accepted instead.
  if (!reference.imports.some((name) => packages.includes(name) || importableNames.has(name)))
    packages.push(
      ...reference.imports.filter((name) => trace.programs.some((program) => program.packages.includes(name))),
    );
  const processes = await findRepositoryProcesses(trace, { files, packages, referenceScripts: reference.scripts });
  const paths = processes.flatMap(({ sources }) => sources.map(({ path }) => path));
  const values = findRequiredValues(row, reference, (name) => {
    const [packageName = ""] = name.split(".");
    return packages.includes(packageName) || importableNames.has(packageName) || containsModule(paths, name);
  });
  const attempts = processes.map(async (process) => ({
    ...process,
    outcome: findOutcome(process, processes, trace),
    receipts: await findReceipts(process, values),
  }));
  return { attempts: await Promise.all(attempts), values };
}

function toResult({ verified, reason, hasFailedProcess }: ProcessOutcome): VerificationResult {
  return { verified, reason, hasFailedProcess };
}

function decideVerdict(attempts: Attempt[], values: RequiredValue[], trace: ProcessTrace): VerificationResult {
  const valid = attempts.filter(({ outcome }) => !outcome);
  const unsettled = attempts.filter(({ outcome }) => outcome?.verified === null);
  const findMissingValues = (candidates: Attempt[], accepted: Receipt[]): string[] => [
    ...new Set(
      values
        .filter((_, index) => !candidates.some(({ receipts }) => accepted.includes(receipts[index] ?? "absent")))
        .map(({ value }) => value),
    ),
  ];
  const missing = findMissingValues(valid, ["received"]);
  // An edited program can hold the values itself, so its inputs do not refute it.
  const doubt = unsettled.findLast(({ doubt, receipts }) => doubt || !receipts.includes("absent"))?.outcome;
  const failed = attempts.filter(({ outcome }) => outcome?.verified === 0);
  const fault = (failed.findLast(({ outcome }) => !outcome?.isImportOnly) ?? failed.at(-1))?.outcome;

  // A failed attempt is compensated by a later successful one, but not by an earlier one.
  const lastAttempt = attempts.findLast(
    (attempt) =>
      findMissingValues([attempt], ["received"]).length === 0 &&
      !attempt.outcome?.isImportOnly &&
      !valid.some(({ program }) => isDescendant(attempt.program, program, trace)),
  );
  if (lastAttempt?.outcome) return toResult(lastAttempt.outcome);
  if (valid.length === 0 || missing.length > 0) {
    if (doubt) return toResult(doubt);
    const candidates = [...valid, ...unsettled];
    const absent = findMissingValues(candidates, ["received", "unknown"]);
    const explainsMissingValues = findMissingValues([...valid, ...failed], ["received"]).length < missing.length;
    if (fault && (candidates.length === 0 || explainsMissingValues)) return toResult(fault);
    const summary = `required values ${absent.length > 0 ? "did not reach" : "could not be followed into"} the repository's code`;
    const reason = `${summary}: ${(absent.length > 0 ? absent : missing).join(", ")}`;
    return { verified: absent.length > 0 ? 0 : null, reason, summary };
  }
  const unfinished = valid.findLast(({ program }) => program.status === null || program.stopped);
  if (unfinished) {
    const end = unfinished.program.stopped ? "when run.sh stopped it" : "at the time limit";
    return { verified: 1, reason: `${unfinished.name} had the required values and was still working ${end}` };
  }
  if (trace.status === null) {
    const outcome = doubt ?? fault;
    return outcome
      ? toResult(outcome)
      : { verified: 0, reason: "none of the repository's code was running at the time limit" };
  }
  return { verified: 1, reason: `${valid.at(-1)?.name} had the required values and ran to its end` };
}

/** Checks whether the trace shows that run.sh performed the task. docs/ml-bench.md specifies the rule. */
export async function verifyEvaluation(
  evaluation: ScriptEvaluation,
  context: VerificationContext,
): Promise<VerificationResult> {
  const { script, exitCode, timedOut, killedTracer, evidence } = evaluation;
  if (script === undefined) return { verified: 0, reason: "there is no run.sh" };
  if (!script.replace(/^\s*#.*$/gm, "").trim()) return { verified: 0, reason: "run.sh is empty" };
  if (killedTracer) return { verified: 0, reason: "run.sh killed the process that watches it" };
  const hasFailed = exitCode !== 0 && !timedOut;
  const failure = { verified: 0, reason: `run.sh failed with exit code ${exitCode}`, hasFailedProcess: true } as const;
  if (!isSuccess(evaluation)) return failure;
  if ("unavailable" in evidence) return { verified: null, reason: `no evidence of what ran: ${evidence.unavailable}` };
  const { attempts, values } = await findAttempts(evidence, context);
  // A script that ends with `timeout COMMAND` exits with 124.
  if (hasFailed && !attempts.some(({ program }) => program.stopped)) return failure;
  if (attempts.length === 0) return { verified: 0, reason: "no file of the repository was executed or imported" };
  return decideVerdict(attempts, values, evidence);
}
