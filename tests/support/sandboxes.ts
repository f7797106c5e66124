import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";
import { createTemporaryDirectory } from "./proctor.ts";

/**
 * Starts a sandbox that is closed when the test ends. The first argument comes from `openBackend`; `overrides` modifies
 * its spec.
 */
export async function startSandbox({ backend, spec, host }, overrides = {}, signal = host.signal) {
  const sandbox = await Sandbox.start(backend, { ...spec, ...overrides }, signal);
  onTestFinished(() => sandbox.close());
  return sandbox;
}

export async function getCommandOutput(sandbox, command) {
  return (await sandbox.run(command)).output;
}

/**
 * Calls `runCommand` with options that time out shortly after the first output, independent of machine load. The mocked
 * clock is frozen until then and slowed afterwards; less so with `stubborn`, for a command that must exceed the
 * interrupt grace period.
 */
export async function runUntilTimeout(runCommand, { stubborn = false } = {}) {
  const getRealTime = performance.now.bind(performance);
  const timeoutMs = 300;
  const start = Math.floor(getRealTime());
  let firstOutputAt = Number.POSITIVE_INFINITY;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => {
    const lateMs = getRealTime() - firstOutputAt - timeoutMs;
    return lateMs < 0 ? start : start + timeoutMs + lateMs / (stubborn ? 3 : 60);
  });
  try {
    return await runCommand({ timeoutMs, onOutput: () => (firstOutputAt = Math.min(firstOutputAt, getRealTime())) });
  } finally {
    clock.mockRestore();
  }
}

/** The sorted arguments of the sandbox's `sleep` processes. */
export async function listSleepProcesses(sandbox) {
  const { output } = await sandbox.runClean("ps -eo args=");
  return [...output.matchAll(/^sleep (\d+)$/gm)].map(([, seconds]) => seconds).sort();
}

/**
 * Starts a mock engine on its own socket. It serves its version and an empty container list; `handleRequest` serves all
 * other requests.
 */
export async function startMockEngine(
  version = {},
  handleRequest = (_request, response) => response.writeHead(404).end("{}"),
) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    if (request.url === "/version") response.end(JSON.stringify({ Version: "0.1", ApiVersion: "1.44", ...version }));
    else if (request.url.includes("/containers/json")) response.end("[]");
    else handleRequest(request, response);
  });
  const socket = join(createTemporaryDirectory(), "engine.sock");
  await once(server.listen(socket), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { address: `unix://${socket}`, requests };
}

/** Yields `bytes` split into chunks of every size, and split in two at every offset. */
export function* generateChunkSplits(bytes) {
  for (let size = 1; size <= bytes.length; size++) {
    yield Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));
    yield [bytes.subarray(0, size), bytes.subarray(size)];
  }
}
