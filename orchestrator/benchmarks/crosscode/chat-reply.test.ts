import { expect, test } from "vitest";
import { extractCompletion } from "./chat-reply.ts";

const PROMPT = "def f(a):\n    b = a.copy()\n\n    return b.";

test.each([
  ["sum(1)", "sum(1)", []],
  ["Here:\n```python\nsum(1)\n```\nIt adds.", "sum(1)", ["fence"]],
  ["`sum(1)`", "sum(1)", ["fence"]],
  ["<think>```\nno\n```</think>\n```\nsum(1)", "sum(1)", ["reasoning", "fence"]],
  ["<think>```\nsum(1)\n```", "", ["reasoning"]],
  ['split("</s>")<|im_end|>', 'split("</s>")', ["special_tokens"]],
  ["return b.<CURSOR>sum(1)", "sum(1)", ["cursor", "repeated_prompt"]],
  ["```\nb = a.copy()\nreturn b.sum(\n  1)\n```", "sum(\n  1)", ["fence", "repeated_prompt"]],
  ["sum(1)\nreturn b.max()", "sum(1)\nreturn b.max()", []],
])("extracts the completion from %j", (reply, text, repairs) => {
  expect(extractCompletion(reply, PROMPT, "<CURSOR>")).toEqual({ text, repairs });
});

test("drops repeated lines when the cursor begins a line", () => {
  expect(extractCompletion("int a;\nB b;", "class C {\n  int a;\n  ", "<CURSOR>").text).toBe("B b;");
  expect(extractCompletion("B b;\nint a;", "class C {\n  int a;\n  ", "<CURSOR>").text).toBe("B b;\nint a;");
});

test.each([
  ["x = f(self.", "self.size)", "size)"],
  ["return this.items.", "this.items.length;", "length;"],
  ["now = datetime.", "datetime.now()", "datetime.now()"],
  ["x = self.model.", "model.layers", "model.layers"],
])("after the prompt %j, the reply %j gives the completion %j", (prompt, reply, text) =>
  expect(extractCompletion(reply, prompt, "<CURSOR>").text).toBe(text),
);
