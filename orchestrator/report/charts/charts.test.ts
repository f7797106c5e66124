import { expect, it } from "vitest";
import { renderBarChart } from "./bars.ts";
import { renderScatterChart } from "./scatter.ts";

const MARKUP_TEXT = `<script>"a" & 'b'\u0007`;
const percentAxis = { label: "%", max: 100 };

it("draws proportional bars, and no bar for an unknown value", () => {
  const series = [{ name: "s", values: [25, 50, null] }];
  const svg = renderBarChart({ title: "t", axis: percentAxis, groups: ["a", "b", "c"], series });
  const widths = [...svg.matchAll(/width="([\d.]+)"[^>]*><title>\w, s/g)].map(([, width]) => Number(width));
  expect(widths).toEqual([115, 230]);
  expect(svg).toContain(">n/a<");
});

it("positions the labels of coincident points separately", () => {
  const points = Array.from({ length: 80 }, (_, index) => ({ label: `p${index}`, x: 0, y: 0 }));
  const svg = renderScatterChart({ title: "t", x: { label: "x" }, y: { label: "y" }, points });
  const positions = [...svg.matchAll(/<text (x="[\d.]+" y="[\d.]+")[^>]*>p\d+</g)].map(([, position]) => position);
  expect(new Set(positions).size).toBe(80);
  expect(svg).not.toMatch(/NaN|Infinity/);
});

it("escapes markup in every text", () => {
  const axis = { label: MARKUP_TEXT };
  const charts = [
    renderBarChart({ title: MARKUP_TEXT, axis, groups: [MARKUP_TEXT], series: [{ name: MARKUP_TEXT, values: [1] }] }),
    renderScatterChart({ title: MARKUP_TEXT, x: axis, y: axis, points: [{ label: MARKUP_TEXT, x: 1, y: 1 }] }),
  ];
  for (const svg of charts) {
    expect(svg).toContain("&#60;script&#62;&#34;a&#34; &#38; &#39;b&#39; <");
    expect(svg).not.toContain("<script");
  }
});
