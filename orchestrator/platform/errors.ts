import { truncateList } from "./truncated-list.ts";

export const ERROR_CODE_DESCRIPTIONS = {
  invalid_input: "A flag or an input file is invalid.",
  not_a_run: "A path is not a saved run.",
  directory_locked: "Another process is writing to the run directory.",
  invalid_configuration: "The run halted because a setting, such as the API key, was rejected.",
  service_unavailable: "The run halted because a service that every instance needs failed.",
  run_cost_limit: "`--max-cost` blocked a model request.",
  instance_cost_limit: "`--max-instance-cost` blocked a model request.",
  model_request_failed: "A model request failed, after its retries.",
  content_filter: "The provider's content filter blocked a request.",
  provider_error: "The provider reported a failure inside a response with HTTP status 200.",
  context_overflow: "The prompt exceeds the model's context window.",
  tools_unsupported: "The model server does not support native tool calls.",
  sandbox_lost: "The sandbox terminated or stopped responding.",
  sandbox_file: "A file in the sandbox could not be read or written.",
  sandbox_transfer: "Copying files to or from the sandbox failed, or exceeded its size limit.",
  instance_changed: "A task's files were edited while the command was running.",
  image_unavailable: "The instance's image could not be pulled, built or started.",
  setup_failed: "The task's setup command failed.",
  agent_failed: "An installed agent did not start, got no model response, or crashed.",
  no_reward: "The task's verifier produced no reward.",
  network_unavailable: "An input could not be downloaded, or the tests fail on a network error with the reference too.",
  trusted_code_failed: "The benchmark's own code, such as a reference solution, failed.",
  host_disturbed:
    "A host problem, such as a lack of memory, may have changed the result, and a rerun did not settle it.",
  disk_full: "A disk of the host is full.",
  system_error: "Another system call on the host failed.",
  interrupted: "A signal stopped the command.",
  unknown: "Any other error.",
} as const;

/** Identifies an error in records and JSON output, whatever its message. */
export type ErrorCode = keyof typeof ERROR_CODE_DESCRIPTIONS;

/** An error with a stable `code`. Throw it directly where no caller needs a class of its own to catch. */
export class ProctorError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message?: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/**
 * Invalid usage or input, detected before any cost is incurred. The message names the cause and the fix. Exit status 2.
 */
export class InputError extends ProctorError {
  constructor(message: string, options?: ErrorOptions) {
    super("invalid_input", message, options);
  }
}

/** The files of an instance have changed since the command loaded and hashed them. */
export class InstanceChangedError extends ProctorError {
  constructor(key: string) {
    super("instance_changed", `The files of ${key} changed while this command was running. Repeat the command.`);
  }
}

const HALT_CODES = {
  input: "invalid_configuration",
  service: "service_unavailable",
  budget: "run_cost_limit",
} as const;

/** A failure that would affect every instance, such as an exhausted quota. It stops the run, which can be resumed. */
export class HaltError extends ProctorError {
  /** `input` means that the user's configuration is invalid, such as a rejected API key. */
  readonly blame: "input" | "service" | "budget";

  constructor(message: string, blame: HaltError["blame"]) {
    super(HALT_CODES[blame], message);
    this.blame = blame;
  }
}

/** An instance has reached its cost limit. It is scored as it stands, and the other instances continue. */
export class CostLimitError extends ProctorError {
  constructor(message: string) {
    super("instance_cost_limit", message);
  }
}

/** A sandbox terminated or became unresponsive. */
export class SandboxLostError extends ProctorError {
  /** `inside` if a process in the sandbox caused the failure; `outside` if the engine or the host did. */
  readonly origin: "inside" | "outside";

  constructor(message: string, origin: "inside" | "outside") {
    super("sandbox_lost", message);
    this.origin = origin;
  }
}

/** The model rejected a request that exceeds its context window. The request must not be retried. */
export class ContextOverflowError extends ProctorError {
  constructor(message?: string, options?: ErrorOptions) {
    super("context_overflow", message, options);
  }
}

/**
 * The server gave no known reason for refusing a prompt that may be longer than any that it has accepted. A shorter
 * prompt may succeed. If none does, this is an infrastructure error.
 */
export class SuspectedOverflowError extends ProctorError {
  constructor(message: string) {
    super("model_request_failed", message);
  }
}

/** The server does not support native tool calls for this model. */
export class ToolsUnsupportedError extends ProctorError {
  constructor(message?: string) {
    super("tools_unsupported", message);
  }
}

/** Throws one `InputError` that lists the `validationErrors` of a dataset's instances, unless there are none. */
export function assertNoValidationErrors(validationErrors: string[]): void {
  if (validationErrors.length === 0) return;
  const lines = truncateList(validationErrors, (omittedCount) => `... and ${omittedCount} more`).map(
    (validationError) => `  ${validationError.replaceAll("\n", "\n    ")}`,
  );
  throw new InputError(`Some tasks are invalid. Fix them, or select other tasks with --ids:\n${lines.join("\n")}`);
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. For Proctor's errors, see `getStableErrorCode`. */
export function getErrorCode(error: unknown): string | undefined {
  return error instanceof ProctorError ? undefined : (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Returns the code of `error` or, if it has none, that of its nearest `cause`. */
export function getStableErrorCode(error: unknown): ErrorCode {
  const visited = new Set<unknown>();
  for (let current = error; current instanceof Error && !visited.has(current); current = current.cause) {
    if (current instanceof ProctorError) return current.code;
    if (isSystemError(current)) return isDiskFull(current) ? "disk_full" : "system_error";
    visited.add(current);
  }
  return "unknown";
}

export function isDiskFull(error: unknown): boolean {
  return getErrorCode(error) === "ENOSPC" || getErrorCode(error) === "EDQUOT";
}

/** Whether `error` comes from a failed system call. */
export function isSystemError(error: unknown): error is NodeJS.ErrnoException {
  return error instanceof Error && "syscall" in error;
}
