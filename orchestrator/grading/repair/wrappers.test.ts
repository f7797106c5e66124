import { describe, expect, test } from "vitest";
import { repairProgram } from "./repair.ts";

const PROMPT = 'from typing import List\ndef f(xs: List[int]):\n    """Sums the doubles."""\n';
const BODY = '    """\n    >>> f([1])\n    2\n    """\n    return sum(2 * x for x in xs if x > 0)\n';
const CODE = `def f(xs):\n${BODY}`;
const CLASS =
  "class Solution:\n    def double(self, x):\n        return 2 * x\n    def f(self, xs: List[int]):\n        return sum(map(self.double, xs))\n";

const createFence = (code, tag = "python") => `\`\`\`${tag}\n${code}\n\`\`\`\n`;
const createBlockquote = (text) => text.replace(/^(?=.)/gm, "> ");
const createAdapter = (receiver) => `def f(*args, **kwargs):\n    return ${receiver}.f(*args, **kwargs)\n`;

describe.each([false, true])("with continues=%s", (continues) => {
  const repairReply = (reply) => repairProgram({ prompt: PROMPT, entryPoint: "f", reply, continues });

  test.for([CLASS, `Here:\n${createFence(CLASS)}`, `${CLASS}print(Solution().f([1]))\n`, createBlockquote(CLASS)])(
    "the method in %j becomes the entry point",
    async (reply) => {
      const { program, repairs } = await repairReply(reply);
      expect(program).toContain("from typing import List\n");
      expect(program.slice(program.indexOf("class"))).toBe(CLASS + createAdapter("Solution()"));
      expect(repairs).toContain("class_method");
    },
  );

  test.for(["    @staticmethod\n    def f(xs):", "    @classmethod\n    def f(cls, xs):", "    def f(xs):"])(
    "the method %j is called on its class",
    async (header) => {
      const { program } = await repairReply(`class Solver:\n${header}\n        return 1\n`);
      expect(program).toContain(createAdapter("Solver"));
    },
  );

  test("a top-level function takes precedence over a method", async () => {
    expect((await repairReply(CODE + CLASS)).repairs).not.toContain("class_method");
  });

  test.for([
    ["blockquote", createBlockquote(CODE)],
    ["blockquote", `Here:\n\n${createBlockquote(createFence(CODE))}\nDone.`],
    ["blockquote", createBlockquote(createBlockquote(CODE))],
    ["json_string", JSON.stringify(CODE)],
    ["json_string", JSON.stringify({ code: CODE, explanation: "def f sums them" })],
    ["json_string", JSON.stringify({ completion: BODY })],
    ["json_string", JSON.stringify({ files: [{ content: createFence(CODE) }], tested: true })],
    ["json_string", `It's 5" long:\n${createFence(JSON.stringify({ solution: CODE }, null, 2), "json")}`],
    ["json_string", `<think>JSON.</think>${JSON.stringify({ code: CODE })}`],
  ])("%s recovers %j", async ([expectedRepair, reply]) => {
    const { program, repairs } = await repairReply(reply);
    expect(program).toContain(BODY);
    expect(program).not.toContain("sums them");
    expect(repairs).toContain(expectedRepair);
  });

  test("imports come from their own JSON key", async () => {
    const reply = JSON.stringify({ imports: "import math", code: "def f(xs):\n    return math.fsum(xs)" });
    expect((await repairReply(reply)).program).toContain("import math\n");
  });

  test("a JSON document without code is not repaired", async () => {
    expect((await repairReply('{"answer": "I cannot."}')).repairs).toEqual([]);
  });
});
