import { expect, test } from "vitest";
import { dropReasoning, parseFencedBlocks, stripSpecialTokens } from "./reply.ts";

test.each([
  ["<think>a</think>b", "b", false],
  ["a</think>b", "b", false],
  ["[THINK]a[/THINK]b", "b", false],
  ["<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "b", false],
  ["b<think>a", "b", false],
  ["<s><think>a", "<s>", true],
])("removes the reasoning from %j", (reply, answer, unfinished) =>
  expect(dropReasoning(reply)).toEqual({ answer, unfinished }),
);

test.each([
  ["<s>a</s>another document", "a"],
  ["<|im_start|>assistant\na<|im_end|>", "\na"],
  ["a <|begin_of_box|>b<|end_of_box|>", "a b"],
  ["\u001b[1ma\u001b[0m <| b |> c", "a <| b |> c"],
])("strips the special tokens from %j", (reply, text) => expect(stripSpecialTokens(reply)).toBe(text));

test("keeps markers that the caller identifies as quoted", () => {
  expect(stripSpecialTokens('"</s>"</s>', (offset) => offset === 1)).toBe('"</s>"');
});

test("parses indented, nested and unclosed blocks with their language tags", () => {
  const reply = "Use ``` to fence.\n  ```Java\n  a\n  ```\n````md\n```\nb\n```\n````\n~~~\nc~~~\n```sh\nd\n```ts\ne";
  expect(parseFencedBlocks(reply).map(({ language, code, closed }) => [language, code, closed])).toEqual([
    ["java", "a\n", true],
    ["md", "```\nb\n```\n", true],
    ["", "c", true],
    ["sh", "d\n", true],
    ["ts", "e", false],
  ]);
});
