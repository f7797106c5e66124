import { expect, test } from "vitest";
import { estimateTokens } from "../../model/cost/token-estimates.ts";
import { fitToWindow } from "./context-window.ts";

/** Each line is two tokens. */
const repeatLine = (letter, count) => `${letter.repeat(5)}\n`.repeat(count);

test("estimates more tokens for digits and non-Latin scripts than for letters", () => {
  expect(["abcdef", "123456", "变量"].map(estimateTokens)).toEqual([2, 6, 2]);
});

test("keeps the lines nearest to the cursor, and the start of the context", () => {
  const context = repeatLine("a", 10) + repeatLine("x", 99);
  const prompt = repeatLine("x", 99) + repeatLine("b", 20);
  const suffix = repeatLine("c", 10) + repeatLine("x", 99);
  expect(fitToWindow({ context, prompt, suffix }, 80)).toEqual({
    context: repeatLine("a", 10),
    prompt: repeatLine("b", 20),
    suffix: repeatLine("c", 10),
  });
});

test("reallocates unused tokens to the other parts", () => {
  const parts = { context: repeatLine("a", 99), prompt: repeatLine("b", 5), suffix: "" };
  expect(fitToWindow(parts, 80)).toEqual({ ...parts, context: repeatLine("a", 35) });
  expect(fitToWindow(parts, 208)).toEqual(parts);
});

test("truncates an oversized line at a code point boundary", () => {
  expect(fitToWindow({ context: "", prompt: `${"😀".repeat(99)}a.`, suffix: "" }, 4).prompt).toBe("😀😀a.");
});
