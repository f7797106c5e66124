import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { setPriority, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { canCreateCgroup, createCgroup } from "./faults/cgroup.ts";
import { mountEngineDisk } from "./faults/disk.ts";
import { startPrivateEngine } from "./support/engine.ts";
import {
  createBashResponse,
  createFinishResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";
import { createGate, createMlBenchFixture, getTaskNumber, respondWithSolution, SOLUTION } from "./support/tasks.ts";

const MIB = 2 ** 20;
const waitUntil = (condition) => expect.poll(condition, { timeout: 100_000, interval: 20 }).toBeTruthy();
const listMarkers = (out) =>
  existsSync(join(out, "events")) ? readdirSync(join(out, "events")).filter((name) => name.endsWith(".disturbed")) : [];
const createScriptResponse = (script) => createBashResponse(`cat >run.sh <<'END'\n${script}\nEND`);

/** Returns a file that a sandbox can wait for, and the flags that mount its directory. */
function createGateFile() {
  const directory = mkdtempSync(join(tmpdir(), "proctor-gate-"));
  chmodSync(directory, 0o755);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = join(directory, "open");
  return { path, flags: ["--mount", directory], open: () => writeFileSync(path, "") };
}

async function suspendProcess(running, durationMs) {
  running.kill("SIGSTOP");
  await sleep(durationMs);
  running.kill("SIGCONT");
}

test("sandboxes that together ask for more memory than the host has run one after another", async () => {
  const fixture = createMlBenchFixture(3);
  using server = await startModelServer(respondWithSolution);
  const { stderr } = await fixture.run(server, ["--workers", "3", "--memory", "100000"]);
  const tasks = server.requests.map(({ body }) => getTaskNumber(body));
  expect(tasks.filter((task, index) => task !== tasks[index - 1])).toHaveLength(3);
  expect(stderr).toContain("Some workers wait");
});

test.runIf(canCreateCgroup("memory"))("an answer that the host killed for memory runs again alone", async () => {
  await using cgroup = createCgroup("memory");
  cgroup.limitMemory(480 * MIB);
  const fixture = createMlBenchFixture(2);
  const allocation = `data = b"x" * ${240 * MIB}`;
  const memoryHeld = createGate();
  using server = await startModelServer(async (body) => {
    const isFirstTurn = getTurnIndex(body) === 0;
    if (getTaskNumber(body) === 1) {
      await memoryHeld.opened;
      const script = `echo 1000 >/proc/self/oom_score_adj; python3 -c '${allocation}' && ${SOLUTION}`;
      return isFirstTurn ? createScriptResponse(script) : createFinishResponse();
    }
    const holder = `python3 -c '${allocation}; open("/tmp/held", "w"); import time; time.sleep(999)' &`;
    if (isFirstTurn) return createBashResponse(`${holder} until [[ -e /tmp/held ]]; do sleep 0.05; done`);
    memoryHeld.open();
    await waitUntil(() => listMarkers(fixture.out).length);
    return createFinishResponse();
  });
  const { exitCode, stderr } = await fixture.run(server, ["--workers", "2"], {}, cgroup.wrapper);
  expect(exitCode, stderr).toBe(0);
  const [record] = readRunRecords(fixture.out);
  expect(record.metrics).toMatchObject({ success: 1, verified: 1 });
  expect(record.rerun.causes).toContain("memory_kill");
  expect(server.requests).toHaveLength(4);
  expect(listMarkers(fixture.out)).toEqual([]);
});

test.runIf(ENGINE)("a sandbox that exceeds its own memory limit scores 0", async () => {
  const dataset = writeTaskDirectories({
    greedy: {
      "task.toml": createTaskConfig("memory_mb = 64"),
      "tests/test.sh": createRewardScript(`python3 -c 'b"x" * ${128 * MIB}'`),
    },
  });
  const out = join(createTemporaryDirectory(), "out");
  await runProctor(["run", "tasks", "--agent", "oracle", "--dataset", dataset, "--out", out]);
  expect(readRunRecords(out)).toMatchObject([{ status: "scored", metrics: { success: 0 } }]);
});

test.runIf(process.getuid() === 0)("a task that met a full engine disk runs again alone", async () => {
  using disk = await mountEngineDisk();
  const engine = await startPrivateEngine(disk);
  onTestFinished(() => engine.stop());
  const out = join(createTemporaryDirectory(), "out");
  using server = await startModelServer(async (body) => {
    if (getTurnIndex(body) === 0) {
      disk.fillDisk();
      await waitUntil(() => listMarkers(out).length);
      // Nothing in the output shows the failure.
      return createBashResponse("{ head -c 100000 /dev/zero >/tmp/part && mv /tmp/part /tmp/done; } 2>/dev/null; true");
    }
    disk.freeSpace();
    return createFinishResponse();
  });
  const flags = ["--model", "m", "--base-url", server.url, "--dataset", writeTaskDirectories({ task: {} })];
  const { exitCode, stderr } = await runProctor(["run", "tasks", ...flags, "--out", out], {
    env: { DOCKER_HOST: engine.address },
    wrapper: disk.wrapper,
  });
  expect(exitCode, stderr).toBe(0);
  expect(readRunRecords(out)).toMatchObject([{ metrics: { success: 1 }, rerun: { causes: ["disk_full"] } }]);
  expect(server.requests).toHaveLength(2);
});

test.runIf(canCreateCgroup("cpu"))("a crash that starvation delays beyond the time limit is no pass", async () => {
  await using cgroup = createCgroup("cpu");
  const fixture = createMlBenchFixture(1);
  const gate = createGateFile();
  const name = randomUUID();
  const program = [
    "import os, time",
    `while not os.path.exists("${gate.path}"): time.sleep(0.01)`,
    "start = time.process_time()",
    "while time.process_time() < start + 0.15: pass",
    `raise SystemExit("${name}")`,
  ].join("\n");
  using server = await startModelServer(respondByTurn(createScriptResponse(`exec python3 -S -c '${program}'`)));
  const running = fixture.run(server, [...gate.flags, "--eval-timeout", "6"]);
  const findPid = () => Number(spawnSync("pgrep", ["-f", name], { encoding: "utf8" }).stdout);
  await waitUntil(findPid);
  // On one core and in one cgroup with a busy loop, the lowest priority gets 1.5% of the time.
  const pid = findPid();
  const busyLoop = spawn("sh", ["-c", "while :; do :; done"]);
  try {
    const [, core] = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
    for (const member of [pid, busyLoop.pid]) {
      cgroup.addProcess(member);
      execFileSync("taskset", ["-pc", core, `${member}`]);
    }
    setPriority(busyLoop.pid, 0);
    setPriority(pid, 19);
    gate.open();
    await waitUntil(() => listMarkers(fixture.out).length);
  } finally {
    busyLoop.kill();
  }
  await running;
  expect(readRunRecords(fixture.out)).toMatchObject([
    { metrics: { success: 0 }, eval_exit_code: 1, rerun: { causes: expect.arrayContaining(["cpu_starvation"]) } },
  ]);
});

test("a command that timed out during a suspension runs again, even in a later command", async () => {
  const fixture = createMlBenchFixture(1);
  const gate = createGateFile();
  const name = randomUUID();
  const command = `bash -c 'until [[ -e ${gate.path} ]]; do sleep 0.05; done' ${name} && echo '${SOLUTION}' >run.sh`;
  using server = await startModelServer((body) => {
    if (getTurnIndex(body) === 0) return createBashResponse(command);
    return body.messages.at(-1).content.includes("time limit") ? undefined : createFinishResponse();
  });
  const flags = [...gate.flags, "--command-timeout", "4"];
  const running = fixture.run(server, flags);
  await waitUntil(() => spawnSync("pgrep", ["-f", name]).status === 0);
  await suspendProcess(running, 4000);
  await waitUntil(() => server.requests.length === 2);
  running.kill("SIGKILL");
  await running;
  gate.open();
  const { stderr } = await fixture.run(server, flags);
  expect(stderr).toContain("runs again alone, because Proctor or the machine was suspended");
  const [record] = readRunRecords(fixture.out);
  expect(record.metrics.verified).toBe(1);
  expect(record.history[1][1].extras.timed_out).toBeUndefined();
  expect(record.usage.agent.reused_calls).toBe(1);
});

test("a suspension during a model request does not count against the agent's time limit", async () => {
  const fixture = createMlBenchFixture(1);
  using server = await startModelServer(async (body) => {
    if (getTurnIndex(body) === 0) await suspendProcess(running, 5000);
    return respondWithSolution(body);
  });
  const running = fixture.run(server, ["--agent-timeout", "5"]);
  await running;
  expect(readRunRecords(fixture.out)).toMatchObject([{ stop_reason: "finished", metrics: { verified: 1 } }]);
  expect(server.requests).toHaveLength(2);
});

test.each([
  ["scored again from its actions", "true", { status: "scored", metrics: { verified: 1 }, rescored: true }],
  ["an error if it saw other exit codes", "false", { status: "error", error_code: "host_disturbed" }],
])("a disturbed agent without a model journal is %s", async (_, fallback, expected) => {
  const { cwd, flags, out } = createMlBenchFixture(1);
  const gate = createGateFile();
  const command = `echo '${SOLUTION}' >run.sh; [[ -e ${gate.path} ]] || echo >/dev/full || ${fallback}`;
  writeFileSync(
    join(cwd, "agent.mjs"),
    `import { writeFileSync } from "node:fs";
     import { defineAgent } from "proctor";
     export default defineAgent({
       name: "unmetered",
       async *act() {
         yield { action: "run", args: { command: ${JSON.stringify(command)} } };
         // It throws if the agent runs twice.
         writeFileSync("${gate.path}", "", { flag: "wx" });
       },
     });`,
  );
  const args = ["run", "ml-bench", "--agent", "./agent.mjs", ...flags, ...gate.flags, "--out", out];
  const { stderr } = await runProctor(args, { cwd });
  expect(stderr).toContain("runs again alone");
  expect(readRunRecords(out)).toMatchObject([{ ...expected, rerun: { causes: ["disk_full"] } }]);
});
