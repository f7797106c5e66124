import { normalizeErrorMessage, truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { Failure, ScoreWarning } from "../../trajectory/failures/failure.ts";
import { findUntestedCause } from "../../trajectory/failures/metric-failures.ts";
import { readWarning } from "../../trajectory/failures/stored-failure.ts";
import type { SavedRecord, SavedRecordHeader } from "../../trajectory/saved-run.ts";
import { getRecordOutcome } from "./aggregation.ts";
import { findAnswerFetch } from "./answer-fetch.ts";
import { classifyStopReason, resolveFailureCause } from "./cause.ts";
import type { AnalysisRules, FailureCause, FindingNote, RecordFindings } from "./results.ts";
import { extractSteps } from "./steps.ts";

function createNote({ message, evidence = "" }: ScoreWarning): FindingNote {
  return { message, evidence: truncateToLine(evidence) };
}

function createCause(failure: Failure): FailureCause {
  return { kind: failure.kind, ...createNote(failure) };
}

function createErrorNote({ error, error_code: code }: SavedRecordHeader): FindingNote {
  const note = createNote({ message: normalizeErrorMessage(error ?? ""), evidence: error ?? "" });
  return typeof code === "string" ? { ...note, code } : note;
}

/** Applies the rule-based analysis to one record of any benchmark. It needs no model. */
export function analyzeRecord(record: SavedRecord, { metric, answerSources }: AnalysisRules): RecordFindings {
  const steps = extractSteps(record);
  const fetch = answerSources && findAnswerFetch(steps, answerSources);
  const outcome = getRecordOutcome(record, metric);
  switch (outcome) {
    case "passed": {
      const warning = readWarning(record);
      return { outcome, warning: warning && createNote(warning), fetch };
    }
    case "failed":
      return { outcome, cause: createCause(resolveFailureCause(record, steps, metric?.name)), fetch };
    case "error":
      return { outcome, error: createErrorNote(record), fetch };
    case "unscored": {
      const untested = findUntestedCause(record);
      const stopCause = untested
        ? { ...untested, message: `untested: ${untested.message}` }
        : classifyStopReason(record, steps);
      return { outcome, stopCause: stopCause && createCause(stopCause), fetch };
    }
  }
}
