import { truncateList } from "../../platform/truncated-list.ts";
import { formatTable } from "../../report/format/table.ts";
import type { SavedResults } from "../benchmark.ts";
import { describeTampering } from "./score.ts";

/** Lists trials with tampering, and failed trials whose server was killed before the tests. */
export async function reportSuspiciousTrials(run: SavedResults): Promise<void> {
  const notes: { key: string; sample: number; note: string }[] = [];
  for await (const { key, sample, metrics, tampering, verified_reason, ended_server } of run.readRecords()) {
    const passed = metrics.success === 1;
    const reason = verified_reason ?? describeTampering(Array.isArray(tampering) ? tampering : [], false);
    if (reason) notes.push({ key, sample, note: `${passed ? "passed" : "failed"}; ${reason}` });
    if (ended_server && !passed)
      notes.push({ key, sample, note: "failed; the agent's server was ended before the tests (see --kill-processes)" });
  }
  if (notes.length === 0) return;
  const rows = truncateList(
    notes.map(({ key, note }) => [key, note]),
    (omittedCount) => [`${omittedCount} more`, "summary.json lists them all"],
  );
  run.addOutput("worth_a_look", notes, formatTable([["needs review", ""], ...rows]));
}
