import type { z } from "zod";
import { getErrorMessage, HaltError, InputError } from "../../platform/errors.ts";
import type { doctorOptionsSchema } from "../options/command-options.ts";

export type DoctorConfig = z.output<typeof doctorOptionsSchema>;

export interface Check {
  name: string;
  /** A `problem` stops the runs that the options describe. A `warning` stops only some other runs. */
  status: "ok" | "warning" | "problem" | "skipped";
  detail: string;
  fix?: string;
}

/**
 * Converts `error` to a `problem`. The message of an `InputError` or `HaltError` ends with its fix, as its last line or
 * after its first sentence. `defaultFix` applies to every other error.
 */
export function createFailedCheck(name: string, error: unknown, defaultFix: string): Check {
  const message = getErrorMessage(error).trim();
  const match =
    /^(.+)\n(\S.*)$/s.exec(message) ?? /^(.+\)\.) ([A-Z].*)$/.exec(message) ?? /^(.+?\.) ([A-Z].*)$/.exec(message);
  const [, detail = message, fix = defaultFix] =
    ((error instanceof InputError || error instanceof HaltError) && match) || [];
  return { name, status: "problem", detail, fix };
}
