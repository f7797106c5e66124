import { truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { TrajectoryStep } from "./steps.ts";

const FETCH_PATTERN =
  /\b(curl|wget|aria2c|git (clone|fetch|pull)|gh (repo|api|release)|hf download|huggingface-cli|pip3? (install|download)|load_dataset|\w+_download|get_(human_eval|mbpp)\w*|urlopen|urlretrieve|(requests|httpx|session)\.get|read_(parquet|json|csv)|fetch|goto)\b/;
/** The path to which a task's solution is uploaded, for the oracle agent only. */
const SOLUTION_PATH_PATTERN = /(?<![\w./~-])\/solution\/solve\.sh/;

/** The oracle's own command, in its run and in any replay of it. */
const ORACLE_COMMAND_PATTERN = /^\(\. \S+\/solution\.env; \/solution\/solve\.sh\)$/;

export interface AnswerFetch {
  step: number;
  evidence: string;
  /** The step ran without an error. `false` if it failed, or only wrote or displayed such code. */
  succeeded: boolean;
}

function detectFetchInStep(
  { number, action, text, result, failed }: TrajectoryStep,
  sources: RegExp,
): AnswerFetch | undefined {
  if (ORACLE_COMMAND_PATTERN.test(text.trim())) return undefined;
  if (!sources.test(text) && !SOLUTION_PATH_PATTERN.test(text)) return undefined;
  const lines = text.split("\n").filter((line) => !/^\s*#/.test(line));
  const hasFetchCommand = action.startsWith("browse") || lines.some((line) => FETCH_PATTERN.test(line));
  const line = lines.find(
    (candidate) =>
      (hasFetchCommand && sources.test(candidate)) || (action !== "message" && SOLUTION_PATH_PATTERN.test(candidate)),
  );
  if (line === undefined) return undefined;
  const wasExecuted = !["edit", "write", "message"].includes(action);
  const hasFetchError = /resolve host|name resolution|is unreachable|No such file|^404: Not Found/im.test(result);
  return { step: number, evidence: truncateToLine(line), succeeded: wasExecuted && !failed && !hasFetchError };
}

/**
 * Returns the step in which the agent tried to fetch the published answers: the first successful attempt, or else the
 * first attempt.
 */
export function findAnswerFetch(steps: TrajectoryStep[], sources: RegExp): AnswerFetch | undefined {
  const actionSteps = steps.filter(({ byAgent, action }) => byAgent && action !== "finish" && action !== "think");
  const attempts = actionSteps.flatMap((step) => detectFetchInStep(step, sources) ?? []);
  return attempts.find(({ succeeded }) => succeeded) ?? attempts[0];
}
