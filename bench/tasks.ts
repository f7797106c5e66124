import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import PQueue from "p-queue";
import { createEngineAccess } from "../orchestrator/sandbox/backends/docker/access.ts";
import { startAttachedContainer, stopContainer } from "../orchestrator/sandbox/backends/docker/container.ts";
import { findEngine } from "../orchestrator/sandbox/backends/docker/engine.ts";
import { createDirectoryEntry, createFileEntry } from "../orchestrator/sandbox/files/archive.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import {
  createBashResponse,
  createFinishResponse,
  createTextResponse,
  getTurnIndex,
  startModelServer,
} from "../tests/support/model-server.ts";
import { timeHarbor } from "./harbor.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
  timeProctor,
} from "./measure.ts";

const TASK_COUNT = 20;
const WORKERS = 2;
const ROUNDS = 3;
const EXTRA_FILE_COUNT = 200_000;
const COMMANDS = ["ls /", "pwd", "touch /tmp/done"];
/** The tests use Python, so that Proctor scans its standard library and runs the control. */
const TASK_FILES = {
  "instruction.md": "Create /tmp/done.\n",
  "solution/solve.sh": "#!/bin/bash\ntouch /tmp/done\n",
  "tests/test.sh": "#!/bin/bash\nif python3 /tests/check.py; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
  "tests/check.py": "import os\nassert os.path.exists('/tmp/done')\n",
};

/** Creates an image from the base image and what `script` does to it. `input` is its stdin. */
async function createImage({ env }: BenchContext, name: string, script: string, input?: Uint8Array): Promise<string> {
  const runDocker = execa({ env });
  await runDocker({ input })`docker run --name ${name} --network none -i ${BASE_IMAGE} bash -c ${script}`;
  await runDocker`docker commit ${name} ${name}`;
  await runDocker`docker rm ${name}`;
  return name;
}

/** terminus-2 needs tmux, and cannot install it without a network. */
async function createTmuxImage(bench: BenchContext): Promise<string> {
  const libraries = (await execa`ldd /usr/bin/tmux`).stdout.match(/\/\S*lib(event|utempter)\S*/g) ?? [];
  const paths = ["/usr/bin/tmux", "/lib/terminfo", ...libraries];
  const { stdout: archive } = await execa({ encoding: "buffer" })`tar -ch ${paths}`;
  return createImage(bench, "proctor-bench-tmux", "tar -x --keep-directory-symlink -C /", archive);
}

function writeTasks(bench: BenchContext, image: string): string {
  const dataset = createBenchDirectory(bench);
  const files = Object.entries({ ...TASK_FILES, "task.toml": `[environment]\ndocker_image = "${image}"\n` });
  for (let index = 0; index < TASK_COUNT; index++) {
    for (const [name, content] of files) {
      const path = join(dataset, `task-${index}`, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content, { mode: 0o755 });
    }
    // Harbor requires this directory.
    mkdirSync(join(dataset, `task-${index}`, "environment"));
  }
  return dataset;
}

/** The least that any runner does: start a container, solve, upload the tests, run them once, and remove it. */
async function timeBareTasks(bench: BenchContext, image: string): Promise<number> {
  const engine = await findEngine(bench.env);
  const tests = Object.entries(TASK_FILES).flatMap(([path, text]) =>
    path.startsWith("tests/") ? createFileEntry(path, text) : [],
  );
  const { signal } = new AbortController();
  const runTask = async (): Promise<void> => {
    const options = { Image: image, Cmd: ["bash"], NetworkDisabled: true, HostConfig: { AutoRemove: true } };
    const attached = await startAttachedContainer(engine, options);
    attached.stream.write("touch /tmp/done; echo\n");
    await once(attached.stream, "data");
    const access = createEngineAccess(engine, attached);
    await access.uploadEntries([...tests, createDirectoryEntry("/logs/verifier")], signal);
    const request = { argv: ["bash", "/tests/test.sh"], user: "0", env: {}, onOutput: () => {} };
    assert.equal(await access.executeProcess(request, signal), 0);
    await stopContainer(attached);
  };
  const queue = new PQueue({ concurrency: 2 * WORKERS });
  return (await measureMilliseconds(() => queue.addAll(Array(TASK_COUNT).fill(runTask)))) / 1000;
}

async function measureTasks(
  bench: BenchContext,
  label: string,
  image: string,
  agentFlags: { proctor: string[]; harbor: string[] },
  { includesUntunedHarbor = false } = {},
): Promise<Measurement[]> {
  const dataset = writeTasks(bench, image);
  let outputDirectory = "";
  const ours = await timeProctor(bench, ROUNDS, () => {
    outputDirectory = createBenchDirectory(bench);
    const flags = ["--network", "none", "--workers", `${WORKERS}`, "--out", outputDirectory];
    return ["run", "tasks", "--dataset", dataset, ...flags, ...agentFlags.proctor];
  });
  const summary = JSON.parse(readFileSync(join(outputDirectory, "summary.json"), "utf8"));
  assert.equal(summary.metrics.verified.passed, TASK_COUNT);
  const floor = await timeBareTasks(bench, image);
  const run = { dataset, taskCount: TASK_COUNT, workers: WORKERS, agentFlags: agentFlags.harbor };
  const peers = {
    "Harbor tuned": await timeHarbor(bench, { ...run, isTuned: true }),
    ...(includesUntunedHarbor && { Harbor: await timeHarbor(bench, { ...run, isTuned: false }) }),
  };
  return [{ label: `${TASK_COUNT} tasks, ${label}`, ...ours, peers, floor }];
}

const ORACLE_FLAGS = { proctor: ["--agent", "oracle"], harbor: ["--agent", "oracle"] };

async function measureLargeImage(bench: BenchContext): Promise<Measurement[]> {
  const script = `for directory in /data/{1..${EXTRA_FILE_COUNT / 1000}}; do mkdir -p $directory; touch $directory/{1..1000}; done`;
  const image = await createImage(bench, "proctor-bench-large", script);
  return measureTasks(bench, `oracle, ${EXTRA_FILE_COUNT} more files in the image`, image, ORACLE_FLAGS);
}

/** terminus-2 gets no tools, and waits `duration` seconds after a command. It has to declare completion twice. */
function respondToAgent(body: { tools?: unknown }): unknown {
  const command = COMMANDS[getTurnIndex(body)];
  if (body.tools) return command ? createBashResponse(command) : createFinishResponse();
  const commands = command ? [{ keystrokes: `${command}\n`, duration: 0.1 }] : [];
  return createTextResponse(JSON.stringify({ analysis: "", plan: "", commands, task_complete: !command }));
}

async function measureScriptedModel(bench: BenchContext): Promise<Measurement[]> {
  using server = await startModelServer(respondToAgent);
  const agentOptions = [`api_base=${server.url}`, "record_terminal_session=false"].flatMap((text) => ["--ak", text]);
  return await measureTasks(bench, `a scripted model with ${COMMANDS.length} commands`, await createTmuxImage(bench), {
    proctor: ["--model", "scripted", "--base-url", server.url],
    harbor: ["--agent", "terminus-2", "--model", "openai/scripted", ...agentOptions],
  });
}

export const taskSuites = {
  tasks: (bench: BenchContext): Promise<Measurement[]> =>
    measureTasks(bench, "oracle", BASE_IMAGE, ORACLE_FLAGS, { includesUntunedHarbor: true }),
  "tasks-large-image": measureLargeImage,
  "tasks-model": measureScriptedModel,
};
