import { expect, test } from "vitest";
import { readPrompts } from "./prompts.ts";
import { parseTextReply } from "./text-protocol.ts";

const prompts = await readPrompts();
const parseText = (text, truncated = false) => parseTextReply({ text, truncated }, prompts);
const formatEditorCall = (...pairs) =>
  `<function=str_replace_editor>\n${pairs.map(([key, value]) => `<parameter=${key}>${value}</parameter>\n`).join("")}`;

test.for([
  ["Look.\n<execute_bash>\n ls -a \n</execute_bash>", "run", { command: "ls -a", thought: "Look." }],
  ["<execute_bash>echo '$&' <in", "run", { command: "echo '$&' <in", thought: "" }],
  ["<execute_ipython>\nif x:\n    y()\n", "run_ipython", { code: "if x:\n    y()" }],
  ["<execute_bash> exit </execute_bash>", "finish", {}],
  ["<execute_bash>exit 1</execute_bash>", "run", { command: "exit 1" }],
  ["Good. <finish>Wrote it.</finish>", "finish", { final_thought: "Wrote it.", thought: "Good." }],
  ["Good. <finish>", "finish", { final_thought: "" }],
  ["Good.\n<finish> Wrote it.", "finish", { final_thought: "Wrote it." }],
  ["<finish></finish><execute_bash>ls", "finish", {}],
  ["<execute_ipython>1\n<execute_bash>ls", "run", { command: "ls" }],
  ["<execute_bash>a</execute_bash><execute_bash>b</execute_bash>", "run", { command: "a" }],
  ["<execute_bash>ls</execute_bash>\nOBSERVATION: ok\n<finish>Done</finish>", "run", { command: "ls", thought: "" }],
  ["I will use <execute_bash> now.\n<execute_bash>ls", "run", { command: "ls" }],
  ["I will write <finish> later.\n<execute_bash>ls", "run", { command: "ls" }],
  ["<execute_bash>grep '<finish>' log", "run", { command: "grep '<finish>' log" }],
  ["Should I write <finish> now?", "message", { content: "Should I write <finish> now?" }],
  ["<think><execute_bash>rm x</execute_bash></think><execute_bash>ls", "run", { command: "ls", thought: "" }],
  ["Draft: <finish>no</finish></think>\n<execute_bash>ls", "run", { command: "ls" }],
  ["<think>a</think><execute_bash>grep '</think>' log", "run", { command: "grep '</think>' log" }],
  ["<think>Perhaps <execute_bash>rm x", "message", { content: "" }],
  ["<execute_browse>goto()</execute_browse>", "null", { fault: prompts.faults.browse }],
  ["Not <finish> yet.\n<function=execute_bash>\n<parameter=command>ls</parameter>\n", "run", { command: "ls" }],
  ["<function=finish>\n</function>", "finish", {}],
  ["<function=fly>\n</function>", "null", { fault: expect.stringContaining('no tool named "fly"') }],
  [formatEditorCall(["command", "view"], ["path", "/a"], ["view_range", "[2, -1]"]), "read", { view_range: [2, -1] }],
  [
    formatEditorCall(["command", "insert"], ["path", "/a"], ["insert_line", "3"], ["new_str", "\n  42\n"]),
    "edit",
    { insert_line: 3, new_str: "  42" },
  ],
  ["```bash\nls\n```", "message", { wait_for_response: true }],
])("parses %j as %s", ([text, action, args]) => {
  expect(parseText(text).action).toMatchObject({ action, args });
});

test("the conversation keeps the reply with its closing tag and without its reasoning", () => {
  expect(parseText("<think>Hm</think>Look. <execute_bash>ls").text).toBe("Look. <execute_bash>ls</execute_bash>");
});

test.for(["<execute_bash>rm -r /workspace/", "<think>Still thinking", "First I will"])(
  "reports truncation and executes nothing for %j at the token limit",
  (text) => {
    expect(parseText(text, true).action).toMatchObject({ action: "null", args: { fault: prompts.faults.truncated } });
  },
);

test("a complete action before the token limit runs", () => {
  expect(parseText("<execute_bash>ls</execute_bash> and then", true).action.action).toBe("run");
});
