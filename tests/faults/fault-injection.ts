import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { createDockerClient } from "../support/engine.ts";
import { VERIFIER_TIMEOUT_SECONDS } from "./workloads.ts";

const MAX_DELAY_MS = 300;
const MAX_RESUMES = 5;
const ENGINE_DISK_FULL_MS = 1500;

/** Ignores ENOENT and ESRCH, because a sandbox can exit at any time. */
function ignoreMissingProcess(runOperation) {
  try {
    return runOperation();
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    return undefined;
  }
}

function listChildPids(pid) {
  const list = ignoreMissingProcess(() => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")) ?? "";
  return list.split(" ").filter(Boolean).map(Number);
}

/** Returns one function for each way to kill each running sandbox. */
async function listSandboxKillActions({ engine, running }) {
  const killProcess = (pid) => ignoreMissingProcess(() => process.kill(pid, "SIGKILL"));
  if (!engine) {
    const wrappers = listChildPids(running().pid);
    return [...wrappers, ...wrappers.flatMap(listChildPids)].map((pid) => async () => killProcess(pid));
  }
  const docker = createDockerClient(engine.address);
  return (await docker.listContainers()).flatMap(({ Id }) => {
    const container = docker.getContainer(Id);
    const killInitProcess = async () => {
      const { Pid } = (await container.inspect()).State;
      return Pid > 0 && killProcess(Pid);
    };
    return [
      () => container.kill().then(Boolean),
      () => container.remove({ force: true }).then(() => true),
      killInitProcess,
    ];
  });
}

/** Each injector resolves when the fault has ended. It returns `false` if it found no target. */
const FAULT_INJECTORS = {
  async "Proctor killed"({ running }) {
    const killed = running().kill("SIGKILL");
    await running();
    return killed;
  },
  async "sandbox killed"(faultContext) {
    const kills = await listSandboxKillActions(faultContext);
    return Boolean(await kills[Math.floor(faultContext.random() * kills.length)]?.().catch(() => false));
  },
  async "Proctor suspended"({ running }) {
    const isStopped = running().kill("SIGSTOP");
    if (isStopped) await sleep((VERIFIER_TIMEOUT_SECONDS + 1) * 1000);
    return isStopped && running().kill("SIGCONT");
  },
  async "engine disk full"({ engineDisk }) {
    // A removed container frees space, which is taken again.
    for (const endTime = performance.now() + ENGINE_DISK_FULL_MS; performance.now() < endTime; await sleep(50))
      engineDisk.fillDisk();
    engineDisk.freeSpace();
  },
  async "dataset edited"({ correctDataset, random, running, start }) {
    correctDataset();
    await sleep(random() * MAX_DELAY_MS);
    running().kill("SIGKILL");
    await running();
    start();
  },
  "engine restarted": ({ engine }) => engine.restartEngine("SIGTERM"),
  "engine killed": ({ engine }) => engine.restartEngine("SIGKILL"),
  async "disk full"({ disk, model, running, start }) {
    disk.fillDisk();
    model.setTaskLimit(Number.POSITIVE_INFINITY);
    await running();
    // The exited run freed the space used by its lock file.
    disk.fillDisk();
    const { exitCode, stderr } = await start();
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/No space is left.*resume/s)]);
    disk.freeSpace();
  },
};

/**
 * Injects `faults` in order, spread evenly over the tasks, restarts the run whenever it exits, and finally resumes it
 * to completion. Returns the injected faults and the result of every process.
 */
export async function runWithFaults({ faults, tasks, launch, ...faultContext }) {
  const { model, random } = faultContext;
  const processes = [];
  const injectedFaults = [];
  const startProcess = () => processes[processes.push(launch()) - 1];
  const getCurrentProcess = () => processes.at(-1);
  const getTaskThreshold = (index) => Math.ceil(((index + 1) * tasks) / (faults.length + 2));
  const hasExited = () =>
    getCurrentProcess().nodeChildProcess.exitCode !== null || getCurrentProcess().nodeChildProcess.signalCode !== null;
  try {
    startProcess();
    for (const [index, fault] of faults.entries()) {
      model.setTaskLimit(getTaskThreshold(index + 1));
      for (let resumes = 0; ; resumes++) {
        await Promise.race([model.waitForTaskCount(getTaskThreshold(index)), getCurrentProcess()]);
        if (!hasExited() || (await getCurrentProcess()).exitCode === 0) break;
        expect(resumes, (await getCurrentProcess()).stderr).toBeLessThan(MAX_RESUMES);
        startProcess();
      }
      await sleep(random() * MAX_DELAY_MS);
      if (
        (await FAULT_INJECTORS[fault]({ ...faultContext, running: getCurrentProcess, start: startProcess })) !== false
      )
        injectedFaults.push(fault);
    }
    model.setTaskLimit(Number.POSITIVE_INFINITY);
    await getCurrentProcess();
    for (let resumes = 0; (await startProcess()).exitCode !== 0; resumes++)
      expect(resumes, (await getCurrentProcess()).stderr).toBeLessThan(MAX_RESUMES);
    return { struck: injectedFaults, results: await Promise.all(processes) };
  } finally {
    getCurrentProcess().kill("SIGKILL");
  }
}
