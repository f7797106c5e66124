import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Backend, bubblewrapBackend, dockerBackend, Sandbox } from "../orchestrator/index.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { startAttachedContainer, stopContainer } from "../orchestrator/sandbox/backends/docker/container.ts";
import { findEngine } from "../orchestrator/sandbox/backends/docker/engine.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import {
  type BenchContext,
  computeMedian,
  type Measurement,
  measureMilliseconds,
  PEER_PYTHON,
  timeProcess,
} from "./measure.ts";

export const MINI_SWE_AGENT = [PEER_PYTHON, resolvePackagePath("bench/peers/mini_swe_agent.py")];
export const SWE_REX = [PEER_PYTHON, resolvePackagePath("bench/peers/swe_rex.py")];

interface BenchShell {
  runEcho(): Promise<unknown>;
  close(): Promise<void>;
}

async function createProctorShellFactory(backend: Backend): Promise<() => Promise<BenchShell>> {
  const limits = { memoryBytes: 2 ** 32, sharedMemoryBytes: 2 ** 30, maxProcesses: 4096 };
  const spec = {
    image: await backend.ensureImage({ name: BASE_IMAGE }),
    network: "none" as const,
    mounts: [],
    ...limits,
  };
  return async () => {
    const sandbox = await Sandbox.start(backend, spec, new AbortController().signal);
    return {
      runEcho: async () => assert.equal((await sandbox.run("echo hi")).output, "hi\n"),
      close: () => sandbox.close(),
    };
  };
}

/** A plain bash over the engine's stream, without limits, framing or timeouts. */
export async function createBareShellFactory(bench: BenchContext): Promise<() => Promise<BenchShell>> {
  const engine = await findEngine(bench.env);
  return async () => {
    const attached = await startAttachedContainer(engine, {
      HostConfig: { AutoRemove: true },
      Image: BASE_IMAGE,
      Cmd: ["bash"],
      NetworkDisabled: true,
    });
    const { stream } = attached;
    const runEcho = (): Promise<unknown> => {
      stream.write("echo hi\n");
      return once(stream, "data");
    };
    return { runEcho, close: () => stopContainer(attached) };
  };
}

/** Measurements are interleaved, so that transient machine load affects all shells equally. */
async function measureLatencies(
  shellFactories: (() => Promise<BenchShell>)[],
): Promise<{ start: number; command: number }[]> {
  const candidates = shellFactories.map((openShell) => ({
    open: openShell,
    starts: [] as number[],
    commands: [] as number[],
  }));
  for (let round = 0; round < 31; round++) {
    for (const { open: openShell, starts, commands } of candidates) {
      const started = performance.now();
      const shell = await openShell();
      await shell.runEcho();
      starts.push(performance.now() - started);
      for (let count = 0; count < 100; count++) commands.push(await measureMilliseconds(shell.runEcho));
      await shell.close();
      await sleep(100);
    }
  }
  return candidates.map(({ starts, commands }) => ({ start: computeMedian(starts), command: computeMedian(commands) }));
}

async function measureLatencyRows(bench: BenchContext): Promise<Measurement[]> {
  const host = {
    env: bench.env,
    cacheFolder: bench.temporaryDirectory,
    notify: () => {},
    signal: new AbortController().signal,
  };
  const [docker, bubblewrap, bare] = await measureLatencies([
    await createProctorShellFactory(await dockerBackend(host, { imageTimeoutMs: 1000 })),
    await createProctorShellFactory(await bubblewrapBackend(host, { hidden: [] })),
    await createBareShellFactory(bench),
  ]);
  const measurePeerLatency = async (command: string[]): Promise<typeof bare> =>
    JSON.parse((await timeProcess(bench, [...command, "latency", BASE_IMAGE])).stdout.split("\n").at(-1) ?? "");
  const mini = await measurePeerLatency(MINI_SWE_AGENT);
  const rex = await measurePeerLatency(SWE_REX);
  const labels = { command: "echo hi", start: "start to first result" };
  return (["command", "start"] as const).flatMap((key): Measurement[] => [
    {
      label: `${labels[key]}, Docker`,
      unit: "ms",
      ours: docker[key],
      peers: { "mini-swe-agent": mini[key], "SWE-ReX": rex[key] },
      floor: bare[key],
    },
    { label: `${labels[key]}, bubblewrap`, unit: "ms", ours: bubblewrap[key], peers: {} },
  ]);
}

export const sandboxSuites = { latency: measureLatencyRows };
