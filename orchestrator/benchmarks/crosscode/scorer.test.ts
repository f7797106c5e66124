import { expect, test } from "vitest";
import { computeEditSimilarity, roundHalfToEven, scorePrediction } from "./scorer.ts";
import { readSettings } from "./settings.ts";

const { keywords } = await readSettings();
const scoreText = (language, prediction, groundtruth = "", prompt = "") =>
  scorePrediction(prediction, { prompt, groundtruth }, language, keywords[language]);

test.each([
  ["at the first newline", "x = a.", "b()  \ny = 2\n", "b()"],
  ["after brackets close", "x = a.", "b(\n  1,\n)\ny = 2\n", "b(\n  1,\n)"],
  ["after a block's header", "if a.", "b:\n    pass\n", "b:"],
  ["after a continued line", "x = a.", "b + \\\n  2\ny = 3\n", "b + \\\n  2"],
  ["at a comment that ends in a backslash", "x = a.", "b # \\\ny = 3\n", "b "],
  ["not before its first character", "x = a", "\ny = 2\nz = 3", "\ny = 2"],
  [
    "only after a try statement has its handler",
    "try:\n    a.",
    "b()\n    c()\nexcept E:\n    d()\n",
    "b()\n    c()\nexcept E:",
  ],
  ["after a finished try", "try:\n    a()\nfinally:\n    b.", "c()\nd()\n", "c()"],
  ["nowhere when the prompt has a syntax error", "x = = 1\ny = a.", "b()\nz = 2\n", "b()\nz = 2\n"],
  ["after characters outside the BMP", "s = '😀'\nx = a.", "b('😀')\ny = 2", "b('😀')"],
])("truncates a Python prediction %s", async (_, prompt, prediction, pred) => {
  expect((await scoreText("python", prediction, "", prompt)).details.pred).toBe(pred);
});

test.each([
  ["a();\nb();", "a();"],
  ["a) {\n  b();", "a) {"],
  ['log("a;b");', 'log("a;'],
  ["}\nb();\nc();", "}\nb();\nc();"],
  ['get("http://a") ', 'get("http:'],
])("truncates the Java prediction %j as the official scorer does", async (prediction, pred) => {
  expect((await scoreText("java", prediction)).details.pred).toBe(pred);
});

test("exact match ignores indentation, blank lines and comments, and never truncates the ground truth", async () => {
  expect((await scoreText("csharp", "a(\n\n    b);", "a( // first\r\n b);")).metrics.em).toBe(1);
  expect((await scoreText("csharp", "a( b);", "a(b);")).metrics.em).toBe(0);
  expect((await scoreText("csharp", "a(); b();", "a(); b();")).metrics.em).toBe(0);
});

test.each([
  ["", " ", 100],
  ["", "a", 0],
  ["abcd", "abxd", 75],
  ["😀a", "😀b", 50],
  ["abcdefgh", "a1234567", 12],
  ["abcdefgh", "abc12345", 38],
  ["a\x85", "a", 100],
  ["a\ufeff", "a", 67],
])("the edit similarity of %j and %j is %i", (a, b, similarity) => {
  expect(computeEditSimilarity(a, b)).toBe(similarity);
});

test("identifier extraction excludes strings, numbers and keywords", async () => {
  const { details, metrics } = await scoreText("java", 'new A(b, "c \\" d", 1e, null, b, éa, aé);', "A(x, null);");
  expect(details.pred_ids).toEqual(["A", "b", "null", "b", "aé"]);
  expect(metrics).toMatchObject({ id_em: 0, id_precision: 2 / 4, id_recall: 2 / 3, id_f1: 4 / 7 });
  expect((await scoreText("java", "1;", "2;")).metrics).toMatchObject({ id_em: 1, id_precision: 0, id_f1: 0 });
});

test("rounds totals half to even, as Python does", () => {
  expect([3.125, 9.375, 2.675, 60.286].map((value) => roundHalfToEven(value, 2))).toEqual([3.12, 9.38, 2.67, 60.29]);
});
