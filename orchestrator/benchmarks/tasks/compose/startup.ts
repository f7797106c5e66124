import { setTimeout as sleep } from "node:timers/promises";
import { ProctorError } from "../../../platform/errors.ts";
import { redactSecrets } from "../../../platform/secrets.ts";
import type { HealthProbe } from "../../../sandbox/composition.ts";
import { EngineRejectionError } from "../../../sandbox/container-client.ts";
import type { Sandbox, SidecarHandle } from "../../../sandbox/sandbox.ts";
import { MAIN_SERVICE } from "./schema.ts";
import type { ServiceStartup } from "./services.ts";

/** Docker's defaults. */
const DEFAULT_PROBE = { intervalMs: 30_000, timeoutMs: 30_000, startPeriodMs: 0, retries: 3 };
const MIN_POLL_INTERVAL_MS = 50;
const MAX_POLL_INTERVAL_MS = 2000;
/** A sidecar need not listen on the ports that it declares. */
const PORT_TIMEOUT_MS = 30_000;
const MAX_QUOTED_LENGTH = 500;

export interface ServiceStartOptions {
  /** Starts the main service's entry point. */
  startMain(): Promise<void>;
  /** Limits the wait for a service that must complete. */
  timeoutMs: number;
  /** Values to redact from error messages. */
  secrets: string[];
  signal: AbortSignal;
}

/** One service of a trial. Its methods throw a `setup_failed` error with the service's output. */
class Service {
  readonly #startup: ServiceStartup;
  readonly #handle: SidecarHandle;
  readonly #options: ServiceStartOptions;
  readonly #probe: HealthProbe;

  constructor(startup: ServiceStartup, handle: SidecarHandle, options: ServiceStartOptions) {
    this.#startup = startup;
    this.#handle = handle;
    this.#options = options;
    const layers = [handle.imageHealthProbe, startup.healthProbe].flatMap(Object.entries);
    this.#probe = Object.fromEntries(layers.filter(([, value]) => value !== undefined));
  }

  /** Without a health check, a service is ready once it listens on a port that it declares. */
  async waitUntilReady(): Promise<void> {
    const { test: [kind, ...words] = [] } = this.#probe;
    const { ports } = this.#startup;
    if (kind === "CMD") return this.#waitUntilHealthy(words);
    if (kind === "CMD-SHELL") return this.#waitUntilHealthy(["/bin/sh", "-c", words.join(" ")]);
    await this.#pollUntil(async (elapsedMs) => {
      if ((await this.#hasCompleted()) || ports.length === 0 || elapsedMs > PORT_TIMEOUT_MS) return true;
      return (await this.#handle.listListeningPorts()).some((port) => ports.includes(port));
    });
  }

  waitUntilCompleted(): Promise<void> {
    const { timeoutMs } = this.#options;
    return this.#pollUntil(async (elapsedMs) => {
      if (await this.#hasCompleted()) return true;
      if (elapsedMs > timeoutMs) throw await this.#createError(`did not complete within ${timeoutMs / 1000} s`);
      return false;
    });
  }

  /** Checks more often than Docker, and fails no sooner. */
  #waitUntilHealthy(argv: string[]): Promise<void> {
    const { intervalMs, timeoutMs, startPeriodMs, retries } = { ...DEFAULT_PROBE, ...this.#probe };
    let failureCount = 0;
    return this.#pollUntil(async (elapsedMs) => {
      if (await this.#hasCompleted()) return true;
      const { exitCode, timedOut, output } = await this.#handle.client
        .runCommand(argv, { timeoutMs })
        .catch((error) => {
          if (!(error instanceof EngineRejectionError)) throw error;
          return { exitCode: -1, timedOut: false, output: error.message };
        });
      if (exitCode === 0) return true;
      if (elapsedMs < startPeriodMs + (failureCount + 1) * intervalMs || ++failureCount < retries) return false;
      const cause = timedOut ? `took more than ${timeoutMs / 1000} s` : `ended with status ${exitCode}`;
      throw await this.#createError(`is unhealthy: its health check ${cause}`, output);
    });
  }

  async #hasCompleted(): Promise<boolean> {
    const exitCode = await this.#handle.getExitCode();
    if (exitCode) throw await this.#createError(`exited with status ${exitCode}`);
    return exitCode === 0;
  }

  async #pollUntil(isDone: (elapsedMs: number) => Promise<boolean>): Promise<void> {
    const startTime = performance.now();
    while (!(await isDone(performance.now() - startTime))) {
      const delayMs = Math.min(MAX_POLL_INTERVAL_MS, MIN_POLL_INTERVAL_MS + (performance.now() - startTime) / 4);
      await sleep(delayMs, undefined, { signal: this.#options.signal });
    }
  }

  async #createError(problem: string, checkOutput = ""): Promise<ProctorError> {
    const outputTails = [checkOutput, await this.#handle.readOutputTail()].map((text) =>
      redactSecrets(text, this.#options.secrets).trim().slice(-MAX_QUOTED_LENGTH),
    );
    const lines = [`The service ${this.#startup.name} ${problem}.`, ...outputTails];
    return new ProctorError("setup_failed", lines.filter(Boolean).join("\n"));
  }
}

/** The main service runs for as long as the sandbox does, and is ready without listening on a port. */
function createMainService(startup: ServiceStartup, sandbox: Sandbox): [ServiceStartup, SidecarHandle] {
  const handle = {
    client: sandbox.containerClient,
    imageHealthProbe: {},
    startSidecar: async () => {},
    getExitCode: async () => undefined,
    listListeningPorts: async () => [],
    readOutputTail: async () => "",
  };
  return [{ ...startup, ports: [] }, handle];
}

/** Starts each service once its dependencies allow, and waits until all are ready, as `docker compose up --wait` does. */
export async function startServices(
  sandbox: Sandbox,
  startups: ServiceStartup[],
  options: ServiceStartOptions,
): Promise<void> {
  using cleanup = new DisposableStack();
  const polling = cleanup.adopt(new AbortController(), (controller) => controller.abort());
  const serviceOptions = { ...options, signal: AbortSignal.any([options.signal, polling.signal]) };
  const states = new Map<string, { service: Service; started: Promise<void>; ready: Promise<void> }>();
  const waitForCondition = async ([name, condition]: [string, string]): Promise<void> => {
    const state = states.get(name);
    await (condition === "service_healthy" ? state?.ready : state?.started);
    if (condition === "service_completed_successfully") await state?.service.waitUntilCompleted();
  };
  for (const definition of startups) {
    const isMain = definition.name === MAIN_SERVICE;
    const [startup, handle] = isMain
      ? createMainService(definition, sandbox)
      : [definition, sandbox.getSidecar(definition.name)];
    const service = new Service(startup, handle, serviceOptions);
    const started = Promise.all(startup.dependencies.entries().map(waitForCondition)).then(
      isMain ? options.startMain : handle.startSidecar,
    );
    states.set(startup.name, { service, started, ready: started.then(() => service.waitUntilReady()) });
  }
  await Promise.all(states.values().map(({ ready }) => ready));
}
