import type { Action, Observation } from "../trajectory/events.ts";

const MISSING_FILE_LINE = /^.*No such file or directory.*$/gm;
/** A word of an error message that can be a file name: it has a slash, an underscore, a digit or an extension. */
const FILE_NAME = /(?=[\w.-]*(?:[/_\d]|\.\w))[\w./-]{4,}/g;
/** The messages with which pip, apt, git, npm and conda report that they have not fetched something. */
const FAILED_DOWNLOAD_LINE =
  /^(ERROR: (Could not (find|install)|No matching distribution)|E: (Unable|Failed) to|fatal: unable to access|npm (ERR!|error) network|CondaHTTPError).*$/m;

/**
 * Returns the line of `rebuilt` that shows a failure which `recorded` did not have, although their exit codes are equal.
 * A pipe or a later command hides such a failure, as in `cd /tmp/tmp.a1B2; make | tail`.
 */
export function findMaskedFailure({ args }: Action, recorded: Observation, rebuilt: Observation): string | undefined {
  if (recorded.content === rebuilt.content) return undefined;
  const failedDownload = FAILED_DOWNLOAD_LINE.exec(rebuilt.content)?.[0];
  if (failedDownload && !FAILED_DOWNLOAD_LINE.test(recorded.content)) return failedDownload;
  // Only a file that the action names counts. Others come and go, such as those that `find /` meets in /proc.
  const code = "command" in args ? args.command : "code" in args ? args.code : "";
  const namedFiles = new Set(code.match(FILE_NAME));
  const recordedFiles = new Set(recorded.content.match(MISSING_FILE_LINE)?.join("\n").match(FILE_NAME));
  const expectedFiles = namedFiles.difference(recordedFiles);
  return rebuilt.content
    .match(MISSING_FILE_LINE)
    ?.find((line) => line.match(FILE_NAME)?.some((name) => expectedFiles.has(name)));
}
