import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import {
  createErrorResponse,
  createTextResponse,
  createToolCallResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";

const TOOLS_TOML = `workdir = "/app"
skills_dir = "/app/skills"
[[environment.mcp_servers]]
name = "counter"
transport = "stdio"
command = "python3"
args = ["server.py", "stdio"]`;
const CALLS = [
  ["mcp__counter__add", { amount: 2, label: "1" }],
  ["terminal", { keys: "read -r word; echo $word >/tmp/word<Enter>", wait: 0 }],
  ["mcp__counter__add", { amount: 3 }],
  ["terminal", { keys: "typed<Enter>", wait: 60 }],
];

function writeTask() {
  return writeTaskDirectories({
    count: {
      "task.toml": createTaskConfig(TOOLS_TOML),
      "environment/server.py": readFileSync(resolvePackagePath("tests/support/mcp-server.py"), "utf8"),
      "environment/skills/counting/SKILL.md": "---\nname: counting\ndescription: How to count.\n---\n",
      "tests/test.sh": createRewardScript('[[ "$(cat /tmp/total /tmp/word)" == 5typed ]]'),
    },
  });
}

function buildRunArguments(server, out) {
  return ["run", "tasks", "--dataset", writeTask(), "--model", "m", "--base-url", server.url, "--out", out];
}

test.skipIf(!ENGINE)("a run with a terminal and an MCP server resumes, replays and exports", async () => {
  const respond = respondByTurn(...CALLS.map((call) => createToolCallResponse(call)));
  let isKeyValid = false;
  using server = await startModelServer((body) =>
    getTurnIndex(body) === 2 && !isKeyValid ? createErrorResponse(401, "Invalid key.") : respond(body),
  );
  const out = join(createTemporaryDirectory(), "run");
  const args = buildRunArguments(server, out);
  await runProctor(args);
  isKeyValid = true;
  const { stderr } = await runProctor(args);
  expect(
    server.requests.map(({ body }) => getTurnIndex(body)),
    stderr,
  ).toEqual([0, 1, 2, 2, 3, 4]);
  expect(readRunRecords(out).at(-1)).toMatchObject({ metrics: { success: 1 }, rebuild: { restored_steps: 2 } });
  const { messages, tools } = server.requests.at(-1).body;
  expect(messages[0].content).toContain("- counting (/app/skills/counting/SKILL.md): How to count.");
  expect(messages[0].content).toContain("Count with care.");

  const exported = JSON.parse((await runProctor(["export", out, "--format", "chat"])).stdout);
  expect(exported.tools).toEqual(tools);
  expect(exported.messages[0].content).toBe(messages[0].content);

  const replayDirectory = join(createTemporaryDirectory(), "replay");
  await runProctor(["replay", out, "--out", replayDirectory]);
  expect(readRunRecords(replayDirectory)[0].metrics.success).toBe(1);
});

test.skipIf(!ENGINE)("the text protocol lists and calls the same tools", async () => {
  const replies = CALLS.map(([name, args]) => {
    const parameters = Object.entries(args).map(([key, value]) => `<parameter=${key}>${value}</parameter>`);
    return createTextResponse(`<function=${name}>${parameters.join("\n")}`);
  });
  using server = await startModelServer(respondByTurn(...replies));
  const out = join(createTemporaryDirectory(), "run");
  const { stderr } = await runProctor([...buildRunArguments(server, out), "--tool-calls", "text"]);
  expect(server.requests[0]?.body.messages[0].content, stderr).toContain("mcp__counter__add: Adds to the total.");
  expect(readRunRecords(out)[0].metrics.success).toBe(1);
});
