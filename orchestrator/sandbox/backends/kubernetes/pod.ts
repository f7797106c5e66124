import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { getErrorMessage, HaltError, SandboxLostError } from "../../../platform/errors.ts";
import type { EngineAccess, ProcessStreams, SandboxProcess, SandboxSpec, SpawnRequest } from "../../backend.ts";
import { hasApiStatus } from "./api.ts";
import type { ExecChannels } from "./channels.ts";
import {
  BUSYBOX,
  buildPodManifest,
  generatePodName,
  KEEPALIVE_FIFO,
  type NetworkIsolation,
  RELAY_DIRECTORY,
  requiresUserSwitch,
} from "./manifest.ts";
import type { PodManager } from "./pods.ts";
import { spawnThroughRelay } from "./spawn.ts";
import { classifyPodTermination } from "./status.ts";

const READY_MESSAGE = "proctor: ready\n";
/** The exit code with which a preflight script reports that it would fail for every pod in this cluster. */
export const PREFLIGHT_FATAL_EXIT_CODE = 64;
const PREFLIGHT_TIMEOUT_MS = 180_000;
const CLOSE_TIMEOUT_MS = 2000;
const DRAIN_TIMEOUT_MS = 10_000;
const STATUS_TIMEOUT_MS = 30_000;
const STATUS_POLL_MS = 250;

/** The output FIFO is unlinked once open, so that no other process in the sandbox can read it. */
function buildRelayScript(spec: SandboxSpec, preflightScript = ":"): string {
  return `set -e; cd ${RELAY_DIRECTORY}; mkfifo ${KEEPALIVE_FIFO} 2>/dev/null || :; exec 3<>${KEEPALIVE_FIFO}; echo >&3
${preflightScript}
${requiresUserSwitch(spec) ? `cp /bin/busybox ${BUSYBOX}` : ""}
mkfifo -m 622 output; printf '${READY_MESSAGE}' >&2; exec <output; rm output; exec cat`;
}

async function waitForPreflight(relay: ExecChannels, signal: AbortSignal): Promise<void> {
  const preflightSignal = AbortSignal.any([signal, AbortSignal.timeout(PREFLIGHT_TIMEOUT_MS)]);
  const destroyRelay = (): void => relay.destroyConnection();
  preflightSignal.addEventListener("abort", destroyRelay);
  let stderrText = "";
  for await (const chunk of relay.stderr.iterator({ destroyOnReturn: false })) {
    stderrText += chunk;
    if (stderrText.endsWith(READY_MESSAGE)) break;
  }
  preflightSignal.removeEventListener("abort", destroyRelay);
  signal.throwIfAborted();
  if (stderrText.endsWith(READY_MESSAGE)) return void relay.stderr.resume();
  if ((await relay.closed) === PREFLIGHT_FATAL_EXIT_CODE) throw new HaltError(stderrText.trim(), "input");
  throw new Error(`The pod's relay did not start: ${stderrText.trim() || relay.errorMessage}`);
}

/** A sandbox pod. Its stdin is attached, so it terminates when Proctor exits. Its stdout is read through the relay. */
export class Pod implements SandboxProcess {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  access?: EngineAccess;
  /** The pod object at the time that it started running. */
  readonly state: V1Pod;
  readonly #pods: PodManager;
  readonly #name: string;
  readonly #streams: ExecChannels[];

  /** Starts a pod whose PID 1 runs the bash `script`. Throws `HaltError` for a non-retryable failure. */
  static async startPod(
    pods: PodManager,
    spec: SandboxSpec,
    isolation: NetworkIsolation,
    script: string,
  ): Promise<Pod> {
    const name = generatePodName();
    const streams: ExecChannels[] = [];
    try {
      const state = await pods.startPod(buildPodManifest(name, spec, isolation, pods.settings));
      const attached = await pods.api.openChannels(`pods/${name}/attach?container=sandbox&stdin=true&stderr=true`);
      streams.push(attached);
      const relay = await pods.executeProcess(name, "relay", [
        "sh",
        "-c",
        buildRelayScript(spec, isolation.preflightScript),
      ]);
      streams.push(relay);
      await waitForPreflight(relay, pods.signal);
      attached.stdin.write(`exec >${RELAY_DIRECTORY}/output; ${script}\0`);
      return new Pod(pods, state, attached, relay);
    } catch (error) {
      for (const channels of streams) channels.destroyConnection();
      await pods.removePod(name);
      throw hasApiStatus(error, 403)
        ? new HaltError(`${error.message}\nSee the role in docs/kubernetes.md.`, "input")
        : error;
    }
  }

  private constructor(pods: PodManager, state: V1Pod, attached: ExecChannels, relay: ExecChannels) {
    this.#pods = pods;
    this.state = state;
    this.#name = state.metadata?.name ?? "";
    this.#streams = [attached, relay];
    ({ stdin: this.stdin, stderr: this.stderr } = attached);
    this.stdout = relay.stdout;
    // Neither stream is usable without the other, but the remaining one may still have buffered output.
    void Promise.race([attached.closed, relay.closed]).then(() =>
      setTimeout(() => this.#destroyStreams(), DRAIN_TIMEOUT_MS).unref(),
    );
  }

  get connected(): boolean {
    return this.#streams.every(({ open }) => open);
  }

  /** Starts an additional process in the sandbox. */
  executeProcess(argv: string[], stdin: boolean): Promise<ExecChannels> {
    return this.#pods.executeProcess(this.#name, "sandbox", argv, stdin);
  }

  spawnProcess(request: SpawnRequest, signal: AbortSignal): Promise<ProcessStreams> {
    return spawnThroughRelay((argv) => this.#pods.executeProcess(this.#name, "relay", argv, true), request, signal);
  }

  /** Waits up to `CLOSE_TIMEOUT_MS`, because the streams of an exited container do not close simultaneously. */
  hasEnded(): Promise<boolean> {
    return Promise.race([
      ...this.#streams.map(({ closed }) => closed.then(() => true)),
      sleep(CLOSE_TIMEOUT_MS, false),
    ]);
  }

  /** Lets Node exit while the pod is running; the pod then terminates. */
  unrefStreams(): void {
    for (const channels of this.#streams) channels.unrefConnection();
  }

  async getTerminationCause(): Promise<SandboxLostError> {
    try {
      const deadline = performance.now() + STATUS_TIMEOUT_MS;
      // The status lags behind the streams.
      for (; performance.now() < deadline; await sleep(STATUS_POLL_MS)) {
        const terminationCause = classifyPodTermination(
          await this.#pods.api.requestJson<V1Pod>("GET", `pods/${this.#name}`),
        );
        if (terminationCause) return terminationCause;
        if (this.connected && (await this.#isReachable()))
          return new SandboxLostError("The sandbox stopped answering.", "inside");
      }
      return new SandboxLostError("The connection to the pod was lost.", "outside");
    } catch (error) {
      const cause = hasApiStatus(error, 404)
        ? "The pod was deleted from outside."
        : `The cluster lost the pod: ${getErrorMessage(error)}`;
      return new SandboxLostError(cause, "outside");
    }
  }

  destroySandbox(): Promise<void> {
    this.#destroyStreams();
    return this.#pods.removePod(this.#name);
  }

  #destroyStreams(): void {
    for (const channels of this.#streams) channels.destroyConnection();
  }

  /** An unresponsive sandbox is attributed to its commands only if its node is reachable. */
  async #isReachable(): Promise<boolean> {
    const pingResults = await Promise.all(this.#streams.map((channels) => channels.isResponsive(DRAIN_TIMEOUT_MS)));
    const probe = await this.#pods.executeProcess(this.#name, "relay", ["true"]).catch(() => undefined);
    const status = await Promise.race([probe?.closed, sleep(DRAIN_TIMEOUT_MS, undefined, { ref: false })]);
    probe?.destroyConnection();
    return status === 0 && pingResults.every(Boolean) && this.connected;
  }
}
