import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { Deadline } from "../../orchestrator/platform/deadline.ts";
import { ProctorError } from "../../orchestrator/platform/errors.ts";
import { readPackageFile } from "../../orchestrator/platform/package.ts";
import { type RelayStatus, serveRelay } from "../../orchestrator/sandbox/network/channels.ts";
import type { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";

const RELAY_SCRIPT = readPackageFile("sandbox-images/runtime/model-relay.js");
const START_TIMEOUT_MS = 120_000;
const DNS_REFUSED = 5;

export interface ModelRelay {
  /** On the sandbox's loopback. */
  port: number;
  /** Resolves when the relay has ended and its connections are closed. */
  ended: Promise<void>;
  stopRelay(): void;
}

interface RelayOptions {
  sandbox: Sandbox;
  runtimeDirectory: string;
  handleConnection(connection: Duplex): void;
}

/** With `port` 0, the sandbox's kernel chooses one. */
async function spawnRelay(
  { sandbox, runtimeDirectory, handleConnection }: RelayOptions,
  port: number,
): Promise<ModelRelay> {
  // A script on the command line would match the agent's own `pkill -f` patterns.
  const script = sandbox.uploadScript("model-relay.cjs", RELAY_SCRIPT);
  const relay = await sandbox.spawnProcess([`${runtimeDirectory}/bin/bun`, "--no-install", script, `${port}`], {
    cwd: "/",
  });
  const stderr = text(relay.stderr).catch(() => "");
  const { promise: ready, resolve: onReady } = Promise.withResolvers<RelayStatus>();
  const ended = serveRelay(relay, { handleConnection, lookUpName: async () => DNS_REFUSED }, onReady);
  const stopRelay = (): void => {
    relay.kill();
    relay.stdout.destroy();
  };
  using deadline = new Deadline(START_TIMEOUT_MS);
  deadline.signal.addEventListener("abort", stopRelay);
  const status = await Promise.race([ready, ended]);
  if (status) return { port: status.port, ended, stopRelay };
  const reason = `exit code ${await relay.exited}: ${(await stderr).trim().slice(-500)}`;
  throw new ProctorError("agent_failed", `The relay to the model does not start in this image (${reason}).`);
}

/**
 * Opens a loopback port in the sandbox, whose connections go to `handleConnection`. It needs no network. The relay is
 * started again if a command such as `pkill bun` kills it, because the agent would have survived that without Proctor.
 */
export async function startModelRelay(options: RelayOptions): Promise<ModelRelay> {
  let relay: ModelRelay | undefined = await spawnRelay(options, 0);
  let isStopped = false;
  const { port } = relay;
  const superviseRelay = async (): Promise<void> => {
    while (relay) {
      if (isStopped) relay.stopRelay();
      await relay.ended;
      relay = isStopped ? undefined : await spawnRelay(options, port).catch(() => undefined);
    }
  };
  const stopRelay = (): void => {
    isStopped = true;
    relay?.stopRelay();
  };
  return { port, ended: superviseRelay(), stopRelay };
}
