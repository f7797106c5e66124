import { describe, expect, test } from "vitest";
import { parseAction } from "../../orchestrator/trajectory/events.ts";
import { readPrompts } from "./prompts.ts";
import { parseTextReply } from "./text-protocol.ts";
import { parseToolCall } from "./tools.ts";

const prompts = await readPrompts();
const EDITOR = "str_replace_editor";
const REPLACE = { command: "str_replace", path: "/a", old_str: "x" };

const parseText = (text) => parseTextReply({ text, truncated: false }, prompts).action;
const formatParameters = (args) =>
  Object.entries(args)
    .map(([key, value]) => `<parameter=${key}>${value}</parameter>\n`)
    .join("");

describe.each([
  ["native", (name, args) => parseToolCall(name, JSON.stringify(args), "", prompts)],
  ["text", (name, args) => parseText(`<function=${name}>\n${formatParameters(args)}`)],
])("a %s call", (_, parseCall) => {
  test.for([
    [EDITOR, { ...REPLACE, new_string: "y" }, 'unknown key "new_string"'],
    [EDITOR, { ...REPLACE, new_string: "" }, 'unknown key "new_string"'],
    [EDITOR, REPLACE, '"new_str" is missing'],
    [EDITOR, { ...REPLACE, new_str: "", file_text: "y" }, 'does not take "file_text"'],
    [EDITOR, { command: "create", path: "/a", new_str: "y" }, '"file_text" is missing'],
    [EDITOR, { command: "insert", path: "/a", insert_line: " ", new_str: "y" }, '"insert_line" is missing'],
    [EDITOR, { command: "view", path: "/a", view_range: "[1.5, 3]" }, "view_range"],
    [EDITOR, { command: "view", path: "/a", view_range: "[1, 2, 3]" }, "has 3 items"],
    ["execute_bash", { command: "rm -r build", cwd: "/tmp" }, 'unknown key "cwd"'],
    ["execute_bash", { command: "y", is_input: "true" }, 'unknown key "is_input"'],
    ["execute_bash", { command: "ls", timeout: "soon" }, '"timeout"'],
    ["execute_ipython_cell", { code: "1", kernel: "r" }, 'unknown key "kernel"'],
    ["think", { thought: "a", plan: "b" }, 'unknown key "plan"'],
    ["finish", { answer: "3" }, 'unknown key "answer"'],
  ])("of %s with %j is invalid", ([name, args, expectedProblem]) => {
    const action = parseCall(name, args);
    expect(action.action).toBe("null");
    expect(action.args.fault).toContain(expectedProblem);
  });

  test.for([
    [EDITOR, { ...REPLACE, new_str: "" }, "edit"],
    [EDITOR, { ...REPLACE, new_str: "y", file_text: "", insert_line: 0, view_range: "" }, "edit"],
    ["execute_bash", { command: "grep '<parameter=path>' log", is_input: false, security_risk: "LOW" }, "run"],
    ["finish", { message: "Done.", task_completed: "true" }, "finish"],
  ])("of %s with %j is valid", ([name, args, expectedAction]) => {
    expect(parseCall(name, args).action).toBe(expectedAction);
  });

  test.for([
    "execute_bash<|channel|>commentary",
    "execute_bash <|constrain|>json",
    "functions.execute_bash",
    "functions.execute_bash:0",
    "assistant<|channel|>commentary to=functions.execute_bash",
    "execute_bashcommentary",
  ])("of %j runs the command", (name) => {
    expect(parseCall(name, { command: "ls" })).toMatchObject({ action: "run", args: { command: "ls" } });
  });

  test("of an unknown tool with a channel marker is invalid", () => {
    expect(parseCall("browse<|channel|>commentary", {}).args.fault).toContain("no tool named");
  });
});

test.for([
  "<parameter=new_str=y</parameter>\n</function>",
  "<parameter=new_str>y\n</function>",
  "<parameter=new_str>y</parameter\n",
  '<parameter name="new_str">y</parameter>',
  "<new_str>y</new_str>",
  "<parameter=new_str>y\n<parameter=view_range></parameter>",
  "<parameter=new_str>y</parameter>z</parameter>",
  "<parameter=new_str>y</parameter><parameter=new_str></parameter>",
])("a text call that ends in %j is invalid", (ending) => {
  expect(parseText(`<function=${EDITOR}>\n${formatParameters(REPLACE)}${ending}`).action).toBe("null");
});

test("a text call keeps its raw tool name", () => {
  const action = parseText("<function=think<|channel|>analysis><parameter=thought>a</parameter>");
  expect(action.tool_call_metadata.function_name).toBe("think<|channel|>analysis");
});

test("a custom or remote agent's misspelt new_str does not delete old_str", () => {
  expect(parseAction({ action: "edit", args: { ...REPLACE, new_string: "y" } }).args.fault).toContain("new_string");
  expect(parseAction({ action: "edit", args: REPLACE }).action).toBe("edit");
});

describe.each(["</think>", "<think>", "<channel|>", "<reasoning>a</reasoning>"])("a literal %s", (marker) => {
  const command = `cat >a <<E\n${marker}\nE`;

  test.for([
    `Writing it.\n<execute_bash>\n${command}\n`,
    `<execute_bash>${command}</execute_bash>`,
    `<think>Write it.</think><execute_bash>${command}`,
    `I will use <execute_bash> for it.</think>\n<execute_bash>${command}`,
    `<function=execute_bash>\n${formatParameters({ command })}`,
  ])("stays in the command of %j", (text) => {
    expect(parseText(text).args.command).toBe(command);
  });
});

test("an action tag in another action's data is not run", () => {
  const file_text = "<finish>a</finish>\n<execute_bash>rm x";
  const parameters = formatParameters({ command: "create", path: "/a", file_text });
  expect(parseText(`<function=${EDITOR}>\n${parameters}`).args.file_text).toBe(file_text);
  expect(parseText("<execute_bash>echo '<finish>a</finish>'").action).toBe("run");
});
