import { formatReportedCost } from "../../../model/cost/format-cost.ts";
import { formatCount, formatDuration } from "../../../report/format/numbers.ts";
import type { RunView } from "../../views.ts";
import type { LiveFeed } from "../state/live-feed.ts";
import { toCssPercent } from "./primitives.tsx";

export function ProgressCard({ live, view }: { live: LiveFeed; view?: RunView }) {
  if (!live.status) return null;
  const { done, total, resumed, errors, seconds, spent, ended } = live.status;
  const running = live.runningInstances.size;
  const isLive = live.connected && !ended;
  const remainingTime = isLive && done > resumed && formatDuration(((total - done) * seconds) / (done - resumed));
  // Until the first reply, the summary has only a lower bound of zero.
  const hasRunCost = ended || Boolean(view?.summary.at_least.cost);
  const runCost = hasRunCost && view?.facts.find(([name]) => name === "cost")?.[1];
  const commandCost = spent && formatReportedCost(spent);
  const figures = [
    [
      `${formatCount(done)} of ${formatCount(total)}`,
      resumed > 0 ? `done, ${formatCount(resumed)} of them earlier` : "done",
    ],
    isLive && [running, "under way"],
    errors > 0 && [formatCount(errors), errors === 1 ? "error" : "errors"],
    [formatDuration(seconds), ended ? "in all" : "so far"],
    remainingTime && [`~${remainingTime}`, "left"],
    commandCost && commandCost !== runCost && [commandCost, "cost of this command"],
    runCost && [runCost, "cost of the run"],
  ];
  return (
    <section class="card progress" aria-label="Progress">
      <div class="figures">
        {figures.map(
          (figure) =>
            figure && (
              <p class="figure">
                <strong>{figure[0]}</strong> <span class="muted">{figure[1]}</span>
              </p>
            ),
        )}
      </div>
      <div class="stack">
        <span class="fill" style={{ width: toCssPercent(done / total) }} />
        <span class="fill under-way" style={{ width: toCssPercent(running / total) }} />
      </div>
    </section>
  );
}
