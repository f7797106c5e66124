import { findLatestRun } from "../../report/find-runs.ts";
import { openRuns } from "../../report/open-runs.ts";
import type { Summary } from "../../report/summary/summary.ts";
import { getCachedSummary } from "../../report/summary/summary-cache.ts";
import type { ContextOptions } from "../context.ts";
import { createHost } from "../default-host.ts";
import { DEFAULT_OUTPUT_DIRECTORY } from "../saved-runs.ts";

/** `proctor summarize`: summarizes each run in or below `paths`, or by default the latest run. */
export async function summarizeRuns(
  paths: string[] = [],
  options: Pick<ContextOptions, "host"> = {},
): Promise<{ runs: Summary[] }> {
  const host = createHost(options.host);
  const runs: Summary[] = [];
  for (const run of await openRuns(paths.length > 0 ? paths : [findLatestRun(DEFAULT_OUTPUT_DIRECTORY)], host.notify))
    runs.push(await getCachedSummary(run, host.cacheFolder));
  return { runs };
}
