import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { CHAT_MOCK } from "../tests/support/api-mocks/chat.ts";
import { createStreamResponse } from "../tests/support/api-mocks/provider-mock.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { createToolCallResponse, getTurnIndex, startModelServer } from "../tests/support/model-server.ts";
import { SOLUTION, writeMlBenchTasks } from "../tests/support/repository.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
  PEER_PYTHON,
  PROCTOR,
  timeProcess,
} from "./measure.ts";
import { createBareShellFactory, MINI_SWE_AGENT, SWE_REX } from "./sandbox.ts";

const WORKERS = 2;
const USAGE = { prompt: 100, cached: 0, cacheWrite: 0, completion: 10, reasoning: 0 };
const INSPECT_AI = [PEER_PYTHON, resolvePackagePath("bench/peers/inspect_agent.py")];

interface Workload {
  instanceCount: number;
  commandCount: number;
  roundCount: number;
}

interface ScriptedRequest {
  tools: { function: { name: string } }[];
  stream?: boolean;
}

/** Gives every agent the same commands. The last writes a run.sh, which Proctor also evaluates. */
function selectToolCall({ tools }: ScriptedRequest, turn: number, commandCount: number): [name: string, args: object] {
  const tool = tools[0]?.function.name ?? "";
  if (turn < commandCount)
    return [tool, { command: turn < commandCount - 1 ? `echo hi ${turn}` : `echo '${SOLUTION}' > run.sh` }];
  if (tools.at(-1)?.function.name === "submit") return ["submit", { answer: "done" }];
  return tool === "bash"
    ? [tool, { command: "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" }]
    : ["finish", { message: "Done." }];
}

function createScriptedReply(body: ScriptedRequest, commandCount: number): object {
  const turn = getTurnIndex(body);
  const call = selectToolCall(body, turn, commandCount);
  if (!body.stream) return createToolCallResponse(call);
  return createStreamResponse(CHAT_MOCK, { calls: [call], turn, signature: "", usage: USAGE });
}

async function timeBareRun(bench: BenchContext, { instanceCount, commandCount }: Workload): Promise<number> {
  const openShell = await createBareShellFactory(bench);
  const runInstance = async (): Promise<void> => {
    const shell = await openShell();
    for (let count = 0; count < commandCount; count++) await shell.runEcho();
    await shell.close();
  };
  const queue = new PQueue({ concurrency: WORKERS });
  return (await measureMilliseconds(() => queue.addAll(Array(instanceCount).fill(runInstance)))) / 1000;
}

async function measureRuns(bench: BenchContext, workload: Workload): Promise<Measurement[]> {
  const { instanceCount, commandCount, roundCount } = workload;
  using server = await startModelServer((body: ScriptedRequest) => {
    server.requests.length = 0;
    return createScriptedReply(body, commandCount);
  });
  const createDirectory = (): string => createBenchDirectory(bench);
  const { dataset } = writeMlBenchTasks(createDirectory(), instanceCount);
  const timeProctorRun = async (...flags: string[]): ReturnType<typeof timeProcess> => {
    const model = ["--model", "scripted", "--base-url", server.url, "--max-iterations", `${commandCount + 1}`];
    const run = ["run", "ml-bench", "--dataset", dataset, "--workers", `${WORKERS}`, "--json"];
    const result = await timeProcess(bench, ["node", PROCTOR, ...run, ...model, "--out", createDirectory(), ...flags]);
    assert.equal(JSON.parse(result.stdout).metrics.verified.value, 1);
    return result;
  };
  const size = [`${instanceCount}`, `${WORKERS}`];
  // Warm-up: the repository mirror and layer are built once, like a peer's image.
  await timeProctorRun("--image", BASE_IMAGE, "--limit", "1");
  const samples = [];
  for (let round = 0; round < roundCount; round++) {
    const docker = await timeProctorRun("--image", BASE_IMAGE);
    const floor = await timeBareRun(bench, workload);
    const mini = await timeProcess(bench, [
      ...MINI_SWE_AGENT,
      "run",
      BASE_IMAGE,
      server.url,
      ...size,
      createDirectory(),
    ]);
    // mini-swe-agent removes its containers in the background, after it has exited.
    await sleep(2000);
    const bubblewrap = await timeProctorRun("--sandbox", "bubblewrap");
    const inspect = await timeProcess(bench, [...INSPECT_AI, server.url, ...size, createDirectory()]);
    samples.push({ docker, mini, bubblewrap, inspect, floor });
  }
  const rex = await timeProcess(bench, [...SWE_REX, "run", BASE_IMAGE, ...size, `${commandCount}`]);
  const getMedian = (tool: "docker" | "mini" | "bubblewrap" | "inspect", key: "seconds" | "megabytes"): number =>
    computeMedian(samples.map((sample) => sample[tool][key]));
  const label = `${instanceCount} instances of ${commandCount} commands`;
  return [
    {
      label: `${label}, Docker`,
      unit: "s",
      ours: getMedian("docker", "seconds"),
      peers: { "mini-swe-agent": getMedian("mini", "seconds"), "SWE-ReX (no model)": rex.seconds },
      floor: computeMedian(samples.map(({ floor }) => floor)),
    },
    {
      label: `${label}, bubblewrap`,
      unit: "s",
      ours: getMedian("bubblewrap", "seconds"),
      peers: { "Inspect AI (local sandbox)": getMedian("inspect", "seconds") },
    },
    {
      label: `${label}, peak memory`,
      unit: "MB",
      ours: getMedian("docker", "megabytes"),
      peers: { "mini-swe-agent": getMedian("mini", "megabytes"), "Inspect AI": getMedian("inspect", "megabytes") },
    },
  ];
}

export const runSuites = {
  run: (bench: BenchContext) => measureRuns(bench, { instanceCount: 20, commandCount: 10, roundCount: 3 }),
  "long-run": (bench: BenchContext) => measureRuns(bench, { instanceCount: 100, commandCount: 10, roundCount: 1 }),
  "long-history": (bench: BenchContext) => measureRuns(bench, { instanceCount: 2, commandCount: 400, roundCount: 1 }),
};
