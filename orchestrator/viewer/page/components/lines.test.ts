import { expect, test } from "vitest";
import { sanitizeTerminalOutput } from "../../terminal-output.ts";
import { getActionDiff } from "./file-diff.ts";
import { collapseText, sanitizePlainText } from "./lines.ts";

test("output is stripped of colours and overwritten progress, and a command's control characters stay visible", () => {
  const text = "\x1b[1;31mred\x1b[0m\r\n10%\r50%\r100%\r\n\x1b[2Jdone";
  expect(sanitizeTerminalOutput(text)).toBe("red\n100%\ndone");
  expect(sanitizePlainText("rm -r data\recho hi\r\n")).toBe("rm -r data\uFFFDecho hi\n");
});

test("a long text is collapsed between its head and tail, even when it is one line", () => {
  const createNumberedLines = (count) => Array.from({ length: count }, (_, index) => index + 1).join("\n");
  expect(collapseText(createNumberedLines(7), 2, 1)).toBeUndefined();
  expect(collapseText(createNumberedLines(50), 2, 1)).toEqual({ head: "1\n2", tail: "50", hidden: 47 });
  const { head, tail } = collapseText(`<${"x".repeat(1e6)}>`, 2, 1);
  expect([head.length, head[0], tail.length, tail.at(-1)]).toEqual([400, "<", 200, ">"]);
});

test("a diff uses the recorded file contents if present, and otherwise the action's arguments", () => {
  expect(getActionDiff("edit", {}, { old_content: "a\nb\n", new_content: "a\nc\n" })).toBe(
    "@@ -1,2 +1,2 @@\n a\n-b\n+c",
  );
  expect(getActionDiff("edit", { file_text: "a\nb" }, {})).toBe("+a\n+b");
  expect(getActionDiff("edit", { old_str: "a" }, {})).toBe("-a");
  expect(getActionDiff("message", { content: "a" }, {})).toBe("");
});
