import { randomUUID } from "node:crypto";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createBashResponse, respondByTurn, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createRewardScript, writeTaskDirectories } from "./support/task-directories.ts";
import { createMlBenchFixture, SOLUTION } from "./support/tasks.ts";

/** Returns a command that exits with 0 on SIGUSR1, and a function that signals it once its handler is installed. */
function createWaitingProgram() {
  const name = randomUUID().slice(0, 13);
  const program = `import os, signal; signal.signal(signal.SIGUSR1, lambda *_: os._exit(0)); print("${name}", end="", file=open("/proc/self/comm", "w"), flush=True); signal.pause()`;
  const signalledPids = new Set();
  const hasName = (path) => {
    try {
      return readFileSync(path, "utf8").trim() === name;
    } catch {
      return false;
    }
  };
  const findPid = () =>
    globSync("/proc/[0-9]*/comm")
      .filter(hasName)
      .map((path) => Number(path.split("/")[2]))
      .find((pid) => !signalledPids.has(pid));
  async function sendSignal(signal) {
    await expect.poll(findPid, { timeout: 100_000, interval: 100 }).toBeDefined();
    const pid = findPid();
    signalledPids.add(pid);
    process.kill(pid, signal);
  }
  return { command: `python3 -S -c '${program}'`, sendSignal };
}

const createScriptResponse = (script) => createBashResponse(`cat >run.sh <<'END'\n${script}\nEND`);

test.each([
  ["run.sh", "SIGTERM", (command) => createScriptResponse(`${command} && ${SOLUTION}`)],
  ["a command of the agent", "SIGKILL", (command) => createBashResponse(`${command} && echo '${SOLUTION}' >run.sh`)],
])("%s that the host ends with %s is rerun with the journaled responses", async (_, signal, createResponse) => {
  const fixture = createMlBenchFixture(1);
  const program = createWaitingProgram();
  using server = await startModelServer(respondByTurn(createResponse(program.command)));
  const running = fixture.run(server);
  await program.sendSignal(signal);
  await program.sendSignal("SIGUSR1");
  const { exitCode, stderr } = await running;
  expect(exitCode, stderr).toBe(0);
  const [record] = readRunRecords(fixture.out);
  expect(record.metrics).toMatchObject({ success: 1, verified: 1 });
  expect(record.rerun.causes).toContain("process_kill");
  expect(record.usage.agent.reused_calls).toBeGreaterThan(0);
});

test.runIf(ENGINE && process.getuid() === 0)("a task's test that the host kills is rerun", async () => {
  const program = createWaitingProgram();
  const dataset = writeTaskDirectories({ task: { "tests/test.sh": createRewardScript(program.command) } });
  const out = join(createTemporaryDirectory(), "out");
  const running = runProctor(["run", "tasks", "--agent", "oracle", "--dataset", dataset, "--out", out]);
  await program.sendSignal("SIGKILL");
  await program.sendSignal("SIGUSR1");
  await running;
  const [record] = readRunRecords(out);
  expect(record.metrics.success).toBe(1);
  expect(record.rerun.causes).toContain("process_kill");
});

test("a run.sh that kills itself scores 0, with no further request", async () => {
  const fixture = createMlBenchFixture(1);
  using server = await startModelServer(respondByTurn(createScriptResponse("kill -KILL $$")));
  await fixture.run(server);
  expect(readRunRecords(fixture.out)).toMatchObject([{ status: "scored", metrics: { success: 0 } }]);
  expect(server.requests).toHaveLength(2);
});
