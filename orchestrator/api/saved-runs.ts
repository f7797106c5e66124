import { InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import { truncateList } from "../platform/truncated-list.ts";
import { openRuns } from "../report/open-runs.ts";
import type { SavedRun } from "../trajectory/open-run.ts";

export const DEFAULT_OUTPUT_DIRECTORY = "outputs";

/** Opens the run at `path`, or the only run below it. Throws `InputError`. */
export async function openSingleRun(path: string, { notify }: Host): Promise<SavedRun> {
  const runs = await openRuns([path], notify);
  if (runs[0] && runs.length === 1) return runs[0];
  const runPaths = truncateList(
    runs.map((run) => run.path),
    (omittedCount) => `and ${omittedCount} more`,
  );
  throw new InputError(`${path} holds ${runs.length} runs. Name one of them, such as:\n  ${runPaths.join("\n  ")}`);
}

/** Call it after the run has been read, since reading sets `hasTruncatedLastLine`. */
export function reportTruncatedLine({ file, hasTruncatedLastLine }: SavedRun, { notify }: Host): void {
  if (hasTruncatedLastLine) notify(`Left out: the last line of ${file}, which is unfinished.`);
}
