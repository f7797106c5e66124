import { expect, test } from "vitest";
import { extractCode } from "./code-extraction.ts";

const CODE = "def f(age):\n    return age\n";
const formatCodeBlock = (code, tag = "python") => `\`\`\`${tag}\n${code}\`\`\`\n`;
const CODE_WITH_FENCED_DOCSTRING = `def f(age):\n    """\n${formatCodeBlock("def g(): pass\n")}"""\n    return age\n`;

test.each([
  [
    "the first block tagged python",
    formatCodeBlock("def a(): 0\n", "text") + formatCodeBlock(CODE) + formatCodeBlock("def b(): 0\n"),
    CODE,
  ],
  ["an untagged block", `Solution\n${formatCodeBlock(CODE, "")}`, CODE],
  ["the block with a function", formatCodeBlock("import math\n") + formatCodeBlock(CODE), CODE],
  ["the answer after the reasoning", `<think>${formatCodeBlock("def a(): 0\n")}</think>${formatCodeBlock(CODE)}`, CODE],
  ["code between sentences", `Here is the function:\n${CODE}It returns the age.`, CODE],
  ["a program with a fence in its docstring", CODE_WITH_FENCED_DOCSTRING, CODE_WITH_FENCED_DOCSTRING],
  ["invalid code unchanged", `${CODE}    if (\n`, `${CODE}    if (\n`],
])("extracts %s", async (_, content, code) => {
  expect(await extractCode({ content }, false)).toEqual({ code, cutOff: false });
});

test("prepends the prompt suffix to a base model's completion, and detects code truncated at the token limit", async () => {
  expect((await extractCode({ content: CODE.slice(3), continues: true }, false)).code).toBe(CODE);
  expect((await extractCode({ content: `\`\`\`python\n${CODE}`, truncated: true }, false)).cutOff).toBe(true);
  expect((await extractCode({ content: `${formatCodeBlock(CODE)}It ret`, truncated: true }, false)).cutOff).toBe(false);
});
