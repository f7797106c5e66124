import { computeAxisMax, getSeriesColour } from "../../../report/charts/svg.ts";
import { formatScore } from "../../../report/format/numbers.ts";
import type { MatrixViewCell } from "../../views.ts";
import { formatRouteHash } from "../state/route.ts";
import { toCssPercent } from "./primitives.tsx";

const TICK_FRACTIONS = [0, 0.2, 0.4, 0.6, 0.8, 1];

/** Plots one benchmark's scores and intervals against their costs. It is HTML, so its text keeps its size at any width. */
export function CostPlot({ cells, names, max }: { cells: MatrixViewCell[]; names: string[]; max?: number }) {
  const points = cells.flatMap(({ run, text, value, interval, cost, cost_at_least }, index) => {
    if (value === null) return [];
    const label = `${names[index]}: ${text.score}, cost ${text.cost}${text.coverage && `, ${text.coverage}`}`;
    const [low, high] = interval ?? [value, value];
    // A lower bound of zero says nothing about the cost.
    const knownCost = cost ?? (cost_at_least || null);
    const color = getSeriesColour(index);
    return { run, label, value, low, high, knownCost, isLowerBound: cost === null, color, number: index + 1 };
  });
  const maxCost = computeAxisMax(
    { label: "cost" },
    points.map(({ knownCost }) => knownCost ?? 0),
  );
  const toHeight = (score: number): string => toCssPercent(score / (max ?? 1));
  return (
    <>
      {points.some(({ knownCost }) => knownCost !== null) && (
        <div class="plot">
          {TICK_FRACTIONS.map((fraction) => (
            <>
              <span class="y-tick" style={{ bottom: toCssPercent(fraction) }}>
                <span>{formatScore(fraction * (max ?? 1), max).replace(/\.0+(?=%|$)/, "")}</span>
              </span>
              <span class="x-tick" style={{ left: toCssPercent(fraction) }}>
                ${Number((fraction * maxCost).toPrecision(3))}
              </span>
            </>
          ))}
          {points.map(({ run, label, value, low, high, knownCost, isLowerBound, color, number }) => {
            if (knownCost === null) return null;
            const left = toCssPercent(knownCost / maxCost);
            return (
              <>
                <span class="whisker" style={{ left, color, bottom: toHeight(low), height: toHeight(high - low) }} />
                <a
                  class={isLowerBound ? "point lower-bound" : "point"}
                  style={{ left, color, bottom: toHeight(value) }}
                  href={formatRouteHash({ page: "run", run })}
                  title={label}
                  aria-label={label}
                >
                  <b>{number}</b>
                </a>
              </>
            );
          })}
        </div>
      )}
      <ul class="plot-legend small">
        {points.map(({ label, knownCost, isLowerBound, color, number }) => (
          <li>
            <span class={isLowerBound ? "point lower-bound" : "point"} style={{ color }}>
              <b>{number}</b>
            </span>
            {knownCost === null ? `${label}; not plotted` : label}
          </li>
        ))}
      </ul>
    </>
  );
}
