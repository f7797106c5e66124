import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test, vi } from "vitest";
import { MODEL_APIS } from "../../orchestrator/model/config/apis.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { createTestClient } from "../support/model-client.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";

const CONTEXT_TOKENS = 4096;
const STARTUP_TIMEOUT_MS = 120_000;
const server = { url: "" };

async function findFreePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

beforeAll(async () => {
  const origin = `http://127.0.0.1:${await findFreePort()}`;
  const { hostname, port } = new URL(origin);
  const flags = ["--model", process.env.GGUF, "--host", hostname, "--port", port, "--ctx-size", `${CONTEXT_TOKENS}`];
  const serverProcess = execa(resolvePackagePath(".cache/llama/bin/llama-server"), [...flags, "--parallel", "1"], {
    reject: false,
  });
  const isHealthy = () =>
    fetch(`${origin}/health`).then(
      ({ ok }) => ok,
      () => false,
    );
  await vi.waitUntil(isHealthy, { timeout: STARTUP_TIMEOUT_MS });
  server.url = `${origin}/v1`;
  return async () => {
    serverProcess.kill();
    await serverProcess;
  };
});

test.for(MODEL_APIS)("a CodeAct run on the %s API is scored", async (api) => {
  const out = join(createTemporaryDirectory(), "run");
  const run = ["run", "ml-bench", "--split", "demo", "--limit", "1", "--sandbox", "bubblewrap", "--network", "none"];
  const model = ["--model", "small", "--api", api, "--base-url", server.url, "--max-tokens", "48"];
  const { exitCode, stderr } = await runProctor([...run, ...model, "--max-iterations", "3", "--out", out]);
  expect(exitCode, stderr).toBe(0);
  const [{ status, usage }] = readRunRecords(out);
  expect(status).toBe("scored");
  expect(usage.agent.calls).toBeGreaterThan(1);
  expect(usage.agent.prompt_tokens).toBeGreaterThan(0);
  expect(usage.agent.completion_tokens).toBeGreaterThan(0);
});

test.for(MODEL_APIS)("the %s API accepts a history with a tool call", async (api) => {
  const call = { id: "call_1", name: "run", arguments: '{"command":"ls"}' };
  const messages = [
    { role: "user", content: "List the files." },
    { role: "assistant", content: "I will.", toolCalls: [call] },
    { role: "tool", content: "train.py", call },
  ];
  const tools = [{ name: "run", description: "Runs a command.", parameters: { type: "object", properties: {} } }];
  const client = createTestClient(server, { api, max_tokens: 8, retries: 0 });
  expect((await client.generate({ messages, tools }, new AbortController().signal)).promptTokens).toBeGreaterThan(0);
});

test.for(MODEL_APIS)("the %s API's overflow is recognised", async (api) => {
  const request = { prompt: "word ".repeat(2 * CONTEXT_TOKENS) };
  await expect(createTestClient(server, { api }).generate(request, new AbortController().signal)).rejects.toMatchObject(
    {
      code: "context_overflow",
    },
  );
});
