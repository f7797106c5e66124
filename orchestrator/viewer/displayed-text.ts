import { extractSteps } from "../report/analysis/steps.ts";
import { extractEvaluation, type SavedRecord, toJsonObject, toNonEmptyString } from "../trajectory/saved-run.ts";
import { sanitizeTerminalOutput } from "./terminal-output.ts";
import type { RunListItem } from "./views.ts";

/** Whether any string nested in `value` contains `searchText`, which must be lower case. */
export function hasMatchingText(value: unknown, searchText: string): boolean {
  if (typeof value === "string") return value.toLowerCase().includes(searchText);
  return (
    typeof value === "object" &&
    value !== null &&
    Object.values(value).some((item) => hasMatchingText(item, searchText))
  );
}

/** Whether the list of runs shows `item` for the filter `searchText`, which must be lower case. */
export function isRunListed({ path, answersPath, summary }: RunListItem, searchText: string): boolean {
  return hasMatchingText([path, answersPath, summary?.model, summary?.benchmark, summary?.format], searchText);
}

/** Returns the code and the patch that were graded, and the evaluator's reply, under any benchmark's keys. */
export function extractGradedWork(record: SavedRecord): Record<"code" | "patch" | "evaluator", string | null> {
  return {
    code: toNonEmptyString(record.program ?? record.final_code ?? record.code),
    patch: toNonEmptyString(record.patch ?? record.git_patch ?? toJsonObject(record.test_result).git_patch),
    evaluator: toNonEmptyString(record.evaluator_reply ?? toJsonObject(record.notes).evaluator_reply),
  };
}

/** Whether the record's page shows `searchText`, which must be lower case. The page searches the findings itself. */
export function isTextDisplayed(record: SavedRecord, searchText: string): boolean {
  const { suite, reason, ...failure } = toJsonObject(record.failure);
  const { script, output } = extractEvaluation(record);
  const values = [
    [record.repo, record.category, record.file, record.error, record.test_error, record.tampering, record.repairs],
    [failure, record.witnesses, record.pred, record.target, record.patch_error, record.patch_omitted],
    [extractGradedWork(record), script, sanitizeTerminalOutput(output)],
  ];
  return (
    hasMatchingText(values, searchText) ||
    extractSteps(record).some(({ number, action, args, thought, text, result }) => {
      const [event, observation] = record.history[number] ?? [];
      // The other arguments of these actions are OpenHands' internal flags.
      const shownArguments = /^(run|run_ipython|read|message|finish|null)$/.test(action)
        ? text
        : [args, observation?.extras.diff];
      return hasMatchingText(
        [event?.reasoning_content, thought, shownArguments, sanitizeTerminalOutput(result)],
        searchText,
      );
    })
  );
}
