import { text } from "node:stream/consumers";
import { InputError, SandboxLostError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { readPackageFile } from "../../platform/package.ts";
import type { SandboxProcess, SandboxSpec } from "../backend.ts";
import { FORBIDDEN_RANGES } from "./addresses.ts";
import { type RelayStatus, serveRelay } from "./channels.ts";
import { Gateway } from "./gateway.ts";
import { ANY_HOST } from "./host-policy.ts";
import { OutboundConnector } from "./outbound.ts";

const START_TIMEOUT_MS = 120_000;
const MISSING_PYTHON_MESSAGE = "it needs Python 3.6 or newer";
/** Ranges routed within the sandbox: loopback and the synthetic addresses that the relay assigns to host names. */
const SANDBOX_LOCAL_RANGES = ["127.0.0.0/8", "198.18.0.0/15"];
const RELAY_COMMAND = [
  ...buildPythonCommand(readPackageFile("sandbox-images/runtime/relay.py")),
  FORBIDDEN_RANGES.ipv4.filter((range) => !SANDBOX_LOCAL_RANGES.includes(range)).join(" "),
];

/** Returns the argv that runs `script` with the image's Python. The script's arguments can be appended. */
export function buildPythonCommand(script: string): string[] {
  const launcher = `python=$(type -P python3 || type -P python) && exec "$python" -I -S -c "$0" "$@"; echo "${MISSING_PYTHON_MESSAGE}" >&2`;
  return ["bash", "--norc", "-c", launcher, script];
}

/** The relay exited before it was ready. */
export class RelayError extends InputError {}

/** Returns the sandbox specification of the relay for a sandbox. */
export function createRelaySpec({ image, mounts }: SandboxSpec): SandboxSpec {
  return { image, mounts, network: "none", memoryBytes: 2 ** 31, sharedMemoryBytes: 2 ** 20, maxProcesses: 2048 };
}

/** Backend-specific startup of the relay and the sandbox for `--network public`. */
export interface RelayLauncher<Relay extends SandboxProcess> {
  /** Set if the sandbox is not in the relay's network namespace, but reaches it and `hostNames` over a bridge. */
  bridge?: { address: string; hostNames: string[] };
  /** Runs `argv` with CAP_NET_ADMIN in a new network namespace that has no external route. */
  startRelay(argv: string[]): Promise<Relay>;
  /** Starts the sandbox in the relay's network namespace, without CAP_NET_ADMIN and with the variables in `env`. */
  startSandbox(relay: Relay, env: Record<string, string>): Promise<SandboxProcess>;
}

function buildProxyVariables(
  port: number,
  { address, hostNames } = { address: "127.0.0.1", hostNames: ["sandbox"] },
): Record<string, string> {
  const proxy = `http://${address}:${port}`;
  const noProxyHosts = ["localhost,127.0.0.1,::1,0.0.0.0", ...hostNames].join(",");
  const variables = Object.entries({ http_proxy: proxy, https_proxy: proxy, no_proxy: noProxyHosts });
  return Object.fromEntries(variables.flatMap((pair) => [pair, [pair[0].toUpperCase(), pair[1]]]));
}

/** Provides internet access to sandboxes without a network, by tunneling over a stream to this process. */
export class PublicNetwork {
  readonly #outbound: OutboundConnector;

  /** `blockedHosts` are other machines that run sandboxes, such as a remote engine. Throws `InputError`. */
  constructor(host: Host, blockedHosts: string[] = []) {
    this.#outbound = new OutboundConnector(host, blockedHosts);
  }

  async startSandbox<Relay extends SandboxProcess>(
    { network, allowedHosts = [ANY_HOST], downloadProxy }: SandboxSpec,
    launcher: RelayLauncher<Relay>,
  ): Promise<SandboxProcess> {
    const { bridge } = launcher;
    const isOnline = network !== "none";
    const relay = await launcher.startRelay(bridge ? [...RELAY_COMMAND, bridge.address] : RELAY_COMMAND);
    const stderrText = text(relay.stderr).catch(() => "");
    const { promise: ready, resolve: onReady } = Promise.withResolvers<RelayStatus>();
    const gateway = new Gateway(this.#outbound, isOnline ? allowedHosts : [], downloadProxy);
    const ended = serveRelay(relay, gateway, onReady);
    const deadline = setTimeout(() => relay.destroySandbox(), START_TIMEOUT_MS);
    try {
      const relayStatus = await Promise.race([ready, ended]).finally(() => clearTimeout(deadline));
      if (!relayStatus) {
        await relay.destroySandbox();
        throw new RelayError(`The network's relay does not start: ${(await stderrText).trim().split("\n").at(-1)}`);
      }
      // Upstream proxies often reject CONNECT to port 80, so plain HTTP requests must arrive as proxy requests.
      const needsProxy = isOnline && (!relayStatus.captures || this.#outbound.proxied);
      const sandbox = await launcher.startSandbox(
        relay,
        needsProxy ? buildProxyVariables(relayStatus.port, bridge) : {},
      );
      const setAllowedHosts = isOnline ? gateway.setAllowedHosts.bind(gateway) : undefined;
      return linkRelayLifetime({ ...sandbox, setAllowedHosts }, relay, ended);
    } catch (error) {
      await relay.destroySandbox();
      throw error;
    }
  }
}

/** Destroys the sandbox when its relay exits, so that failures caused by the lost network are never scored. */
export function linkRelayLifetime(
  sandbox: SandboxProcess,
  relay: Pick<SandboxProcess, "destroySandbox">,
  relayEnded: Promise<unknown>,
): SandboxProcess {
  let destroyed: Promise<void> | undefined;
  let relayLost = false;
  const destroySandbox = (): Promise<void> =>
    (destroyed ??= sandbox.destroySandbox().then(() => relay.destroySandbox()));
  void relayEnded.then(() => {
    relayLost = !destroyed;
    return destroySandbox();
  });
  return {
    ...sandbox,
    getTerminationCause: async () => {
      const terminationCause = relayLost ? undefined : await sandbox.getTerminationCause();
      return terminationCause && !relayLost
        ? terminationCause
        : new SandboxLostError("The sandbox's network relay ended.", "outside");
    },
    destroySandbox,
  };
}
