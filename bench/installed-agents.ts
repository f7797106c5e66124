import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { execa } from "execa";
import { type AgentDefinition, readAgentDefinition, renderValue } from "../agents/installed/definition.ts";
import { AgentPackages } from "../agents/installed/packages/agent-packages.ts";
import type { PackageSource } from "../agents/installed/packages/package.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { CHAT_MOCK } from "../tests/support/api-mocks/chat.ts";
import { createStreamResponse } from "../tests/support/api-mocks/provider-mock.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { AGENT_TEST_ENV, AGENTS, createCommandScript, startScriptedModel } from "../tests/support/installed-agents.ts";
import { startModelServer } from "../tests/support/model-server.ts";
import { writeMlBenchTasks } from "../tests/support/repository.ts";
import { timeHarbor } from "./harbor.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  PROCTOR,
  timeProcess,
} from "./measure.ts";

const TRIAL_COUNT = 5;
const CONCURRENT_TRIALS = 200;
const GENERATION_MS = 10;
const TASK_COUNT = 6;
const WORKERS = 2;
const TASK_COMMANDS = ["ls /", "pwd", "touch /tmp/done"];
const TASK_FILES = {
  "task.toml": `[environment]\ndocker_image = "${BASE_IMAGE}"\n`,
  "instruction.md": "Create /tmp/done.\n",
  "tests/test.sh": "#!/bin/bash\nif [[ -e /tmp/done ]]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
};
const MINI_LAUNCHER = '#!/bin/sh\nexec /opt/agent/python/bin/python -I -m minisweagent.run.mini "$@"\n';
/** Prints the agent's own duration as the last line of its stderr. */
const TIMING_WRAPPER = ["bash", "-c", 'TIMEFORMAT=%R; time "$@"', "timed"];
/** Sends requests of an agent's usual size. It prints the median times to a response's first and last byte. */
const LATENCY_CLIENT = `
const [url, token, count] = process.argv.slice(-3);
const body = JSON.stringify({ stream: true, messages: [{ role: "user", content: "word ".repeat(8000) }] });
const [firstByteTimes, lastByteTimes] = [[], []];
await Promise.all(Array.from({ length: Number(count) }, async () => {
  for (let turn = 0; turn < 5; turn++) {
    await new Promise((resolve) => setTimeout(resolve, Math.random() * 4000));
    const startTime = performance.now();
    const response = await fetch(url + "/chat/completions", { method: "POST", body, headers: { authorization: "Bearer " + token } });
    if (turn > 0) firstByteTimes.push(performance.now() - startTime);
    await response.text();
    if (turn > 0) lastByteTimes.push(performance.now() - startTime);
  }
}));
console.error([firstByteTimes, lastByteTimes].map((times) => times.sort((a, b) => a - b)[times.length >> 1]).join(" "));`;

function readDefinition(name: string): Promise<AgentDefinition> {
  return readAgentDefinition(resolvePackagePath(`configs/agents/${name}.yaml`));
}

/** Fetches the packages unless they are cached. Returns each one's directory on this machine, by its key. */
async function fetchPackages(sources: unknown): Promise<Record<string, string>> {
  const env = { ...AGENT_TEST_ENV, PATH: process.env.PATH, HOME: AGENT_TEST_ENV.PROCTOR_CACHE };
  const host = { env, cacheFolder: env.PROCTOR_CACHE, notify: console.error, signal: new AbortController().signal };
  const packages = await AgentPackages.resolvePackages(sources as Record<string, PackageSource>, host);
  return Object.fromEntries(await packages.fetchBuilds("linux-x64"));
}

/** Returns a definition whose agent prints its own duration. */
function addTiming(definition: AgentDefinition): AgentDefinition {
  return { ...definition, command: [...TIMING_WRAPPER, ...definition.command] };
}

function parseLastLine(text: string): number[] {
  return (text.trim().split("\n").at(-1) ?? "").split(" ").map(Number);
}

/** Runs `definition` without a network. Each trial has its duration, and the numbers that end its agent's stderr. */
async function runAgent(
  bench: BenchContext,
  definition: object,
  flags: string[],
): Promise<{ seconds: number; stdout: string; trials: { seconds: number; printedNumbers: number[] }[] }> {
  const directory = createBenchDirectory(bench);
  const [agent, out] = [join(directory, "agent.yaml"), join(directory, "run")];
  writeFileSync(agent, JSON.stringify(definition));
  const command = ["node", PROCTOR, "run", ...flags, "--agent", agent, "--network", "none", "--out", out, "--json"];
  const result = await timeProcess({ ...bench, env: { ...bench.env, ...AGENT_TEST_ENV } }, command);
  const lines = readFileSync(join(out, "output.jsonl"), "utf8").trim().split("\n");
  const trials = lines.map((line) => {
    const { seconds, trial_folder, error } = JSON.parse(line);
    assert.equal(error, null);
    const stderr = readFileSync(join(out, trial_folder, "agent-logs/stderr.txt"), "utf8");
    return { seconds, printedNumbers: parseLastLine(stderr) };
  });
  return { ...result, trials };
}

function createMlBenchFlags(bench: BenchContext, trialCount: number): string[] {
  const { dataset } = writeMlBenchTasks(createBenchDirectory(bench), trialCount);
  return ["ml-bench", "--dataset", dataset, "--image", BASE_IMAGE, "--workers", "1"];
}

/** A trial includes its scoring. The floor is the duration of the agent's process in the same trials. */
async function measureTrials(bench: BenchContext): Promise<Measurement[]> {
  const rows: Measurement[] = [];
  for (const [name, agent] of Object.entries(AGENTS)) {
    using server = await startScriptedModel(agent.api, createCommandScript(agent, ["echo true > run.sh"]));
    const flags = [...createMlBenchFlags(bench, TRIAL_COUNT), ...server.flags];
    const { trials } = await runAgent(bench, addTiming(await readDefinition(name)), flags);
    const ours = computeMedian(trials.map(({ seconds }) => seconds));
    const floor = computeMedian(trials.map(({ printedNumbers }) => Number(printedNumbers[0])));
    rows.push({ label: `one trial of ${name}`, unit: "s", ours, peers: {}, floor });
  }
  return rows;
}

/** Sends the first event at once, and the others after `GENERATION_MS`. */
function streamReply(_body: unknown, _request: unknown, response: ServerResponse): void {
  const usage = { prompt: 8000, cached: 0, cacheWrite: 0, completion: 2, reasoning: 0 };
  const { headers, body } = createStreamResponse(CHAT_MOCK, { text: "Done.", turn: 0, signature: "", usage });
  const [firstEvent = "", ...otherEvents] = String(body).split(/(?<=\n\n)/);
  response.writeHead(200, headers).write(firstEvent);
  setTimeout(() => response.end(otherEvents.join("")), GENERATION_MS);
}

/**
 * The conversations share one sandbox, because 200 agents do not fit on a small machine. The floor is the same client,
 * connected directly to the server.
 */
async function measureProxyLatency(bench: BenchContext): Promise<Measurement[]> {
  using server = await startModelServer(streamReply);
  const definition = {
    name: "latency",
    version: "1.0",
    packages: { bun: { npm: { "linux-x64": "@oven/bun-linux-x64-baseline@1.4.4" } } },
    apis: { chat: {} },
    command: ["{{bun}}/bin/bun", "-e", LATENCY_CLIENT, "{{url}}/v1", "{{token}}", CONCURRENT_TRIALS],
    stdin: "{{instruction}}",
  };
  const modelFlags = ["--model", "scripted", "--base-url", server.url, "--api-key-env", "TEST_MODEL_KEY"];
  const flags = [...createMlBenchFlags(bench, 1), ...modelFlags, "--max-iterations", "10000"];
  const [trial] = (await runAgent(bench, definition, flags)).trials;
  const { bun } = await fetchPackages(definition.packages);
  const { stderr } = await execa(`${bun}/bin/bun`, ["-e", LATENCY_CLIENT, server.url, "none", `${CONCURRENT_TRIALS}`]);
  return ["first", "last"].map((position, index) => ({
    label: `${position} byte through the model proxy, ${CONCURRENT_TRIALS} concurrent conversations`,
    unit: "ms",
    ours: Number(trial?.printedNumbers[index]),
    peers: {},
    floor: parseLastLine(stderr)[index],
  }));
}

function writeTasks(bench: BenchContext): string {
  const dataset = createBenchDirectory(bench);
  for (let index = 0; index < TASK_COUNT; index++) {
    const directory = join(dataset, `task-${index}`);
    for (const name of ["tests", "environment"]) mkdirSync(join(directory, name), { recursive: true });
    for (const [name, content] of Object.entries(TASK_FILES))
      writeFileSync(join(directory, name), content, { mode: 0o755 });
  }
  return dataset;
}

/**
 * Harbor would install the agent in each trial, from the internet. It gets Proctor's cached copy as a mount instead, and
 * the host's network, on which the scripted server listens. The floor is the agents' own time, divided by the workers.
 */
async function measureWholeRun(bench: BenchContext): Promise<Measurement[]> {
  const name = "mini-swe-agent";
  using server = await startScriptedModel("chat", createCommandScript(AGENTS[name], TASK_COMMANDS));
  const definition = await readDefinition(name);
  const { agent } = await fetchPackages(renderValue(definition.packages, definition));
  const dataset = writeTasks(bench);
  const flags = ["tasks", "--dataset", dataset, "--workers", `${WORKERS}`, ...server.flags];
  const { seconds, stdout, trials } = await runAgent(bench, addTiming(definition), flags);
  assert.equal(JSON.parse(stdout).metrics.verified.passed, TASK_COUNT);
  const launcher = join(createBenchDirectory(bench), name);
  writeFileSync(launcher, MINI_LAUNCHER, { mode: 0o755 });
  const volumes = [`${agent}:/opt/agent:ro`, `${launcher}:/usr/local/bin/${name}:ro`];
  const config = { model: { context_window: 128_000 } };
  const run = {
    ...{ dataset, taskCount: TASK_COUNT, workers: WORKERS },
    service: { network_mode: "host", volumes, environment: { LITELLM_LOCAL_MODEL_COST_MAP: "True" } },
    agentFlags: [
      ...["--agent", name, "--model", "openai/scripted", "--ae", `OPENAI_BASE_URL=${server.url}`],
      ...["--ak", "skip_install=true", "--ak", `config=${JSON.stringify(config)}`],
    ],
  };
  const peers = {
    "Harbor tuned": await timeHarbor(bench, { ...run, isTuned: true }),
    Harbor: await timeHarbor(bench, { ...run, isTuned: false }),
  };
  const floor = trials.reduce((sum, { printedNumbers }) => sum + Number(printedNumbers[0]), 0) / WORKERS;
  const label = `${TASK_COUNT} tasks, ${name} with ${TASK_COMMANDS.length} commands`;
  return [{ label, unit: "s", ours: seconds, peers, floor }];
}

export const installedAgentSuites = {
  "installed-agents": measureTrials,
  "installed-agent-run": measureWholeRun,
  "model-proxy": measureProxyLatency,
};
