import { describe, expect, test } from "vitest";
import { repairProgram } from "./repair.ts";

const STUB = 'def f(xs: List[int]) -> int:\n    """Adds up the doubles."""\n';
const IMPORT = "from typing import List\n";
const HELPER = "\ndef double(x):\n    return 2 * x\n";
const PROMPT = `${IMPORT}${HELPER}\n${STUB}`;
const BODY = "    total = 0\n    for x in xs:\n        total += 2 * x\n    return total\n";
const CORRECT_CODE = `def f(xs):\n${BODY}`;
const INCORRECT_CODE = "def f(xs):\n    return 0\n";

const formatCodeBlock = (code, tag = "python") => `\`\`\`${tag}\n${code}\`\`\`\n`;
const repairChatReply = (reply, overrides = {}) =>
  repairProgram({ prompt: PROMPT, entryPoint: "f", reply, continues: false, ...overrides });
const repairCompletion = (reply, overrides = {}) => repairChatReply(reply, { continues: true, ...overrides });
const createResult = (program, ...repairs) => ({ program, repairs });

describe("leaves valid code unchanged", () => {
  test.each([
    ["markers in strings", 'def f(xs):\n    return "</think> <|endoftext|> ``` retrun"'],
    ["a fence in a docstring", 'def f(xs):\n    """\n```python\nf([])\n```\n</think>\n"""\n    return 1\n'],
    ["markers in comments", "def f(xs):\n    return 1  # </s> retrun\n# </think>"],
    ["a name that looks like a typo", "def f(retrun):\n    retrun(1)\n    return retrun\n"],
    ["tabs and CRLF", "def f(xs):\r\n\tif xs:\r\n\t\treturn 1\r\n\treturn 0\r\n"],
    ["brackets that ignore indentation", "def f(xs):\n  return (1 +\n2)\n"],
    ["Python 3.12's nested quotes", 'def f(xs):\n    return f"{xs["a"]}"\n'],
    ["a main guard", `${CORRECT_CODE}if __name__ == "__main__":\n    print(f(input()))\n`],
    ["harmless extras", `import os\n${CORRECT_CODE}LIMIT = 10**9\nprint("done")\ndef unused(x):\n    print(f(x))\n`],
    [
      "a table filled afterwards",
      "def f(n):\n    return T[n]\nT, N = [], 9\nfor i in range(N):\n    T.append(i)\nT[0] = 1\n",
    ],
    ["a set-up call", "def f(n):\n    return T[n]\ndef init():\n    global T\n    T = [1]\ninit()\n"],
    ["a recursion limit", `${CORRECT_CODE}import sys\nsys.setrecursionlimit(10**6)\n`],
    ["a wrapped entry point", `${CORRECT_CODE}import functools\nf = functools.cache(f)\nf.calls = 0\n`],
    [
      "a warmed cache",
      "from functools import cache\n@cache\ndef f(n):\n    return n and f(n - 1)\nfor i in range(5000):\n    f(i)\n",
    ],
    ["a name used in an f-string", 'def f(n):\n    return f"{n}{UNIT}"\nimport os\nUNIT = os.sep\n'],
    ["a lambda", "f = lambda xs: sum(xs)\n"],
    ["its own star import", "from typing import *\ndef f(xs: List[int]):\n    return 1\n"],
    ["a local named like the prompt's helper", "def f(xs):\n    double = 2\n    return double\n"],
    ["a second whole attempt", INCORRECT_CODE + CORRECT_CODE],
  ])("with %s", async (_, reply) => expect(await repairChatReply(reply)).toEqual(createResult(reply)));

  test("with a body or a repeated function after the prompt", async () => {
    for (const reply of [BODY, CORRECT_CODE, ""])
      expect(await repairCompletion(reply)).toEqual(createResult(PROMPT + reply));
  });
});

describe("reasoning, usage examples and special tokens", () => {
  test("uses only the text after an unmatched </think>", async () => {
    const reply = `Let's try """this:\n${formatCodeBlock(INCORRECT_CODE)}That's wrong.</think>It's:\n${formatCodeBlock(CORRECT_CODE)}`;
    expect(await repairChatReply(reply)).toEqual(createResult(CORRECT_CODE, "reasoning", "fence"));
    expect((await repairChatReply(`${formatCodeBlock(CORRECT_CODE)}</think>\nI give up.`)).program).not.toContain(
      "def f",
    );
  });

  test("flags unterminated reasoning and ignores its drafts", async () => {
    expect(await repairChatReply(`<think>\n${formatCodeBlock(CORRECT_CODE)}But`, { truncated: true })).toEqual(
      createResult("", "unfinished_reasoning"),
    );
  });

  test("finds the end of reasoning that contains a comment or an unmatched quote", async () => {
    expect(await repairChatReply(`<think>\n# done</think>\n${CORRECT_CODE}`)).toEqual(
      createResult(`\n${CORRECT_CODE}`, "reasoning"),
    );
    const code = 'def f(xs):\n    """\n    Adds.\n    """\n    return 1\n';
    expect((await repairChatReply(`<think>\nIt ends in\n"""\n</think>\n${formatCodeBlock(code)}`)).program).toBe(code);
  });

  test("keeps imports, helpers and constants when removing a trailing print", async () => {
    const code = `import functools\nA, B = 1, 2\n@functools.cache\ndef g(n):\n    yield n * A\ndef f(xs):\n    def inner(x):\n        return next(g(x)) * B\n    return sum(map(inner, xs))\n`;
    expect(await repairChatReply(formatCodeBlock(`${code}print(f([1]))\n`))).toEqual(
      createResult(code, "fence", "trailing_code"),
    );
  });

  test.each(["<|endoftext|>", "</s>", "<|im_end|>\n", "<｜end▁of▁sentence｜>", `<|endoftext|>${INCORRECT_CODE}`])(
    "strips the special token from a completion that ends in %j",
    async (end) =>
      expect(await repairCompletion(BODY.trimEnd() + end)).toEqual(createResult(PROMPT + BODY, "special_tokens")),
  );
});

describe("fences and prose", () => {
  test.each([
    [
      "a longer usage example",
      `${formatCodeBlock(CORRECT_CODE)}Use it:\n${formatCodeBlock("sum = f([1])\nprint(sum)\n".repeat(9))}${formatCodeBlock("2\n", "text")}`,
    ],
    [
      "a correction",
      `${formatCodeBlock(INCORRECT_CODE)}Wait, that is wrong. Alternatively:\n${formatCodeBlock(CORRECT_CODE)}`,
    ],
    [
      "a variant offered afterwards",
      `${formatCodeBlock(CORRECT_CODE)}If you want zero instead:\n${formatCodeBlock(INCORRECT_CODE)}`,
    ],
    [
      "a warning example",
      `${formatCodeBlock(CORRECT_CODE)}It adds. A common mistake is to write:\n${formatCodeBlock(INCORRECT_CODE)}`,
    ],
    [
      "a naive version afterwards",
      `${formatCodeBlock(CORRECT_CODE)}For comparison, the naive version:\n${formatCodeBlock(INCORRECT_CODE)}`,
    ],
    [
      "a naive version first",
      `${formatCodeBlock(INCORRECT_CODE)}The naive version is slow, so:\n${formatCodeBlock(CORRECT_CODE)}`,
    ],
    [
      "a remark on the first version",
      `${formatCodeBlock(INCORRECT_CODE)}That is the wrong approach. Try:\n${formatCodeBlock(CORRECT_CODE)}`,
    ],
    [
      "an excerpt",
      `${formatCodeBlock(CORRECT_CODE)}First:\n${formatCodeBlock("def f(xs):\n    if not xs:\n        return 0\n    ...\n")}`,
    ],
    [
      "an excerpt with a comment",
      `${formatCodeBlock(CORRECT_CODE)}${formatCodeBlock("def f(xs):\n    if xs: return 0\n    # ... as above\n")}`,
    ],
    [
      "pseudocode",
      `${formatCodeBlock(CORRECT_CODE)}In outline:\n${formatCodeBlock("def f(xs):\n    return doubles\n", "text")}`,
    ],
    ["code on the fence's line", `\`\`\`${CORRECT_CODE}\`\`\``],
    ["prose, fence and code on one line", `Answer: \`\`\`${CORRECT_CODE}\`\`\``],
    ["code after the fence's tag", `\`\`\`python ${CORRECT_CODE}\`\`\``],
    ["a restated stub", `${formatCodeBlock(CORRECT_CODE)}The signature was:\n${formatCodeBlock(STUB)}`],
    [
      "a truncated second definition",
      `${formatCodeBlock(CORRECT_CODE)}Faster:\n\`\`\`python\ndef f(xs):\n    if not xs:\n        return 0\n    return sum(`,
    ],
    ["no closing fence", `Sure! \`\`\`py\n${CORRECT_CODE}`],
    ["no opening fence", `${CORRECT_CODE}\`\`\`\nThat's all (really.\n`],
    ["a fence in a list", `1. Code:\n${formatCodeBlock(CORRECT_CODE).replace(/^(?=.)/gm, "   ")}`],
  ])("extracts the solution from a reply with %s", async (_, reply) =>
    expect(await repairChatReply(reply)).toEqual(createResult(CORRECT_CODE, "fence")),
  );

  test("preserves CRLF line endings in a fenced block", async () => {
    const convertToCrlf = (text) => text.replaceAll("\n", "\r\n");
    expect(await repairChatReply(convertToCrlf(`Here:\n${formatCodeBlock(CORRECT_CODE)}Done.`))).toEqual(
      createResult(convertToCrlf(CORRECT_CODE), "fence"),
    );
  });

  test("a fence or token in the block's strings does not end it", async () => {
    const code = 'def f(xs):\n    return """\n```\n</think></s>\n"""\n';
    expect(await repairChatReply(`Here:\n${formatCodeBlock(code)}`)).toEqual(createResult(code, "fence"));
  });

  test("helpers and imports come from other blocks", async () => {
    const helper = "def g(x):\n    return math.floor(x)\n";
    const main = "def f(xs):\n    return g(xs[0])\n";
    const reply = `${formatCodeBlock(main)}It needs:\n${formatCodeBlock(`${helper}print(g(1))\n`)}and\n${formatCodeBlock("import math\n")}`;
    expect(await repairChatReply(reply)).toEqual(createResult(`import math\n${main}${helper}`, "fence"));
  });

  test("uses a later block's correction of a helper, but not its alternative", async () => {
    const first = "def g(x):\n    return 0\n";
    const second = "def g(x):\n    return 1\n";
    const main = "def f(xs):\n    return g(xs)\n";
    const buildReply = (introduction) => `${formatCodeBlock(first + main)}${introduction}\n${formatCodeBlock(second)}`;
    expect(await repairChatReply(buildReply("Oops, g has a bug. It should be:"))).toEqual(
      createResult(second + main, "fence"),
    );
    expect(await repairChatReply(buildReply("Alternatively:"))).toEqual(createResult(first + main, "fence"));
  });

  test.each(["<solution>", "[PYTHON] ", '<pre><code class="python">'])("code straight after %s", async (tag) => {
    const code = "import math\ndef f(ys):\n    return math.fsum(ys)\n";
    expect((await repairChatReply(tag + code)).program).toBe(code);
  });

  test("removes unfenced prose, even if it parses", async () => {
    expect(await repairChatReply(`Here's how:\nSolution\n${CORRECT_CODE}It adds (twice\n`)).toEqual(
      createResult(CORRECT_CODE, "prose", "trailing_code"),
    );
  });

  test("restores only the missing dependencies from the prompt", async () => {
    const code = "def f(xs: List[int]):\n    return sum(map(double, xs))\n";
    expect(await repairChatReply(code)).toEqual(createResult(IMPORT + HELPER + code, "prompt_restored"));
  });

  test("attaches a fenced function body to the prompt", async () => {
    expect(await repairChatReply(`Fill in:\n${formatCodeBlock(BODY)}`)).toEqual(
      createResult(PROMPT + BODY, "prompt_restored", "fence"),
    );
    expect(await repairCompletion(`Fill in:\n${formatCodeBlock(BODY)}`)).toEqual(createResult(PROMPT + BODY, "fence"));
  });

  test("extracts the code from a stored transcript", async () => {
    expect((await repairChatReply(`[INST] Write f. [/INST] Sure:\n${formatCodeBlock(CORRECT_CODE)}</s>`)).program).toBe(
      CORRECT_CODE,
    );
  });

  test("repairs the indentation of a solution that starts with the prompt", async () => {
    expect(await repairChatReply(`${PROMPT}${BODY.trimStart()}`)).toEqual(createResult(PROMPT + BODY, "indentation"));
  });
});

describe("trailing code", () => {
  test.each([
    ["def g(x):\n    for y in", "cut_tail"],
    ["    try:\n        xs.sort()\n", "cut_tail"],
    ['"""\nNext task', "cut_tail"],
    ["print f(1)\n", "prose"],
    ["assert f([1]) == 3\n", "trailing_code"],
    ["xs = input()\nfor x in xs:\n    print(f(x))\n", "trailing_code"],
    ["import flask\napp = flask.Flask()\n@app.route()\ndef page():\n    return 1\n", "trailing_code"],
    ["while True:\n    pass\n", "trailing_code"],
    ["def f(xs):\n    pass\n", "redefinition"],
    ["from solution import f\n", "redefinition"],
  ])("removes %j", async (tail, repair) =>
    expect(await repairCompletion(BODY + tail)).toEqual(createResult(PROMPT + BODY, repair)),
  );

  test("removes a usage example of an entry point that shadows a built-in", async () => {
    const code = "def sum(a, b):\n    return a + b\n";
    expect(await repairChatReply(`${code}print(sum(1))\n`, { entryPoint: "sum" })).toEqual(
      createResult(code, "trailing_code"),
    );
  });

  test("keeps a base model's first answer when it continues generating", async () => {
    expect((await repairCompletion(`${BODY}\`\`\`\nOr:\n${formatCodeBlock(INCORRECT_CODE)}`)).program).toBe(
      PROMPT + BODY,
    );
  });

  test("drops a redefinition truncated at the token limit", async () => {
    const result = await repairCompletion(`${BODY}def f(xs):\n    return su`, { truncated: true });
    expect(result).toEqual(createResult(PROMPT + BODY, "redefinition"));
  });

  test("a __future__ import moves above the prompt", async () => {
    const future = "from __future__ import annotations\n";
    expect(await repairCompletion(future + CORRECT_CODE)).toEqual(
      createResult(future + PROMPT + CORRECT_CODE, "future_import"),
    );
  });
});

describe("indentation", () => {
  test.each([
    ["an unindented first line", BODY.trimStart()],
    ["an under-indented first line", BODY.slice(1)],
    ["an unindented body", BODY.replace(/^ {4}/gm, "")],
    ["tabs", BODY.replaceAll("    ", "\t")],
    ["tabs among spaces", BODY.replace("        ", "\t\t")],
    ["a line one column off", BODY.replace("    return", "     return")],
    ["an unindented return", BODY.replace("    return", "return")],
  ])("repairs %s", async (_, reply) =>
    expect(await repairCompletion(reply)).toEqual(createResult(PROMPT + BODY, "indentation")),
  );

  test("indents an unindented body past an early return", async () => {
    const body = `    if not xs: return 0\n${BODY}`;
    expect(await repairCompletion(body.replace(/^ {4}/gm, ""))).toEqual(createResult(PROMPT + body, "indentation"));
  });

  test("preserves the nesting of two-space indentation", async () => {
    const twoSpaceBody = BODY.replaceAll("    ", "  ");
    for (const reply of [twoSpaceBody, twoSpaceBody.trimStart()])
      expect((await repairCompletion(reply)).program).toBe(PROMPT + BODY.replace("        ", "      "));
  });

  test("dedents a uniformly indented function", async () => {
    expect(await repairChatReply(CORRECT_CODE.replace(/^(?=.)/gm, "  "))).toEqual(
      createResult(CORRECT_CODE, "indentation"),
    );
  });

  test("does not indent the contents of multi-line strings", async () => {
    expect((await repairCompletion('s = """a\nb"""\nreturn s\n')).program).toBe(
      `${PROMPT}    s = """a\nb"""\n    return s\n`,
    );
  });
});

describe("keyword typos", () => {
  test.each([
    ["return total", "retrun total"],
    ["for x in", "fro x in"],
    ["x in xs", "x ni xs"],
    ["def f", "dfe f"],
  ])("restores %s from %s", async (keywordText, typoText) => {
    expect(await repairChatReply(CORRECT_CODE.replace(keywordText, typoText))).toEqual(
      createResult(CORRECT_CODE, "keyword_typo"),
    );
  });

  test("corrects a misspelled return that parses as a call to an undefined name", async () => {
    expect(await repairCompletion('    retrun ("retrun")\n')).toEqual(
      createResult(`${PROMPT}    return ("retrun")\n`, "keyword_typo"),
    );
  });
});

test.each([
  ["a bracket too many", "    if len(xs)):\n        return 1\n    return 0\n"],
  ["a block whose end is unknown", "    for x in xs:\n    x += 1\n    return x\n"],
  ["a misspelt name", "    return lenght(xs)\n"],
  ["truncation before any return", "    total = 0\n    for x in"],
  ["a refusal", "I cannot help with that."],
])("makes no repair for %s", async (_, reply) =>
  expect(await repairCompletion(reply)).toEqual(createResult(PROMPT + reply)),
);

test.each(["(", "`", "```\n", "<think></think>", "'", 'f"{', "a b\n", "x = 1\n", "1,", " "])(
  "keeps the answer when followed by many repetitions of %j",
  async (piece) => expect((await repairCompletion(BODY + piece.repeat(20_000))).program).toContain(BODY),
);
