import { appendFileSync, chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import {
  createBashResponse,
  createErrorResponse,
  createFinishResponse,
  getTurnIndex,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "./support/proctor.ts";
import { SOLUTION, writeMlBenchTasks } from "./support/repository.ts";
import { createMlBenchFixture } from "./support/tasks.ts";

const PRINT_TIME = "date +%s%N";
const WRITE_SOLUTION = `echo '${SOLUTION}' > run.sh`;

/**
 * Starts a model that replies with `getCommands(directory)` in turn, where `directory` is mounted in the sandbox. The
 * first request of each of `failingTurns` is rejected, which halts the run.
 */
async function createScriptedRun(getCommands, failingTurns = []) {
  const cwd = createTemporaryDirectory();
  // The sandbox's user cannot enter the tests' scratch directory.
  const mount = mkdtempSync(join(tmpdir(), "proctor-mount-"));
  chmodSync(mount, 0o755);
  onTestFinished(() => rmSync(mount, { recursive: true }));
  const { dataset } = writeMlBenchTasks(cwd, 1);
  const commands = getCommands(mount);
  const remainingFailures = new Set(failingTurns);
  const paidTurns = [];
  const server = await startModelServer((body) => {
    const turn = getTurnIndex(body);
    if (remainingFailures.delete(turn)) return createErrorResponse(402, "No credit.");
    paidTurns.push(turn);
    return turn < commands.length ? createBashResponse(commands[turn]) : createFinishResponse();
  });
  const out = join(cwd, "out");
  const args = ["run", "ml-bench", "--dataset", dataset, "--sandbox", "bubblewrap", "--mount", mount, "--out", out];
  return {
    mount,
    out,
    paidTurns,
    runCommand: (...flags) => runProctor([...args, "--model", "m", "--base-url", server.url, ...flags], { cwd }),
    getLastRecord: () => readRunRecords(out).at(-1),
    [Symbol.dispose]: server[Symbol.dispose],
  };
}

test("each resume goes on from the first unpaid step, in a rebuilt sandbox, with the recorded observations", async () => {
  using run = await createScriptedRun(() => [PRINT_TIME, WRITE_SOLUTION, "echo $RANDOM", "cat run.sh"], [2, 3]);
  await run.runCommand();
  const firstHistory = run.getLastRecord().history;
  const { roles, first_request } = JSON.parse((await run.runCommand("--dry-run", "--json")).stdout);
  expect(roles.agent.requests).toEqual({ low: 1, high: 8 });
  expect(getTurnIndex(first_request)).toBe(2);
  await run.runCommand();
  // A power cut leaves a torn line.
  appendFileSync(join(run.out, "events/100-1.0.jsonl"), '{"id":7,"timest');
  expect((await run.runCommand()).exitCode).toBe(0);
  const record = run.getLastRecord();
  expect(run.paidTurns).toEqual([0, 1, 2, 3, 4]);
  expect(record.metrics.verified).toBe(1);
  expect(record.history.slice(0, 3)).toEqual(firstHistory);
  expect(record.rebuild).toEqual({ restored_steps: 3, divergences: [] });
  expect(record.usage.agent).toMatchObject({ calls: 5, reused_calls: 3, abandoned_cost: 0 });
  const loggedEvents = readFileSync(join(run.out, "events/100-1.0.jsonl"), "utf8").trim().split("\n").map(JSON.parse);
  expect(loggedEvents).toEqual(record.history.flat().filter(({ id }) => id !== undefined));
});

test("a request that was rejected for its length is not sent again, even if the server would now accept it", async () => {
  const responses = [
    createBashResponse("seq 2000"),
    createErrorResponse(400, "This model's maximum context length is 1000 tokens."),
    createBashResponse(WRITE_SOLUTION),
    createErrorResponse(402, "No credit."),
    createFinishResponse(),
  ];
  using server = await startModelServer(() => responses.shift());
  const { run, out } = createMlBenchFixture(1);
  await run(server);
  await run(server);
  const { metrics, usage } = readRunRecords(out).at(-1);
  expect(metrics.verified).toBe(1);
  expect(usage.agent).toMatchObject({ calls: 3, reused_calls: 2, abandoned_cost: 0 });
});

test("an instance that stopped at its cost limit goes on under a higher one", async () => {
  using run = await createScriptedRun(() => [PRINT_TIME, "echo $RANDOM", "ls -l /proc/self/", "pwd", WRITE_SOLUTION]);
  await run.runCommand("--price", "0,1000", "--max-tokens", "10", "--max-instance-cost", "0.035");
  expect(run.getLastRecord()).toMatchObject({ status: "scored", stop_reason: "cost_limit" });
  expect(run.getLastRecord().steps).toBeGreaterThan(1);
  await run.runCommand("--price", "0,1000", "--max-tokens", "10", "--max-instance-cost", "1");
  expect(run.paidTurns).toEqual([0, 1, 2, 3, 4, 5]);
  expect(run.getLastRecord().metrics.verified).toBe(1);
});

test("a failed step with another exit code is recorded, and costs no reply", async () => {
  using run = await createScriptedRun((mount) => [PRINT_TIME, `test -e ${mount}/flag`, WRITE_SOLUTION], [2]);
  await run.runCommand();
  writeFileSync(join(run.mount, "flag"), "");
  await run.runCommand();
  expect(run.paidTurns).toEqual([0, 1, 2, 3]);
  expect(run.getLastRecord().rebuild.divergences).toEqual([{ step: 2, recorded_exit_code: 1, exit_code: 0 }]);
});

test("a step whose failure in the rebuild is hidden by a later command starts the instance over", async () => {
  using run = await createScriptedRun((mount) => [PRINT_TIME, `cp ${mount}/solution run.sh; true`, "ls"], [2]);
  writeFileSync(join(run.mount, "solution"), SOLUTION);
  await run.runCommand();
  rmSync(join(run.mount, "solution"));
  await run.runCommand();
  expect(run.getLastRecord().rebuild).toMatchObject({ restored_steps: 0, failure: expect.stringContaining("step 2") });
});

test.each([
  ["fails", "false", "has exit code 1 instead of 0"],
  ["loses the sandbox", "{ cd /run/proctor; rm command; mkdir command; }", "the sandbox was lost"],
])("an instance starts over, and says so, if a step that succeeded %s", async (_, onMissingFlag, cause) => {
  const getCommands = (mount) => [PRINT_TIME, `test -e ${mount}/flag || ${onMissingFlag}`, WRITE_SOLUTION];
  using run = await createScriptedRun(getCommands, [3]);
  writeFileSync(join(run.mount, "flag"), "");
  await run.runCommand();
  const [, [, recordedTime]] = run.getLastRecord().history;
  rmSync(join(run.mount, "flag"));
  const { stderr } = await run.runCommand();
  const record = run.getLastRecord();
  expect(stderr).toContain("100-1 starts over");
  expect(record.status).toBe("scored");
  expect(record.rebuild.failure).toContain(cause);
  expect(record.history[1][1].content).not.toBe(recordedTime.content);
});
