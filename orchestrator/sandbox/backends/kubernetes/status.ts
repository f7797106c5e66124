import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { HaltError, SandboxLostError } from "../../../platform/errors.ts";

/** Matches non-retryable registry errors. */
const PERMANENT_PULL_ERROR_PATTERN =
  /not found|does not exist|manifest unknown|denied|unauthorized|forbidden|no match for platform/i;
const FATAL_WAITING_REASONS = ["InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"];
const PULL_ERROR_HINT =
  "The cluster's nodes must be able to pull it: check the name, and pull_secrets for a private one.";

export function getContainerStatus(pod: V1Pod, name = "sandbox"): V1ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find((status) => status.name === name);
}

export function isRunning(pod: V1Pod): boolean {
  return ["sandbox", "relay"].every((name) => getContainerStatus(pod, name)?.state?.running);
}

/** Returns why the pod is not scheduled, or `undefined` if it has a node. */
export function getUnscheduledReason({ spec, status }: V1Pod): string | undefined {
  if (spec?.nodeName) return undefined;
  const reason = status?.conditions?.find(({ type }) => type === "PodScheduled")?.message;
  return reason?.replace(/\.?\s+(no new claims|preemption:).*/s, "") ?? "no scheduler has answered";
}

/** Returns an error if the cluster evicted, deleted or otherwise terminated the pod. */
function getClusterTermination({ metadata, status }: V1Pod): SandboxLostError | undefined {
  const createExternalError = (message: string): SandboxLostError => new SandboxLostError(message, "outside");
  if (status?.reason === "DeadlineExceeded") return createExternalError("The pod reached its deadline_seconds.");
  if (status?.reason === "Evicted") {
    const exceededLimit = /exceed(s|ed) .*limit/.test(status.message ?? "");
    return new SandboxLostError(`The pod was evicted: ${status.message}`, exceededLimit ? "inside" : "outside");
  }
  const disruption = status?.conditions?.find(({ type, status }) => type === "DisruptionTarget" && status === "True");
  if (disruption) return createExternalError(`The pod was evicted: ${disruption.message ?? disruption.reason}`);
  if (metadata?.deletionTimestamp) return createExternalError("The pod was deleted from outside.");
  return status?.reason
    ? createExternalError(`The cluster ended the pod: ${status.message ?? status.reason}`)
    : undefined;
}

/** Returns why the pod cannot start, if it cannot. A `HaltError` means that a retry would also fail. */
export function getStartFailure(pod: V1Pod): Error | undefined {
  for (const { name, state } of pod.status?.containerStatuses ?? []) {
    const image = pod.spec?.containers.find((container) => container.name === name)?.image;
    const subject = name === "relay" ? `the image ${image} (images.relay)` : `the image ${image}`;
    const { reason = "", message = reason } = state?.waiting ?? state?.terminated ?? {};
    if (["ErrImagePull", "ImagePullBackOff", ...FATAL_WAITING_REASONS].includes(reason)) {
      const text = `The cluster cannot get ${subject}: ${message}\n${PULL_ERROR_HINT}`;
      return FATAL_WAITING_REASONS.includes(reason) || PERMANENT_PULL_ERROR_PATTERN.test(message)
        ? new HaltError(text, "input")
        : new Error(text);
    }
    if (/executable file not found|no such file or directory/.test(message) && /exec: /.test(message)) {
      return new HaltError(
        `Cannot run ${subject}, which needs ${name === "relay" ? "BusyBox" : "bash"}: ${message}`,
        "input",
      );
    }
    if (state?.terminated || reason.endsWith("Error"))
      return getClusterTermination(pod) ?? new Error(`A container of ${subject} did not start: ${message}`);
  }
  return getClusterTermination(pod);
}

/** Returns why the sandbox terminated, or `undefined` while the cluster reports it as running. */
export function classifyPodTermination(pod: V1Pod): SandboxLostError | undefined {
  const clusterTermination = getClusterTermination(pod);
  const terminatedState = getContainerStatus(pod)?.state?.terminated;
  if (clusterTermination || !terminatedState) return clusterTermination;
  const { exitCode, reason } = terminatedState;
  const lifetimeMs = Date.parse(`${terminatedState.finishedAt}`) - Date.parse(`${pod.status?.startTime}`);
  if (lifetimeMs >= (pod.spec?.activeDeadlineSeconds ?? Number.NaN) * 1000)
    return new SandboxLostError("The pod reached its deadline_seconds.", "outside");
  // The reason is OOMKilled if any process in the container was ever OOM-killed, so the exit code is checked too.
  if (reason === "OOMKilled" && exitCode === 137) return new SandboxLostError("The pod ran out of memory.", "inside");
  // No process in the pod can send SIGKILL to PID 1, which exits with the other codes only when one of its streams is
  // closed.
  const relayExitCode = getContainerStatus(pod, "relay")?.state?.terminated?.exitCode;
  if ([0, 137, 141, 255].includes(exitCode) || relayExitCode)
    return new SandboxLostError("The pod was killed, or the cluster cut its connection.", "outside");
  return new SandboxLostError(`The pod's first process ended with status ${exitCode}.`, "inside");
}
