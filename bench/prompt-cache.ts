import assert from "node:assert/strict";
import type { ScriptedReply } from "../tests/support/api-mocks/api-mock.ts";
import { MOCK_MODELS, ProviderMock } from "../tests/support/api-mocks/provider-mock.ts";
import { startModelServer } from "../tests/support/model-server.ts";
import { SOLUTION, writeMlBenchTasks } from "../tests/support/repository.ts";
import { type BenchContext, createBenchDirectory, type Measurement, PROCTOR, timeProcess } from "./measure.ts";

const STEPS = 50;
const MAX_UNCACHED_PERCENT = 10;
const PROVIDERS = [
  { label: "Responses", api: "responses", model: MOCK_MODELS.responses, cacheRule: "openai" },
  { label: "Anthropic", api: "anthropic", model: MOCK_MODELS.anthropic, cacheRule: "anthropic" },
  { label: "chat", api: "chat", model: MOCK_MODELS.chat, cacheRule: "openai" },
  {
    label: "chat, Claude through a gateway",
    api: "chat",
    model: "anthropic/claude-sonnet-5-5",
    cacheRule: "anthropic",
  },
] as const;

/** Each command prints about 1,500 bytes. */
function getScriptedReply(turn: number): ScriptedReply {
  const reasoning = `Step ${turn}: read the next part of the output before deciding.`;
  if (turn === STEPS - 1) return { reasoning, calls: [["finish", {}]] };
  const command = turn === STEPS - 2 ? `echo '${SOLUTION}' > run.sh` : `seq ${1000 + turn} ${1300 + turn}`;
  return { reasoning, calls: [["execute_bash", { command }]] };
}

async function measurePromptCache(bench: BenchContext): Promise<Measurement[]> {
  const { dataset } = writeMlBenchTasks(createBenchDirectory(bench), 1);
  const rows: Measurement[] = [];
  for (const { label, api, model, cacheRule } of PROVIDERS) {
    const mock = new ProviderMock(api, getScriptedReply, { cacheRule });
    using server = await startModelServer(mock.handleRequest);
    const run = ["run", "ml-bench", "--dataset", dataset, "--sandbox", "bubblewrap", "--max-iterations", `${STEPS}`];
    const modelFlags = ["--model", model, "--api", api, "--base-url", server.url];
    const outputFlags = ["--out", createBenchDirectory(bench), "--json"];
    const { stdout } = await timeProcess(bench, [process.execPath, PROCTOR, ...run, ...modelFlags, ...outputFlags]);
    const uncachedPercent = 100 * (1 - mock.cachedShare);
    assert.equal(JSON.parse(stdout).metrics.verified.value, 1);
    assert.equal(mock.bills.length, STEPS);
    assert.ok(
      uncachedPercent <= MAX_UNCACHED_PERCENT,
      `${label}: ${uncachedPercent}% of prompt tokens missed the cache`,
    );
    rows.push({
      label: `prompt tokens not read from the cache, ${STEPS} steps, ${label}`,
      unit: "%",
      ours: uncachedPercent,
      peers: {},
    });
  }
  return rows;
}

export const promptCacheSuites = { "prompt-cache": measurePromptCache };
