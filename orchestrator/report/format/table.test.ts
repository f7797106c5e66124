import { expect, test } from "vitest";
import { formatCsvRow, formatTable } from "./table.ts";

test("a terminal table aligns wide characters and replaces control characters", () => {
  const rows = [
    ["名前", "n"],
    ["a\x1b[2J\nb", 1],
  ];
  expect(formatTable(rows)).toBe("  名前      n\n  a\uFFFD[2J b   1");
});

test("Markdown cells are escaped, and short rows are padded", () => {
  const lines = formatTable([["pass_rate", "b"], ["a|<b>_x_ [l](u)"]], "markdown").split("\n");
  expect(lines.map((line) => line.replace(/ +/g, " ").replace(/-+/g, "-"))).toEqual([
    "| pass_rate | b |",
    "| - | - |",
    "| a\\|\\<b\\>\\_x\\_ \\[l\\](u) | |",
  ]);
});

test("CSV cells are quoted, and formulas are escaped", () => {
  expect(formatCsvRow(['a,"b"\nc', "=1+1", " @x", "-1+2", "-1.5", -2, null])).toBe(
    `"a,""b""\nc",'=1+1,' @x,'-1+2,-1.5,-2,`,
  );
});

test("LaTeX cells are escaped", () => {
  expect(
    formatTable([["a_b"], ["[1] \\input{x} 5% & ~"]], "latex")
      .replace(/ +/g, " ")
      .split("\n"),
  ).toEqual([
    "\\begin{tabular}{l}",
    "\\toprule",
    "a\\_b \\\\",
    "\\midrule",
    "{[}1{]} \\textbackslash{}input\\{x\\} 5\\% \\& \\textasciitilde{} \\\\",
    "\\bottomrule",
    "\\end{tabular}",
  ]);
});
