import { expect, test } from "vitest";
import { createLineValidator } from "./grammar.ts";
import { splitLogicalLines } from "./lines.ts";
import { countValidLines } from "./structure.ts";

async function isValidProgram(source) {
  const lines = splitLogicalLines(source);
  return countValidLines(lines, await createLineValidator()) === lines.length;
}

test.each([
  "for x, in y: pass",
  "x = *[1], 2",
  "x = 1e05 + 01.5 + 1_01",
  "match = case = type = print = 1",
  "match x:\n  case [a, *b] if a: pass\n  case None as z:\n    pass",
  "try: pass\nexcept (A, B) as e: raise C from e\nelse: pass\nfinally: pass",
  "async def f():\n  async with a as b:\n    return [x async for x in await y]",
  "x = 1 + \\\n  2",
  "x = 'a\\\nb' r'\\''",
  "é = lambda: (yield)",
])("accepts %j, as CPython does", async (source) => expect(await isValidProgram(source)).toBe(true));

test.each([
  'print "a"',
  "x = 010",
  "a <> b",
  "x =\n1",
  "x = return",
  "Explanation:",
  "return sorted(x, key=lambda y: y)",
  "def f():\n  break",
  "def f():\n# nothing",
  "if a:\n    b\n  c",
  "if a:\n\tb\n        c",
  "a\n  b",
  "try:\n  a\nb",
  "a\nelse:\n  b",
  "@cache\nx = 1",
  "x = (1,\ndef f(): pass",
])("rejects %j, as CPython does", async (source) => expect(await isValidProgram(source)).toBe(false));
