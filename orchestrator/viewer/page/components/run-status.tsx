import { formatCount, formatCountWithNoun } from "../../../report/format/numbers.ts";
import type { RunListItem, RunView } from "../../views.ts";
import { useLiveFeed, usePage } from "../state/hooks.ts";

/** Says that a run is running, was stopped or is incomplete. A complete run has no badge. */
export function RunStatusBadge({ item: { summary, active, killed } }: { item: RunListItem }) {
  const { source } = usePage();
  if (!summary) return null;
  const { records, pending, missing } = summary;
  const isRunning = active && source.connection === "connected";
  if (!active && !killed && pending + missing === 0) return null;
  const state = isRunning ? "Running" : active ? "Last seen running" : killed ? "Stopped" : "Incomplete";
  return (
    <span class={isRunning ? "pill running" : "pill error"}>
      {state} · {formatCount(records - pending)} of {formatCount(records + missing)}
    </span>
  );
}

/** Says that the page is out of date because its server is unreachable or rejects the token. */
export function ConnectionNotice() {
  const { connection } = usePage().source;
  const live = useLiveFeed();
  const isUnreachable = live ? !live.connected && !live.status?.ended : connection === "unreachable";
  if (connection !== "unauthorized" && !isUnreachable) return null;
  return (
    <p class="finding error connection" role="alert">
      {connection === "unauthorized"
        ? "The token has changed, so this page is out of date. Open the address that Proctor printed last."
        : "The command does not answer, so this page may be out of date. It keeps trying."}
    </p>
  );
}

export function isPartialExport({ rows, summary }: RunView, sourceKind: string): boolean {
  return sourceKind === "file" && rows.length < summary.records;
}

export function PartialExportNotice({ view }: { view: RunView }) {
  if (!isPartialExport(view, usePage().source.kind)) return null;
  return (
    <p class="finding error">
      This export is partial: it holds {formatCount(view.rows.length)} of the run's{" "}
      {formatCountWithNoun(view.summary.records, "record")}. The scores cover them all; the results and the analysis
      cover only those in this file.
    </p>
  );
}
