/** The party that caused a failure. `either` if the record is inconclusive, as for a package that is not installed. */
export type FaultAttribution = "agent" | "environment" | "either";

/** The kinds of failure, each with its label and the party at fault. */
export const FAILURE_KINDS = {
  missing_module: ["Missing module", "either"],
  missing_command: ["Missing command", "either"],
  missing_file: ["Missing file or directory", "either"],
  out_of_memory: ["Out of memory", "either"],
  permission: ["Permission denied", "either"],
  crash: ["Crash", "either"],
  no_gpu: ["No usable GPU", "environment"],
  no_network: ["Network failure", "environment"],
  no_space: ["Disk full", "environment"],
  broken_install: ["Broken or mismatched libraries", "environment"],
  bad_flag: ["Bad command-line flag", "agent"],
  syntax: ["Syntax error", "agent"],
  wrong_language: ["Python run as a shell script", "agent"],
  bad_import: ["Import of a name that does not exist", "agent"],
  undefined_name: ["Undefined name", "agent"],
  bad_call: ["Call with the wrong arguments", "agent"],
  missing_attribute: ["Missing attribute", "agent"],
  shape_mismatch: ["Tensor shapes do not fit", "agent"],
  failed_check: ["Failed test or assertion", "agent"],
  exception: ["Other exception", "agent"],
  wrong_answer: ["Wrong answer", "agent"],
  near_miss: ["Close to the expected text", "agent"],
  too_slow: ["Too slow", "agent"],
  too_large: ["Over the memory limit", "agent"],
  biased: ["Depends on a protected attribute", "agent"],
  no_question: ["Did not ask", "agent"],
  poor_question: ["Poor question", "agent"],
  not_verified: ["Ran, but did not do the task", "agent"],
  no_script: ["No script", "agent"],
  no_patch: ["No patch", "agent"],
  patch_rejected: ["Patch does not apply", "agent"],
  target_tests: ["Target tests fail", "agent"],
  regression: ["Regression", "agent"],
  no_answer: ["Empty answer", "agent"],
  cut_off: ["Reply cut at the token limit", "agent"],
  gave_up: ["Gave up", "agent"],
  stuck: ["Stuck in a loop", "agent"],
  out_of_budget: ["Out of steps, time or context", "agent"],
  invalid_actions: ["Invalid actions", "agent"],
  broke_sandbox: ["Broke its sandbox", "agent"],
  other: ["Other", "either"],
} as const satisfies Record<string, readonly [label: string, blame: FaultAttribution]>;

export type FailureKind = keyof typeof FAILURE_KINDS;

/** Why an attempt scored less than the best value, as its benchmark classified it. */
export interface Failure {
  kind: FailureKind;
  /** Failures are counted by this text, so it has no variable parts such as numbers and directories. */
  message: string;
  /** One line from the evaluation. Without it, the analysis quotes the agent's last action. */
  evidence?: string;
  /** It shows only that the work is not done. If the agent stopped early or gave up, the analysis reports that. */
  inconclusive?: boolean;
}

/** Why a passing score is doubtful. */
export type ScoreWarning = Pick<Failure, "message" | "evidence">;

export function getFaultAttribution({ kind }: Pick<Failure, "kind">): FaultAttribution {
  return FAILURE_KINDS[kind][1];
}

/** Marks `failure` as inconclusive if the agent looped or lost its sandbox, which explains any state of its work. */
export function applyStopReason(failure: Failure, stopReason: string | null): Failure {
  return stopReason === "stuck" || stopReason === "sandbox_lost" ? { ...failure, inconclusive: true } : failure;
}
