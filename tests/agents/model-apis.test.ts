import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AGENT_TEST_ENV, AGENTS, createCommandScript, startScriptedModel } from "../support/installed-agents.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";
import { writeTaskDirectories } from "../support/task-directories.ts";

/** An agent sends other tools and fields to a model whose name it knows. */
test.each([
  ["claude-code", "anthropic", "claude-opus-5-5"],
  ["codex", "responses", "gpt-6-sol"],
  ["mini-swe-agent", "responses", "gpt-6-sol"],
  ["mini-swe-agent", "anthropic", "claude-sonnet-5-5"],
  ["opencode", "responses", "gpt-6-sol"],
  ["opencode", "anthropic", "claude-sonnet-5-5"],
])("%s converses on the %s API with %s, without a network", async (name, api, model) => {
  using server = await startScriptedModel(api, createCommandScript(AGENTS[name], ["echo hello"]), model);
  const out = join(createTemporaryDirectory(), "run");
  const args = ["run", "tasks", "--dataset", writeTaskDirectories({ touch: {} }), "--agent", name, "--out", out];
  const { exitCode, stderr } = await runProctor([...args, ...server.flags], { env: AGENT_TEST_ENV });
  expect(exitCode, stderr).toBe(0);
  const [record] = readRunRecords(out);
  expect(record).toMatchObject({ stop_reason: "finished", steps: 2, usage: { agent: { calls: 2 } } });
  expect(record.history[1][1].observation).toBe("run");
});

test.each(["claude-code", "codex", "opencode"])(
  "%s compacts its history at the entry's context window",
  async (name) => {
    const { api, createCall } = AGENTS[name];
    using server = await startScriptedModel(api, () => {
      const { length } = server.requests;
      return length > 3
        ? { text: "Summary." }
        : { calls: [createCall("true")], promptTokens: length < 3 ? 1000 : 62_000 };
    });
    const directory = createTemporaryDirectory();
    const [config, out] = [join(directory, "models.yaml"), join(directory, "run")];
    const lab = { model: "scripted", base_url: server.url, api, context_tokens: 64_000 };
    writeFileSync(config, JSON.stringify({ models: { lab } }));
    const args = ["run", "tasks", "--dataset", writeTaskDirectories({ touch: {} }), "--agent", name, "--out", out];
    const { exitCode, stderr } = await runProctor([...args, "--model", "lab", "--config", config], {
      env: AGENT_TEST_ENV,
    });
    expect(exitCode, stderr).toBe(0);
    expect(JSON.stringify(server.requests.at(-1).body)).toContain("Summary.");
    expect(server.requests[0].body.max_tokens).toBe(api === "responses" ? undefined : 16_000);
    expect(readRunRecords(out)[0].history.at(-1)[0].action).toBe("finish");
  },
);
