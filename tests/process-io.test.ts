import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test, vi } from "vitest";
import { createFinishResponse, startModelServer } from "./support/model-server.ts";
import { buildTestEnvironment, createTemporaryDirectory, MAIN, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeMlBenchTasks } from "./support/repository.ts";
import { createSavedRecord, writeSavedRun } from "./support/saved-runs.ts";

const createRun = (manifest) => writeSavedRun([createSavedRecord("a", { success: 1 })], manifest);

function runInShell(script, args) {
  const options = { cwd: createTemporaryDirectory(), env: buildTestEnvironment(), extendEnv: false, reject: false };
  return execa("bash", ["-c", script, "bash", "node", MAIN, ...args], options);
}

test.each([
  ["summarize", (run) => [run, "--json"]],
  ["compare", (run) => [run, createRun(), "--json"]],
  ["analyze", (run) => [run, "--json"]],
  ["export", (run) => [run, "--format", "csv"]],
  ["--help", () => []],
])("%s fails when standard output is on a full disk", async (command, getArguments) => {
  const { exitCode, stderr } = await runInShell('"$@" >/dev/full', [command, ...getArguments(createRun())]);
  expect(stderr).toMatch(/Cannot write to standard output.*ENOSPC/);
  expect(exitCode).toBe(1);
});

test("a short write to a regular file fails the command", async () => {
  const run = createRun({ model: "m".repeat(4096) });
  const { exitCode, stderr } = await runInShell('ulimit -f 2; "$@" >summary.json', ["summarize", run, "--json"]);
  expect(stderr).toMatch(/Cannot write to standard output.*EFBIG/);
  expect(exitCode).toBe(1);
});

test("a closed pipe is not an error", async () => {
  const { exitCode, stderr } = await runInShell('set -o pipefail; "$@" | true', ["summarize", createRun(), "--json"]);
  expect(stderr).toBe("");
  expect(exitCode).toBe(0);
});

test("--json escapes the control characters that JSON allows", async () => {
  const model = "a\u009B2J\u007F\u202Eb";
  const { stdout } = await runProctor(["summarize", createRun({ model }), "--json"]);
  expect(stdout).not.toMatch(/[\u007F\u009B\u202E]/);
  expect(JSON.parse(stdout).runs[0].model).toBe(model);
});

test.each([[[]], [["--json"]]])("export %j escapes the control characters that JSON allows", async (flags) => {
  const run = writeSavedRun([createSavedRecord("a", { success: 1 }, { instruction: "a\u009Bb" })]);
  const { stdout } = await runProctor(["export", run, "--format", "openhands", ...flags]);
  expect(stdout).toContain("a\\u009bb");
});

/** Starts a one-instance run under `launcher`, and resolves once its model request is pending. */
async function startBlockedRun(launcher) {
  const response = Promise.withResolvers();
  const server = await startModelServer(() => response.promise);
  onTestFinished(() => server[Symbol.dispose]());
  const cwd = createTemporaryDirectory();
  const outputDirectory = join(cwd, "out");
  const args = ["run", "ml-bench", "--dataset", writeMlBenchTasks(cwd, 1).dataset, "--sandbox", "bubblewrap"];
  args.push("--model", "m", "--base-url", server.url, "--out", outputDirectory);
  const [program, ...launcherArgs] = launcher;
  const options = { cwd, env: buildTestEnvironment(), extendEnv: false, reject: false };
  const child = execa(program, [...launcherArgs, "node", MAIN, ...args], options);
  onTestFinished(() => void child.kill("SIGKILL"));
  await vi.waitUntil(() => server.requests.length > 0, { timeout: 100_000 });
  return { child, outputDirectory, respond: () => response.resolve(createFinishResponse()) };
}

test("a run under nohup survives SIGHUP", async () => {
  const { child, outputDirectory, respond } = await startBlockedRun(["nohup"]);
  process.kill(child.pid, "SIGHUP");
  respond();
  expect((await child).exitCode).toBe(0);
  expect(readRunRecords(outputDirectory)).toMatchObject([{ status: "scored" }]);
});

/** Runs its arguments on a pseudoterminal, closes that at the end of stdin, and prints the exit status. */
const PTY_LAUNCHER = `import os, pty, sys
pid, master = pty.fork()
if pid == 0: os.execvp(sys.argv[1], sys.argv[1:])
sys.stdin.read()
os.close(master)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`;

test("closing the terminal interrupts a run cleanly", async () => {
  const { child, outputDirectory } = await startBlockedRun(["python3", "-c", PTY_LAUNCHER]);
  child.stdin.end();
  expect((await child).stdout).toBe("130");
  expect(existsSync(join(outputDirectory, "lock"))).toBe(false);
});
