import { join } from "node:path";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { ANTHROPIC_MOCK } from "./api-mocks/anthropic.ts";
import { CHAT_MOCK } from "./api-mocks/chat.ts";
import { createStreamResponse } from "./api-mocks/provider-mock.ts";
import { RESPONSES_MOCK } from "./api-mocks/responses.ts";
import { startModelServer } from "./model-server.ts";

const API_MOCKS = { chat: CHAT_MOCK, responses: RESPONSES_MOCK, anthropic: ANTHROPIC_MOCK };
/** What Proctor's own downloads need on a machine behind a proxy or a mirror. */
const DOWNLOAD_VARIABLE_PATTERN =
  /^(NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE|(https?|no)_proxy|npm_config_registry|PIP_INDEX_URL)$/i;

export const API_KEY = "sk-made-up-7f3a9c1e5b2d4086";
/** The packages are fetched once, and shared by all tests. */
export const AGENT_TEST_ENV = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => DOWNLOAD_VARIABLE_PATTERN.test(name))),
  PROCTOR_CACHE: join(resolvePackagePath(".cache"), "agents-test/proctor"),
  TEST_MODEL_KEY: API_KEY,
};

/** Each agent's API in the tests, its shell tool, and the reply that ends it. */
export const AGENTS = {
  "claude-code": { api: "anthropic", createCall: (command) => ["Bash", { command }] },
  codex: { api: "responses", createCall: (cmd) => ["exec_command", { cmd }] },
  opencode: { api: "chat", createCall: (command) => ["bash", { command, description: "Run it" }] },
  "mini-swe-agent": {
    api: "chat",
    createCall: (command) => ["bash", { command }],
    finalReply: { calls: [["bash", { command: "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" }]] },
  },
};

/** Returns a `getReply` that makes `agent` run `commands`, one per turn, and then finish. */
export function createCommandScript({ createCall, finalReply = { text: "Done." } }, commands) {
  return (turn) =>
    turn < commands.length
      ? { text: "Next command.", reasoning: `Plan ${turn}`, calls: [createCall(commands[turn])] }
      : finalReply;
}

/**
 * `getReply(turn, body)` returns a scripted reply, or a response with a `status`. A reply's `promptTokens`
 * replaces the default. `bills` has each reply's usage.
 */
export async function startScriptedModel(api, getReply, model = "scripted") {
  const mock = API_MOCKS[api];
  const bills = [];
  const server = await startModelServer(async (body) => {
    const turn = new Set(JSON.stringify(body).match(/call_\d+_0/g)).size;
    const scripted = await getReply(turn, body);
    if (scripted.status) return scripted;
    const prompt = scripted.promptTokens ?? 1000 + 17 * turn;
    const usage = { prompt, cached: 0, cacheWrite: 0, completion: 50 + turn, reasoning: 0 };
    bills.push(usage);
    const reply = { ...scripted, turn, signature: "signature", usage };
    return body.stream ? createStreamResponse(mock, reply) : { body: mock.createBody(reply) };
  });
  const flags = ["--model", model, "--base-url", server.url, "--api", api, "--api-key-env", "TEST_MODEL_KEY"];
  return { ...server, bills, flags };
}
