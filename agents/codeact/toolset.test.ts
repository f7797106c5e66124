import { expect, test } from "vitest";
import { readPrompts } from "./prompts.ts";
import { parseToolCall } from "./tools.ts";
import { createToolset, readToolsetPrompts } from "./toolset.ts";

const prompts = await readPrompts();
const toolsetPrompts = await readToolsetPrompts();
const createServer = (name, toolNames, input_schema = { type: "object" }) => ({
  name,
  tools: toolNames.map((toolName) => ({ name: toolName, description: "", input_schema })),
});

function parseCall(toolset, name, args) {
  return parseToolCall(name, args, "", prompts, createToolset(toolsetPrompts, toolset).toolTable);
}

test("a task without a toolset adds nothing to a request", () => {
  const toolset = createToolset(toolsetPrompts);
  expect(toolset.addedTools).toEqual([]);
  expect(toolset.getSystemSuffix(false)).toBe("");
  expect(parseCall(undefined, "terminal", { keys: "" }).args.fault).toMatch(/no tool named "terminal".*finish\.$/);
});

test.each([{}, { keys: "ls", wait: -1 }, { keys: "ls", duration: 1 }, { keys: ["ls"] }])(
  "rejects terminal %j",
  (args) => {
    expect(parseCall({ terminal: true }, "terminal", args).action).toBe("null");
  },
);

test("every MCP tool gets a distinct name that providers accept, and that denotes it", () => {
  const longName = "x".repeat(70);
  const mcp_servers = [
    createServer("a", ["b__c", "get.it", "get_it", "get", "get_json", `${longName}1`, `${longName}2`]),
    createServer("a__b", ["c"]),
  ];
  const names = createToolset(toolsetPrompts, { mcp_servers }).addedTools.map(({ name }) => name);
  for (const name of names) expect(name).toMatch(/^[\w-]{1,64}$/);
  expect(names.map((name) => parseCall({ mcp_servers }, `functions.${name}`, {}).args.name)).toEqual(
    mcp_servers.flatMap(({ tools }) => tools.map(({ name }) => name)),
  );
});

test("a string is parsed as JSON only for a parameter that takes no string", () => {
  const properties = {
    id: { anyOf: [{ type: "string" }, { type: "null" }] },
    count: { type: "integer" },
    point: { $ref: "#/$defs/point" },
  };
  const mcp_servers = [createServer("s", ["t"], { properties, $defs: { point: { type: "object" } } })];
  const { args } = parseCall({ mcp_servers }, "mcp__s__t", { id: "7", count: "7", point: '{"x": 1}' });
  expect(args.arguments).toEqual({ id: "7", count: 7, point: { x: 1 } });
});
