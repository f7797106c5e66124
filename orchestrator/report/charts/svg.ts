/** The Okabe-Ito palette, which is distinguishable with colour blindness. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555", "#b8a900"];
const GRID_STEP_COUNT = 5;
export const FONT_PX = 12;

export type SvgAttributes = Record<string, string | number>;

export interface ChartAxis {
  label: string;
  /** The axis runs from 0 to `max`. The default is a round number at or above every value. */
  max?: number;
}

export interface BoundingBox {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

export function getSeriesColour(index: number): string {
  return COLOURS[index % COLOURS.length] as string;
}

/** Control characters are invalid in XML, even as character references, so they become spaces. */
function escapeXml(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Bidi_Control}\p{Cs}\uFFFE\uFFFF]/gu, " ")
    .replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** `children` is inserted as markup, without escaping. */
export function renderElement(name: string, attributes: SvgAttributes, children = ""): string {
  const pairs = Object.entries(attributes).map(
    ([key, value]) => ` ${key}="${typeof value === "number" ? Number(value.toFixed(1)) : escapeXml(value)}"`,
  );
  return `<${name}${pairs.join("")}>${children}</${name}>`;
}

export function renderText(content: string, x: number, y: number, attributes: SvgAttributes = {}): string {
  return renderElement("text", { x, y, ...attributes }, escapeXml(content));
}

export function renderTooltip(content: string): string {
  return renderElement("title", {}, escapeXml(content));
}

/** Overestimates, because the viewer's font is unknown. */
export function estimateTextWidth(content: string): number {
  return [...content].length * FONT_PX * 0.62;
}

export function formatNumber(value: number): string {
  return String(Number(value.toFixed(Math.abs(value) < 1 ? 2 : 1)));
}

export function computeAxisMax(axis: ChartAxis, values: number[]): number {
  if (axis.max) return axis.max;
  const step = Math.max(...values, 0) / GRID_STEP_COUNT || 1 / GRID_STEP_COUNT;
  const unit = 10 ** Math.floor(Math.log10(step));
  return GRID_STEP_COUNT * unit * ([1, 2, 4, 5].find((factor) => factor * unit >= step) ?? 10);
}

/** Renders the grid lines, their tick values and the axis label. */
export function renderGrid(
  direction: "x" | "y",
  label: string,
  max: number,
  { left, top, right, bottom }: BoundingBox,
): string[] {
  const lines = Array.from({ length: GRID_STEP_COUNT + 1 }, (_, step) => {
    const x = left + ((right - left) * step) / GRID_STEP_COUNT;
    const y = bottom - ((bottom - top) * step) / GRID_STEP_COUNT;
    const value = String(Number(((max * step) / GRID_STEP_COUNT).toPrecision(3)));
    const stroke = step === 0 ? "#666" : "#e2e2e2";
    return direction === "x"
      ? renderElement("line", { x1: x, x2: x, y1: top, y2: bottom, stroke }) +
          renderText(value, x, bottom + 17, { "text-anchor": "middle" })
      : renderElement("line", { x1: left, x2: right, y1: y, y2: y, stroke }) +
          renderText(value, left - 7, y + 4, { "text-anchor": "end" });
  });
  const caption =
    direction === "x"
      ? renderText(label, (left + right) / 2, bottom + 38, { "text-anchor": "middle" })
      : renderText(label, -(top + bottom) / 2, left - 42, { "text-anchor": "middle", transform: "rotate(-90)" });
  return [...lines, caption];
}

/** Renders a complete SVG image. It has an opaque background, so that it is legible on light and dark pages. */
export function renderSvgDocument(title: string, size: { width: number; height: number }, parts: string[]): string {
  const width = Math.ceil(Math.max(size.width, estimateTextWidth(title) * 1.3 + 32));
  const height = Math.ceil(size.height);
  const content = [
    renderTooltip(title),
    renderElement("rect", { width, height, rx: 6, fill: "#fff" }),
    renderText(title, 16, 26, { "font-size": 15, "font-weight": "bold" }),
    ...parts,
  ];
  const rootAttributes = {
    xmlns: "http://www.w3.org/2000/svg",
    width,
    height,
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
  };
  const font = { "font-family": "Helvetica, Arial, sans-serif", "font-size": FONT_PX, fill: "#222" };
  return `${renderElement("svg", { ...rootAttributes, ...font }, `\n${content.join("\n")}\n`)}\n`;
}
