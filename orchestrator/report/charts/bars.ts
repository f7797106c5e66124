import type { ConfidenceInterval } from "../statistics.ts";
import {
  type ChartAxis,
  computeAxisMax,
  estimateTextWidth,
  formatNumber,
  getSeriesColour,
  renderElement,
  renderGrid,
  renderSvgDocument,
  renderText,
  renderTooltip,
} from "./svg.ts";

const PLOT_WIDTH = 460;
const BAR_HEIGHT = 16;
const GROUP_GAP = 12;
const LEGEND_LINE_HEIGHT = 18;

export interface BarChart {
  title: string;
  axis: ChartAxis;
  groups: string[];
  /** A value for each group, none below 0. `null` is shown as unknown, not as 0. `bounds` are printed after it. */
  series: { name: string; values: (number | null)[]; bounds?: (ConfidenceInterval | null | undefined)[] }[];
}

function formatBoundsLabel(bounds: ConfidenceInterval | null | undefined): string {
  return bounds && bounds[0] !== bounds[1] ? ` (bounds ${bounds.map(formatNumber).join(" - ")})` : "";
}

/** Renders an SVG image of horizontal bars, one for each series in each group. */
export function renderBarChart({ title, axis, groups, series }: BarChart): string {
  const max = computeAxisMax(
    axis,
    series.flatMap(({ values }) => values.filter((value) => value !== null)),
  );
  const left = 26 + Math.max(0, ...groups.map(estimateTextWidth));
  const top = 46 + series.length * LEGEND_LINE_HEIGHT;
  const groupHeight = series.length * BAR_HEIGHT + GROUP_GAP;
  const plot = { left, top, right: left + PLOT_WIDTH, bottom: top + groups.length * groupHeight };
  const legend = series.flatMap(({ name }, index) => {
    const y = 40 + index * LEGEND_LINE_HEIGHT;
    return [
      renderElement("rect", { x: left, y, width: 12, height: 12, fill: getSeriesColour(index) }),
      renderText(name, left + 18, y + 10),
    ];
  });
  const bars = groups.flatMap((group, row) => [
    renderText(group, left - 8, top + (row + 0.5) * groupHeight + 4, { "text-anchor": "end" }),
    ...series.map(({ name, values, bounds }, index) => {
      const value = values[row] ?? null;
      const y = top + row * groupHeight + GROUP_GAP / 2 + index * BAR_HEIGHT;
      if (value === null) return renderText("n/a", left + 4, y + 12, { "font-size": 11 });
      const width = (PLOT_WIDTH * Math.max(0, Math.min(value, max))) / max;
      const formattedValue = formatNumber(value) + formatBoundsLabel(bounds?.[row]);
      const bar = { x: left, y, width, height: BAR_HEIGHT - 2, fill: getSeriesColour(index) };
      const valueLabel = renderText(formattedValue, left + width + 4, y + 11, { "font-size": 11 });
      return renderElement("rect", bar, renderTooltip(`${group}, ${name}: ${formattedValue}`)) + valueLabel;
    }),
  ]);
  const boundsWidth = Math.max(
    0,
    ...series.flatMap(({ bounds = [] }) => bounds.map(formatBoundsLabel).map(estimateTextWidth)),
  );
  const width =
    left + Math.max(PLOT_WIDTH + 48 + boundsWidth, ...series.map(({ name }) => estimateTextWidth(name) + 34));
  return renderSvgDocument(title, { width, height: plot.bottom + 52 }, [
    ...renderGrid("x", axis.label, max, plot),
    ...legend,
    ...bars,
  ]);
}
