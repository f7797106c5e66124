import {
  type BoundingBox,
  type ChartAxis,
  computeAxisMax,
  estimateTextWidth,
  FONT_PX,
  formatNumber,
  getSeriesColour,
  renderElement,
  renderGrid,
  renderSvgDocument,
  renderText,
  renderTooltip,
} from "./svg.ts";

const PLOT: BoundingBox = { left: 64, top: 52, right: 564, bottom: 432 };
const RADIUS = 5;
const LINE_HEIGHT = FONT_PX + 3;

export interface ScatterChart {
  title: string;
  x: ChartAxis;
  y: ChartAxis;
  points: { label: string; x: number; y: number }[];
}

function isOverlapping(a: BoundingBox, b: BoundingBox): boolean {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/** Returns the nearest unoccupied box beside a point: first at its height, then alternately further above and below. */
function findLabelPosition(x: number, y: number, width: number, occupiedBoxes: BoundingBox[]): BoundingBox {
  for (let step = 0; ; step++) {
    const top = y - LINE_HEIGHT / 2 + (step % 2 ? -1 : 1) * Math.ceil(step / 2) * LINE_HEIGHT;
    const candidates = [x + 2 * RADIUS, x - 2 * RADIUS - width].map((left) => ({
      left,
      top,
      right: left + width,
      bottom: top + LINE_HEIGHT - 1,
    }));
    const isInsidePlot = (box: BoundingBox): boolean =>
      box.left > PLOT.left &&
      box.top > PLOT.top - LINE_HEIGHT &&
      (box.bottom <= PLOT.bottom || box.left > PLOT.right + 16);
    // Once every position in the plot is occupied, the remaining labels go below it.
    const allowed = candidates.filter((box) => isInsidePlot(box) || box.top > PLOT.bottom + 48);
    const freeBox = allowed.find((box) => box.left > 0 && !occupiedBoxes.some((other) => isOverlapping(box, other)));
    if (freeBox) return freeBox;
  }
}

/** Renders an SVG image of labelled points with non-negative coordinates. Labels never overlap. */
export function renderScatterChart(chart: ScatterChart): string {
  const [xMax, yMax] = (["x", "y"] as const).map((name) =>
    computeAxisMax(
      chart[name],
      chart.points.map((point) => point[name]),
    ),
  ) as [number, number];
  const dots = chart.points.map((point) => ({
    point,
    cx: PLOT.left + (PLOT.right - PLOT.left) * Math.min(1, Math.max(0, point.x / xMax)),
    cy: PLOT.bottom - (PLOT.bottom - PLOT.top) * Math.min(1, Math.max(0, point.y / yMax)),
  }));
  const occupiedBoxes = dots.map(({ cx, cy }) => ({
    left: cx - RADIUS,
    top: cy - RADIUS,
    right: cx + RADIUS,
    bottom: cy + RADIUS,
  }));
  const marks = dots.map(({ point: { label, x, y }, cx, cy }, index) => {
    const box = findLabelPosition(cx, cy, estimateTextWidth(label), occupiedBoxes);
    occupiedBoxes.push(box);
    const [edge, anchor] = box.left > cx ? [box.left, "start"] : [box.right, "end"];
    const middle = box.top + LINE_HEIGHT / 2;
    const fill = getSeriesColour(index);
    return [
      renderElement("line", { x1: cx, y1: cy, x2: edge, y2: middle, stroke: fill }),
      renderElement(
        "circle",
        { cx, cy, r: RADIUS, fill },
        renderTooltip(`${label}: ${formatNumber(x)}, ${formatNumber(y)}`),
      ),
      renderText(label, edge, middle + 4, { "text-anchor": anchor }),
    ].join("");
  });
  const size = {
    width: 16 + Math.max(PLOT.right + 16, ...occupiedBoxes.map(({ right }) => right)),
    height: 8 + Math.max(PLOT.bottom + 44, ...occupiedBoxes.map(({ bottom }) => bottom)),
  };
  const axes = [...renderGrid("x", chart.x.label, xMax, PLOT), ...renderGrid("y", chart.y.label, yMax, PLOT)];
  return renderSvgDocument(chart.title, size, [...axes, ...marks]);
}
