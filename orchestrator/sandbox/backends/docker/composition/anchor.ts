import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import { SandboxLostError } from "../../../../platform/errors.ts";
import { readPackageFile } from "../../../../platform/package.ts";
import type { SandboxSpec } from "../../../backend.ts";
import { buildPythonCommand } from "../../../network/public.ts";
import type { Engine } from "../engine.ts";
import { startContainer } from "../launch.ts";
import { buildRelayOptions } from "../relay-options.ts";
import { BRIDGE_ADDRESS, type LinkSettings } from "./topology.ts";

const ANCHOR_COMMAND = buildPythonCommand(readPackageFile("sandbox-images/runtime/anchor.py"));
const START_TIMEOUT_MS = 120_000;

/**
 * A container that owns a service's namespaces, and exits when Proctor does. It has CAP_NET_ADMIN and the service does
 * not, so the service can neither trace it nor read its files.
 */
export interface Anchor extends AsyncDisposable {
  id: string;
  ended: Promise<unknown>;
  listListeningPorts(): Promise<number[]>;
}

export interface AnchorSettings {
  link?: LinkSettings;
  hostname?: string;
  hostConfig: Docker.HostConfig;
}

/** `spec` has the relay's image. A `link` is requested through /dev/shm, which the anchor shares with the relay. */
export async function startAnchor(
  engine: Engine,
  spec: SandboxSpec,
  relayId: string,
  { link, hostname, hostConfig }: AnchorSettings,
): Promise<Anchor> {
  const argv = [...ANCHOR_COMMAND, ...(link ? [JSON.stringify(link), BRIDGE_ADDRESS] : [])];
  const options = buildRelayOptions(spec, argv, {
    ...hostConfig,
    IpcMode: `container:${relayId}`,
    ShmSize: undefined,
  });
  const { id, stdin, stdout, stderr, destroySandbox } = await startContainer(engine, {
    ...options,
    Hostname: hostname,
  });
  const stderrText = text(stderr).catch(() => "");
  const lines = createInterface({ input: stdout })[Symbol.asyncIterator]();
  const timer = setTimeout(destroySandbox, START_TIMEOUT_MS);
  const { done } = await lines.next().finally(() => clearTimeout(timer));
  if (done) {
    await destroySandbox();
    throw new Error(`The network of the Compose services does not start: ${(await stderrText).trim()}`);
  }
  return {
    id,
    ended: stderrText,
    async listListeningPorts() {
      stdin.write("\n");
      const { value, done } = await lines.next();
      if (done) throw new SandboxLostError("The network of the Compose services ended.", "outside");
      return value.split(" ").filter(Boolean).map(Number);
    },
    [Symbol.asyncDispose]: destroySandbox,
  };
}
