import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { CUDA_LIBRARY_PATH, createMockGpuRoot, installMockDriver } from "./support/gpus.ts";
import { buildTestEnvironment, createTemporaryDirectory, MAIN, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl, writeMlBenchTasks } from "./support/repository.ts";

const waitUntil = (condition) => vi.waitUntil(condition, { timeout: 500_000, interval: 50 });
const LIST_GPUS_COMMAND = "echo /dev/nvidia[0-9]";

/** Creates namespaces with two mock GPUs and isolated machine locks. */
async function startMockGpuHost() {
  const root = createMockGpuRoot();
  installMockDriver(root, "/dev");
  const setupScript = `cd ${root}/dev; for name in null zero full random urandom tty; do cp -a /dev/$name .; done
    mount --bind . /dev; mount -t tmpfs -o mode=755 none /run; mkdir -p /run/opengl-driver/lib
    cp ${root}/${CUDA_LIBRARY_PATH} /run/opengl-driver/lib/libcuda.so.1; echo ready; exec cat`;
  const namespaceProcess = spawn("unshare", ["--net", "--mount", "sh", "-ec", setupScript], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const gates = mkdtempSync(join(tmpdir(), "proctor-gates-"));
  chmodSync(gates, 0o755);
  onTestFinished(() => {
    namespaceProcess.kill();
    rmSync(gates, { recursive: true });
  });
  await once(namespaceProcess.stdout, "data");

  /** Starts the oracle on tasks that list their GPUs. If `gate` is set, they block until it is opened. */
  function startRun(instructions, flags, gate) {
    const cwd = createTemporaryDirectory();
    const { rows, dataset } = writeMlBenchTasks(cwd, instructions.length);
    const output = gate ? `${LIST_GPUS_COMMAND}; until [ -e ${gates}/${gate} ]; do sleep 0.1; done` : LIST_GPUS_COMMAND;
    writeJsonl(
      dataset,
      rows.map((row, n) => ({ ...row, type: "Bash Script", output, instruction: instructions[n] })),
    );
    const out = join(cwd, "out");
    const run = ["run", "ml-bench", "--agent", "oracle", "--dataset", dataset, "--sandbox", "bubblewrap", "--out", out];
    const nsenterFlags = ["--target", `${namespaceProcess.pid}`, "--net", "--mount", "node", MAIN];
    const running = execa("nsenter", [...nsenterFlags, ...run, "--mount", gates, "--eval-timeout", "600", ...flags], {
      env: buildTestEnvironment(),
      extendEnv: false,
      reject: false,
    });
    onTestFinished(() => void running.kill("SIGKILL"));
    let stderrText = "";
    running.stderr.on("data", (chunk) => (stderrText += chunk));
    const waitForStartedInstances = (count) =>
      waitUntil(() => existsSync(join(out, "events")) && readdirSync(join(out, "events")).length >= count);
    return {
      running,
      out,
      waitForStartedInstances,
      waitForStderr: (text) => waitUntil(() => stderrText.includes(text)),
      readRecords: () => readRunRecords(out),
    };
  }
  return { root, startRun, open: (gate) => writeFileSync(join(gates, gate), "") };
}

const getLeasesAndDevices = (records) =>
  records.map(({ gpu_lease, eval_output }) => [gpu_lease?.cards, eval_output.trim()]);
const FIRST = [[0], "/dev/nvidia0"];
const SECOND = [[1], "/dev/nvidia1"];
const BOTH = [[0, 1], "/dev/nvidia0 /dev/nvidia1"];

// Creating device nodes requires root, and a real driver would take precedence over the mock.
describe.skipIf(process.getuid() !== 0 || existsSync("/dev/nvidiactl"))("on mock GPUs", { timeout: 600_000 }, () => {
  test("each instance gets an exclusive GPU, and another run waits until a crash releases one", async () => {
    const { startRun: start, open } = await startMockGpuHost();
    const crashing = start(["A"], ["--gpus", "1"], "never");
    await crashing.waitForStartedInstances(1);
    const waiting = start(["A", "B"], ["--gpus", "all"], "go");
    await waiting.waitForStderr("another run on this machine has GPU 1");
    await waiting.waitForStartedInstances(1);
    crashing.running.kill("SIGKILL");
    await waiting.waitForStartedInstances(2);
    open("go");
    expect((await waiting.running).exitCode).toBe(0);
    expect(getLeasesAndDevices(waiting.readRecords())).toEqual([FIRST, SECOND]);
  });

  test("an interrupt cancels a wait for a GPU and consumes no attempt", async () => {
    const { startRun: start } = await startMockGpuHost();
    await start(["A"], ["--gpus", "0"], "never").waitForStartedInstances(1);
    const waiting = start(["A"], ["--gpus", "0"]);
    await waiting.waitForStderr("Waiting for a GPU");
    waiting.running.kill("SIGINT");
    expect((await waiting.running).exitCode).toBe(130);
    expect(existsSync(join(waiting.out, "output.jsonl")) ? waiting.readRecords() : []).toEqual([]);
  });

  test("a fractional share runs two instances on one GPU, and is recorded in the settings", async () => {
    const { startRun: start, open } = await startMockGpuHost();
    const run = start(["A", "B"], ["--gpus", "1", "--gpus-per-task", "0.5"], "go");
    await run.waitForStartedInstances(2);
    open("go");
    await run.running;
    expect(getLeasesAndDevices(run.readRecords())).toEqual([SECOND, SECOND]);
    expect(run.readRecords()[0].gpu_lease).toMatchObject({ count: 1, share: 0.5 });
    const { settings } = JSON.parse(readFileSync(join(run.out, "manifest.json"), "utf8"));
    expect(settings.sandbox).toMatchObject({ gpus: true, gpus_per_task: 0.5 });
  });

  test("--gpus-per-task leases several GPUs, up to the pool size", async () => {
    const { startRun: start } = await startMockGpuHost();
    const run = start(["A", "B"], ["--gpus-per-task", "2", "--workers", "2"]);
    await run.running;
    expect(getLeasesAndDevices(run.readRecords())).toEqual([BOTH, BOTH]);
    const { exitCode, stderr } = await start(["A"], ["--gpus-per-task", "3"]).running;
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining("the pool has 2 GPUs")]);
  });

  test("a row that names a GPU index gets enough GPUs, or is marked as unable to pass", async () => {
    const { startRun: start } = await startMockGpuHost();
    const run = start(["Use GPU #1.", "Use GPU #3."], ["--gpus", "all", "--workers", "1"]);
    const { stdout } = await run.running;
    expect(getLeasesAndDevices(run.readRecords())).toEqual([BOTH, FIRST]);
    const reason = "names GPU 3, and the run has 2 GPUs";
    expect(run.readRecords().map(({ unable_to_pass }) => unable_to_pass)).toEqual([undefined, reason]);
    expect(run.readRecords()[1].instruction).toContain("Use GPU #3.");
    expect(stdout).toMatch(new RegExp(`unable to pass here +1 × ${reason}`));
    const summary = JSON.parse((await runProctor(["summarize", run.out, "--json"])).stdout);
    expect(JSON.stringify(summary)).toContain(`"unable_to_pass":{"${reason}":1}`);
  });

  test("without a lease a sandbox sees no GPU", async () => {
    const run = (await startMockGpuHost()).startRun(["A"], []);
    await run.running;
    expect(getLeasesAndDevices(run.readRecords())).toEqual([[undefined, "/dev/nvidia[0-9]"]]);
  });

  test("a GPU failure during a run halts it, and no instance runs on the CPU", async () => {
    const { root, startRun: start, open } = await startMockGpuHost();
    const run = start(["A", "B", "C"], ["--gpus", "0"], "go");
    await waitUntil(
      () =>
        existsSync(join(run.out, "events")) &&
        readdirSync(join(run.out, "events")).some((name) =>
          readFileSync(join(run.out, "events", name), "utf8").includes("observation"),
        ),
    );
    rmSync(join(root, "dev/nvidiactl"));
    open("go");
    const { exitCode, stderr } = await run.running;
    expect([exitCode, stderr]).toEqual([1, expect.stringContaining("cannot use GPU 0: CUDA error 100")]);
    expect(run.readRecords().map(({ status, attempts, steps }) => [status, attempts, steps > 0])).toEqual([
      ["scored", 1, true],
      ["error", 0, false],
    ]);
  });
});
