import { expect, test } from "vitest";
import { classifyReply, extractFirstCodeBlock, parseEvaluation } from "./replies.ts";

test.each([
  ["Sure:\n```py\na\n```\n```python\nb\n```", "a"],
  ["Here: ```python\na\n```", "a"],
  ["I will use ``` fences. Ready?\n```\na\n```", "a"],
  ["<think>\n```\na\n```\n</think>\n```\nb\n```", "b"],
  ["Is ```x``` a list?", undefined],
  ["```python\na", undefined],
])("the first block of %j is %j", (reply, code) => {
  expect(extractFirstCodeBlock(reply)).toBe(code);
});

test("classifies replies without a code block", () => {
  expect([" \n", "def f(x):\n  pass", "Which one?"].map(classifyReply)).toEqual([
    "empty",
    "unfenced_code",
    "questions",
  ]);
});

test.each([
  ["QUALITY=3\nANSWERS=```Two.```", 3, "Two."],
  ["ANSWERS = ```\nTwo.\n```\nQUALITY 2", 2, "Two."],
  ["**QUALITY:** 3\n**ANSWERS:**\n```\nTwo.\n```", 3, "Two."],
  ["QUALITY=<1, 2 or 3>", null, ""],
  ["QUALITY=7", null, ""],
  ["I cannot say.", null, ""],
])("the evaluation %j has grade %j and answers %j", (reply, quality, answer) => {
  expect(parseEvaluation(reply, false)).toMatchObject({ quality, answer });
});

test("maps grades of the grade-only prompt to the 1 to 3 scale", () => {
  const replies = ["QUESTION=0", "QUESTION=1\nQUALITY=1", "QUESTION=1\nQUALITY=2"];
  expect(replies.map((reply) => parseEvaluation(reply, true).quality)).toEqual([1, 2, 3]);
});
