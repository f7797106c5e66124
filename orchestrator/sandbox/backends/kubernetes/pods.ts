import { setTimeout as sleep } from "node:timers/promises";
import type { CoreV1EventList, V1Pod } from "@kubernetes/client-node";
import { HaltError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import { hasApiStatus, type KubernetesApi } from "./api.ts";
import type { ExecChannels } from "./channels.ts";
import { NETWORK_LABEL } from "./manifest.ts";
import type { KubernetesSettings } from "./settings.ts";
import { getStartFailure, getUnscheduledReason, isRunning } from "./status.ts";

const WATCH_SECONDS = 5;
const QUOTA_POLL_MS = 2000;
/** The kubelet retries failed steps, and the first failures are often transient. */
const MAX_NODE_FAILURES = 5;

/** Creates and deletes the pods of one run. */
export class PodManager {
  readonly api: KubernetesApi;
  readonly settings: KubernetesSettings;
  readonly #host: Host;
  readonly #pullTimeoutMs: number;
  /** Sandbox pods that have been scheduled. Each eventually releases its resources. */
  readonly #scheduledPods = new Set<string>();
  readonly #reportedTopics = new Set<string>();
  #lastRemovalAt = 0;

  constructor(api: KubernetesApi, settings: KubernetesSettings, host: Host, pullTimeoutMs: number) {
    this.api = api;
    this.settings = settings;
    this.#host = host;
    this.#pullTimeoutMs = pullTimeoutMs;
  }

  /** Returns a new derived signal on each access: Node warns of a leak when one signal has more than ten listeners. */
  get signal(): AbortSignal {
    return AbortSignal.any([this.#host.signal]);
  }

  /**
   * Creates the pod and waits until it is running. Throws `HaltError` for a non-retryable failure. The caller must
   * remove the pod.
   */
  async startPod(manifest: V1Pod): Promise<V1Pod> {
    const name = manifest.metadata?.name ?? "";
    const requestedAt = performance.now();
    let pod = await this.#createPod(manifest, requestedAt);
    let scheduledAt: number | undefined;
    const checkPodStarted = (): boolean => {
      if (pod.spec?.nodeName) {
        scheduledAt ??= performance.now();
        if (pod.metadata?.labels?.[NETWORK_LABEL] !== "canary") this.#scheduledPods.add(name);
      }
      const failure = getStartFailure(pod);
      if (failure) throw failure;
      return isRunning(pod);
    };
    const seconds = Math.min(WATCH_SECONDS, this.settings.schedule_timeout_seconds);
    for (;;) {
      for await (pod of this.api.watchResources<V1Pod>(
        `pods?fieldSelector=metadata.name=${name}`,
        seconds,
        this.signal,
      )) {
        if (checkPodStarted()) return pod;
      }
      this.signal.throwIfAborted();
      pod = await this.api.requestJson<V1Pod>("GET", `pods/${name}`);
      if (checkPodStarted()) return pod;
      if (scheduledAt === undefined) this.#checkSchedulingTimeout(getUnscheduledReason(pod) ?? "", requestedAt);
      else await this.#checkNodeProgress(pod, scheduledAt);
    }
  }

  executeProcess(name: string, container: "sandbox" | "relay", argv: string[], stdin = false): Promise<ExecChannels> {
    const query = new URLSearchParams({ container, stdin: `${stdin}`, stdout: "true", stderr: "true" });
    for (const argument of argv) query.append("command", argument);
    return this.api.openChannels(`pods/${name}/exec?${query}`);
  }

  /** Never throws: an undeleted pod exits because its stdin is closed, and a later run removes it. */
  async removePod(name: string): Promise<void> {
    await this.api.deletePod(name).catch(() => {});
    if (this.#scheduledPods.delete(name)) this.#lastRemovalAt = performance.now();
  }

  async #createPod(manifest: V1Pod, requestedAt: number): Promise<V1Pod> {
    for (;;) {
      try {
        return await this.api.requestJson<V1Pod>("POST", "pods", manifest);
      } catch (error) {
        // A retried request may have succeeded on the first attempt.
        if (hasApiStatus(error, 409) && /already exists/.test(error.message)) return manifest;
        if (!hasApiStatus(error, 400, 403, 404, 409, 422)) throw error;
        const quota = /exceeded quota[^,]*|resourcequotas/.exec(error.message);
        if (!quota) throw new HaltError(`The cluster refuses the pod: ${error.message}`, "input");
        this.#checkSchedulingTimeout(error.message.replace(/^.*? is forbidden: /, ""), requestedAt);
        await sleep(QUOTA_POLL_MS, undefined, { signal: this.signal });
      }
    }
  }

  #printNoticeOnce(topic: string, message: string): void {
    if (!this.#reportedTopics.has(topic)) this.#host.notify(message);
    this.#reportedTopics.add(topic);
  }

  #checkSchedulingTimeout(reason: string, requestedAt: number): void {
    this.#printNoticeOnce("room", `Waiting for capacity in the cluster: ${reason}`);
    const { schedule_timeout_seconds: limit, deadline_seconds } = this.settings;
    const [since, seconds] =
      this.#scheduledPods.size > 0
        ? [requestedAt, deadline_seconds]
        : [Math.max(requestedAt, this.#lastRemovalAt), limit];
    if (performance.now() - since < seconds * 1000) return;
    throw new HaltError(
      `The cluster had no capacity for a pod within ${seconds} s: ${reason}\n` +
        "Check requests, node_selector and tolerations, or raise schedule_timeout_seconds.",
      "service",
    );
  }

  /** Reads the pod's events, because its status does not give the cause of a delayed start. */
  async #checkNodeProgress(pod: V1Pod, scheduledAt: number): Promise<void> {
    const { items } = await this.api
      .requestJson<CoreV1EventList>("GET", `events?fieldSelector=involvedObject.name=${pod.metadata?.name}`)
      .catch(() => ({ items: [] }));
    const warnings = items.filter(({ type, source }) => type === "Warning" && source?.component === "kubelet");
    const failures = warnings.filter(({ reason }) => /^Failed(Mount|CreatePodSandBox)$/.test(reason ?? ""));
    const node = `The node ${pod.spec?.nodeName}`;
    if (failures.reduce((sum, { count = 1 }) => sum + count, 0) >= MAX_NODE_FAILURES)
      throw new Error(`${node} cannot start the pod: ${failures.at(-1)?.message}`);
    const pulling = items.findLast(({ reason }) => reason === "Pulling")?.message;
    if (pulling) this.#printNoticeOnce(pulling, pulling);
    const limitMs = pulling ? this.#pullTimeoutMs : Math.max(this.settings.schedule_timeout_seconds, 600) * 1000;
    if (performance.now() - scheduledAt < limitMs) return;
    const cause = pulling ? `${pulling} (see --image-timeout)` : (warnings.at(-1)?.message ?? "it gave no reason");
    throw new HaltError(`${node} did not start the pod within ${limitMs / 1000} s: ${cause}`, "service");
  }
}
