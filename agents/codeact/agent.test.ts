import { describe, expect, test } from "vitest";
import { createTestClient, respondInOrder } from "../../tests/support/model-client.ts";
import {
  createBashResponse,
  createErrorResponse,
  createFinishResponse,
  createTextResponse,
  createToolCallResponse,
  respondByTurn,
  startModelServer,
} from "../../tests/support/model-server.ts";
import { codeActAgent } from "./agent.ts";
import { STOP_SEQUENCES } from "./text-protocol.ts";

const agent = await codeActAgent();
const CONTEXT_OVERFLOW_RESPONSE = createErrorResponse(400, "This model's maximum context length is 8192 tokens.");
const TEXT_PROTOCOL_SETTINGS = { tool_calls: "text" };

function createFeedback({ action, args }, output) {
  if (action === "message") return { observation: "user", content: "Go on." };
  if (action === "null") return { observation: "error", content: args.fault, extras: {} };
  return { observation: action, content: output ?? `did ${args.command}`, extras: { exit_code: 0 } };
}

/** Runs the agent against a scripted server until it finishes. No action is executed: each receives `output`. */
async function runAgent(script, { output, ...settings } = {}) {
  using server = await startModelServer(script);
  const model = createTestClient(server, settings);
  const { signal } = new AbortController();
  const generator = agent.act({ task: { instruction: "The task" }, model, maxIterations: 10, signal });
  const actions = [];
  let step = await generator.next();
  while (!step.done && step.value.action !== "finish" && actions.length < 20) {
    actions.push(step.value);
    step = await generator.next(createFeedback(step.value, output));
  }
  const bodies = server.requests.map(({ body }) => body);
  const end = step.done ? step.value : step.value.action;
  return { actions, bodies, messages: bodies.at(-1).messages, end, model };
}

function extendMessage(reply, fields) {
  Object.assign(reply.body.choices[0].message, fields);
  return reply;
}

describe("native tool calls", () => {
  test("five tools are offered, with every parameter described", async () => {
    const [{ tools, stop }] = (await runAgent(createFinishResponse)).bodies;
    const names = ["execute_bash", "execute_ipython_cell", "str_replace_editor", "think", "finish"];
    expect([tools.map((tool) => tool.function.name), stop]).toEqual([names, undefined]);
    for (const parameter of tools.flatMap((tool) => Object.values(tool.function.parameters.properties)))
      expect(parameter).toMatchObject({ type: expect.any(String), description: expect.any(String) });
  });

  test.for([
    ["execute_bash", { command: "7", timeout: "30", security_risk: "LOW" }, "run", { command: "7", timeout: 30 }],
    ["execute_bash", { command: "ls", timeout: null }, "run", { command: "ls" }],
    ["execute_ipython_cell", { code: "1" }, "run_ipython", { code: "1" }],
    [
      "str_replace_editor",
      { command: "view", path: "/a", view_range: [2] },
      "read",
      { path: "/a", view_range: [2, -1] },
    ],
    ["str_replace_editor", { command: "create", path: "/a", file_text: "" }, "edit"],
    ["think", { thought: "Hm" }, "think"],
  ])("%s with %j becomes %s", async ([name, callArguments, action, args = callArguments]) => {
    const { actions } = await runAgent(respondByTurn(createToolCallResponse([name, callArguments])));
    const tool_call_metadata = {
      function_name: name,
      tool_call_id: "call_0",
      arguments: JSON.stringify(callArguments),
    };
    expect(actions).toEqual([{ action, args: { thought: "", ...args }, tool_call_metadata }]);
  });

  test("a name with a channel marker runs, is recorded raw, and is sent back normalized", async () => {
    const rawName = "execute_bash<|channel|>commentary";
    const { actions, messages } = await runAgent(respondByTurn(createToolCallResponse([rawName, { command: "ls" }])));
    expect(actions).toMatchObject([{ action: "run", tool_call_metadata: { function_name: rawName } }]);
    expect(messages[2].tool_calls[0].function.name).toBe("execute_bash");
  });

  test("several calls run in order, and each is answered by its id", async () => {
    const parallelCalls = createToolCallResponse(
      ["execute_bash", { command: "a" }],
      ["execute_bash", { command: "b" }],
    );
    const { actions, messages } = await runAgent(respondByTurn(extendMessage(parallelCalls, { content: "Two." })));
    expect(actions.map(({ args }) => args.thought)).toEqual(["Two.", ""]);
    expect(messages.slice(3)).toMatchObject([
      { role: "tool", tool_call_id: "call_0", content: "did a\n[exit code 0]" },
      { role: "tool", tool_call_id: "call_1", content: "did b\n[exit code 0]\n[turns left: 8]" },
    ]);
  });

  test("sends reasoning and signatures back with their original message", async () => {
    const signed = extendMessage(createBashResponse("ls"), { reasoning_content: "" });
    signed.body.choices[0].message.tool_calls[0].extra_content = { signature: "s" };
    const textResponse = extendMessage(createTextResponse("Hm"), { reasoning_content: "Why" });
    const { messages } = await runAgent(respondByTurn(signed, textResponse));
    expect(messages[2]).toMatchObject({ reasoning_content: "", tool_calls: [{ extra_content: { signature: "s" } }] });
    expect(messages[4]).toEqual({ role: "assistant", content: "Hm", reasoning_content: "Why" });
    expect((await runAgent(respondByTurn(textResponse), TEXT_PROTOCOL_SETTINGS)).messages[2]).toEqual({
      role: "assistant",
      content: "Hm",
    });
  });
});

describe("invalid tool calls", () => {
  test.for([
    ["an unknown tool", createToolCallResponse(["browse", {}]), /no tool named "browse".*execute_bash/],
    ["unfinished JSON", createToolCallResponse(["execute_bash", '{"command":']), /not a valid JSON object/],
    ["an array as arguments", createToolCallResponse(["execute_bash", "[1]"]), /not a valid JSON object/],
    ["a missing argument", createToolCallResponse(["execute_bash", { cmd: "ls" }]), /"command" is missing/],
    [
      "a call that the server cannot parse",
      createErrorResponse(500, "error parsing tool call: raw='{'"),
      /could not read your/,
    ],
  ])("reports the specific error for %s", async ([, reply, fault]) => {
    const { actions, messages, bodies } = await runAgent(respondByTurn(reply));
    expect([actions.map(({ action }) => action), bodies.length]).toEqual([["null"], 2]);
    expect(messages.at(-1).content).toMatch(fault);
    expect(messages.at(-1).content).not.toMatch(/token limit/);
  });

  test("reports a call truncated at the token limit as truncated", async () => {
    const truncatedResponse = createToolCallResponse(["execute_bash", '{"command":']);
    truncatedResponse.body.choices[0].finish_reason = "length";
    expect((await runAgent(respondByTurn(truncatedResponse))).messages.at(-1).content).toMatch(/token limit/);
  });

  test("counts all invalid calls of one reply as one step, and answers each", async () => {
    const { actions, messages } = await runAgent(
      respondByTurn(createToolCallResponse(["a", {}], ["b", {}], ["c", {}])),
    );
    expect(actions).toHaveLength(1);
    expect(messages.slice(3).map(({ content }) => /named "(\w)"/.exec(content)[1])).toEqual(["a", "b", "c"]);
  });

  test("records the raw call and sends a sanitized one back to the server", async () => {
    const { actions, messages } = await runAgent(
      respondByTurn(createToolCallResponse(["execute bash!", '{"command":'])),
    );
    expect(actions[0].tool_call_metadata).toMatchObject({ function_name: "execute bash!", arguments: '{"command":' });
    expect(messages[2].tool_calls[0].function).toEqual({ name: "execute_bash_", arguments: "{}" });
  });
});

describe("text tags", () => {
  test("returns a result as an observation, and keeps the turn count that each request showed", async () => {
    const { bodies, messages } = await runAgent(
      respondByTurn(createTextResponse("<execute_bash>ls"), createTextResponse("<finish></finish>")),
      TEXT_PROTOCOL_SETTINGS,
    );
    expect([bodies[0].stop, bodies[0].tools]).toEqual([STOP_SEQUENCES, undefined]);
    expect(messages.slice(1)).toEqual([
      { role: "user", content: "The task\n[turns left: 10]" },
      { role: "assistant", content: "<execute_bash>ls</execute_bash>" },
      { role: "user", content: "OBSERVATION:\ndid ls\n[exit code 0]\n[turns left: 9]" },
    ]);
  });

  test("falls back to text tags when the server rejects tools, without consuming a turn", async () => {
    const respondToRequest = (body) =>
      body.tools ? createErrorResponse(400, "m does not support tools") : createTextResponse("<finish></finish>");
    const { end, messages, model } = await runAgent(respondToRequest);
    expect([end, model.getEffectiveSettings().refused]).toEqual(["finish", ["tools"]]);
    expect(messages[0].content).toContain("<execute_bash>");
    expect(messages[1].content).toContain("[turns left: 10]");
  });

  test("retries without stop sequences when one ends the reply inside its reasoning", async () => {
    const draft = "<think>Try <execute_bash>rm x";
    const fullResponse = createTextResponse(
      `${draft}</execute_bash> No.</think><execute_bash>ls</execute_bash>OBSERVATION: made up`,
    );
    const { actions, bodies } = await runAgent(
      (body) => (body.stop ? createTextResponse(draft) : respondByTurn(fullResponse)(body)),
      TEXT_PROTOCOL_SETTINGS,
    );
    expect(actions).toEqual([{ action: "run", args: { command: "ls", thought: "" } }]);
    expect(bodies.map(({ stop }) => stop)).toEqual([STOP_SEQUENCES, undefined, undefined]);
  });
});

describe("long conversations", () => {
  const output = `START${"x".repeat(50_000)}END`;
  const getMessagesLength = ({ messages }) => JSON.stringify(messages).length;
  const createStepScript = (count) =>
    respondByTurn(...Array.from({ length: count }, (_, index) => createBashResponse(`step ${index}`)));

  test("long output keeps its start, end and exit code", async () => {
    const { content } = (await runAgent(createStepScript(1), { output })).messages.at(-1);
    expect(content).toMatch(/^STARTx+\n\[\.\.\. 40008 bytes left out \.\.\.\]\nx+END\n\[exit code 0\]/);
  });

  test("removes old output first on context overflow, keeps the task and latest output, and repeats no request", async () => {
    const { end, bodies, messages } = await runAgent(
      (body) => (getMessagesLength(body) > 25_000 ? CONTEXT_OVERFLOW_RESPONSE : createStepScript(4)(body)),
      {
        output,
      },
    );
    expect(end).toBe("finish");
    expect(new Set(bodies.map((body) => JSON.stringify(body))).size).toBe(bodies.length);
    expect(messages[1].content).toBe("The task\n[turns left: 10]");
    expect(messages[3].content).toBe("[This output was removed to fit the context.]\n[exit code 0]\n[turns left: 9]");
    expect(messages.at(-1).content.length).toBeGreaterThan(10_000);
  });

  test("shortens each retry, and stops with context_overflow when nothing more can be removed", async () => {
    const { end, bodies, messages } = await runAgent(
      respondInOrder(
        createBashResponse("a"),
        createBashResponse("b"),
        createBashResponse("c"),
        CONTEXT_OVERFLOW_RESPONSE,
      ),
      { output },
    );
    const sizes = bodies.slice(3).map(getMessagesLength);
    expect(end).toBe("context_overflow");
    expect(sizes).toEqual([...new Set(sizes)].sort((a, b) => b - a));
    expect(messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool"]);
    expect(messages[1].content).toContain("2 earlier turns were removed");
  });
});
