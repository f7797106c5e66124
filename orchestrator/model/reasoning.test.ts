import { describe, expect, test } from "vitest";
import { readPrompts } from "../../agents/codeact/prompts.ts";
import { parseTextReply } from "../../agents/codeact/text-protocol.ts";
import { createTestClient } from "../../tests/support/model-client.ts";
import { createTextResponse, startModelServer } from "../../tests/support/model-server.ts";
import { extractCode as extractBiasCode } from "../benchmarks/bias/code-extraction.ts";
import { extractCompletion } from "../benchmarks/crosscode/chat-reply.ts";
import { extractFirstCodeBlock } from "../benchmarks/humanevalcomm/replies.ts";
import { extractCode as extractScript } from "../benchmarks/ml-bench/language.ts";
import { repairProgram } from "../grading/repair/repair.ts";
import { dropReasoning } from "../grading/reply.ts";
import { parseVerdict } from "../report/analysis/analyst/verdict.ts";

const prompts = await readPrompts();
const createFence = (code) => `\`\`\`python\n${code}\n\`\`\`\n`;
const DRAFT = "def f(x):\n    return 0";
const ANSWER = "def f(x):\n    return 1";

/** Each consumer of the parser, as a function from a reply to the code that it extracts. */
const EXTRACTORS = Object.entries({
  humaneval: async (reply) => (await repairProgram({ prompt: "", entryPoint: "f", reply, continues: false })).program,
  humanevalcomm: (reply) => extractFirstCodeBlock(reply) ?? "",
  bias: async (content) => (await extractBiasCode({ content }, false)).code,
  crosscode: (reply) => extractCompletion(reply, "", "<CURSOR>").text,
  "ml-bench": (reply) => extractScript(reply).code,
});

describe.each([
  ["<think>", "</think>"],
  ["<seed:think>", "</seed:think>"],
  ["<mm:think>", "</mm:think>"],
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
  ["<|begin_of_thought|>", "<|end_of_thought|>"],
  ["<|channel>thought\n", "<channel|>"],
  ["<unused94>thought\n", "<unused95>"],
  ["<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"],
  ["<|inner_prefix|>", "<|inner_suffix|>"],
  ["<|think|>", "<|end|><|begin|>assistant<|content|>"],
  ["<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"],
  ["analysisWe need code. ", "assistantfinal"],
])("reasoning between %j and %j", (opening, closing) => {
  test.for(EXTRACTORS)("%s extracts only the answer", async ([, extractCode]) => {
    const reply = `Draft:\n${createFence(DRAFT)}${closing}${createFence(ANSWER)}`;
    expect((await extractCode(opening + reply)).trim()).toBe(ANSWER);
    expect((await extractCode(reply)).trim()).toBe(ANSWER);
    expect((await extractCode(`${opening}\nDraft:\n${createFence(DRAFT)}However`)).trim()).toBe("");
  });

  test("CodeAct does not run a drafted action", () => {
    const text = `${opening}<execute_bash>rm x</execute_bash> No.${closing}<execute_bash>ls`;
    expect(parseTextReply({ text, truncated: false }, prompts).action.args.command).toBe("ls");
  });

  test("the analyst's drafted category does not count", () => {
    expect(parseVerdict(`${opening}category: E1\n${closing}category: E4`).category).toBe("E4");
  });

  test("the client applies a stop string only after the reasoning", async () => {
    using server = await startModelServer(() => createTextResponse(`${opening}x STOP y${closing}z STOP`));
    const request = { messages: [{ role: "user", content: "Hello" }], stop: ["STOP"] };
    const { text } = await createTestClient(server).generate(request, new AbortController().signal);
    expect(text).toBe(`${opening}x STOP y${closing}z `);
  });
});

test.for(EXTRACTORS)("%s keeps markers that are part of the code", async ([, extractCode]) => {
  const code = 'def f(x):\n    # <think> opens it\n    return x.split("</think>")[-1] + """\n<channel|>\n"""';
  expect((await extractCode(createFence(code))).trim()).toBe(code);
  expect((await extractCode(`<think>Split it.</think>\n${createFence(code)}`)).trim()).toBe(code);
});

test.for([
  "I remove the <think> block first. Which file is it in?",
  "Everything before </think> is dropped.",
  "It ends at `</think>`.",
  "Here is my thought process: add them. The sum is 3.",
])("%j has no reasoning", (reply) => {
  expect(dropReasoning(reply).answer).toBe(reply);
});

test.for([
  ["Here is my thought process: 2? Here is my response: 3", " 3"],
  ["Here are my reasoning steps: 2?[BEGIN FINAL RESPONSE]3[END FINAL RESPONSE]", "3"],
  ["<|channel|>analysis<|message|>2?<|end|><|start|>assistant<|channel|>final<|message|>3<|return|>", "3"],
  ["<|channel>thought\n<channel|>3<turn|>", "3"],
  ["That's 2, and so on </think>\nIt's 3", "\nIt's 3"],
  ['<think>It ends at "</think>", so 2', ""],
  ["<think>\n```\n2\n</think>\n```\n3", "\n```\n3"],
])("the answer of %j is %j", ([reply, expected]) => {
  expect(dropReasoning(reply).answer).toBe(expected);
});
