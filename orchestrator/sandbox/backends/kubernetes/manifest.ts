import { randomUUID } from "node:crypto";
import type { V1Container, V1Pod, V1ResourceRequirements, V1SecurityContext } from "@kubernetes/client-node";
import { createOwnerLabel } from "../../../platform/process-owner.ts";
import {
  getContainerCapabilities,
  type Image,
  PRIVATE_DIRECTORY,
  PRIVATE_DIRECTORY_BYTES,
  type SandboxSpec,
} from "../../backend.ts";
import { type KubernetesSettings, parseQuantity } from "./settings.ts";

export const MANAGED_BY_LABELS = { "app.kubernetes.io/managed-by": "proctor" };
export const NETWORK_LABEL = "proctor/network";
export const OWNER_ANNOTATION = "proctor/owner";
/** Writable by the relay and read-only in the sandbox. */
export const RELAY_DIRECTORY = "/run/proctor-relay";
/** The relay's copy of BusyBox, present in a sandbox that switches users. */
export const BUSYBOX = `${RELAY_DIRECTORY}/busybox`;
/** Holds the address of the pod's node, in the relay. */
export const NODE_ADDRESS_VARIABLE = "NODE_ADDRESS";
/** How long a started container waits for Proctor to attach. Proctor may have exited after creating the pod. */
const ATTACH_TIMEOUT_SECONDS = 300;

/** The actual command is sent on stdin, so that no task variable is stored in the cluster. */
const AWAIT_COMMAND = `IFS= read -r -d '' -t ${ATTACH_TIMEOUT_SECONDS} command && eval "$command"`;
/** The relay runs as long as the process that opens this FIFO and writes a line to it. The sandbox cannot access it. */
export const KEEPALIVE_FIFO = "/dev/lifeline";
const AWAIT_RELAY = `mkfifo ${KEEPALIVE_FIFO}; exec 3<>${KEEPALIVE_FIFO} 4<${KEEPALIVE_FIFO}; read -t ${ATTACH_TIMEOUT_SECONDS} line <&4 && exec cat <&4 3>&-`;

/** How a pod's network mode is enforced. */
export interface NetworkIsolation {
  /** Selects the pod's NetworkPolicy. */
  label: string;
  /** Grants the relay NET_ADMIN, to reconfigure the pod's interfaces. */
  netAdmin?: boolean;
  /** A script that must succeed in the relay before anything runs in the sandbox. */
  preflightScript?: string;
}

/** If true, the container runs as root and each process switches user, because `exec` has no user option. */
export function requiresUserSwitch({ services, user }: SandboxSpec): boolean {
  return Boolean(services || user);
}

function getGpuCount({ gpus }: SandboxSpec): number {
  return gpus?.via === "scheduler" ? gpus.count : 0;
}

function buildSecurityContext(capabilities: string[], asRoot: boolean): V1SecurityContext {
  return {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"], add: capabilities },
    seccompProfile: { type: "RuntimeDefault" },
    runAsUser: asRoot ? 0 : undefined,
  };
}

function buildResourceRequirements(spec: SandboxSpec, settings: KubernetesSettings): V1ResourceRequirements {
  const limits: Record<string, string> = { ...settings.limits, memory: `${spec.memoryBytes}` };
  if (spec.cpus) limits.cpu = `${Math.ceil(spec.cpus * 1000)}m`;
  if (getGpuCount(spec) > 0) limits[settings.gpu_resource] = `${getGpuCount(spec)}`;
  const requests = Object.entries(settings.requests).map(([name, request]) => {
    const limit = limits[name];
    return [name, limit && parseQuantity(limit) < parseQuantity(request) ? limit : request];
  });
  return { limits, requests: Object.fromEntries(requests) };
}

function buildSandboxContainer(spec: SandboxSpec, settings: KubernetesSettings): V1Container {
  const capabilities = new Set([
    ...getContainerCapabilities(spec),
    ...(requiresUserSwitch(spec) ? ["SYS_CHROOT"] : []),
  ]);
  return {
    name: "sandbox",
    // A tag may move during a run.
    image: spec.image.id.includes("@") ? spec.image.id : spec.image.name,
    imagePullPolicy: settings.pull_policy,
    command: ["bash", "--norc", "-c", AWAIT_COMMAND],
    workingDir: spec.workdir,
    // CUDA images request all GPUs of the node. If the pod has allocated GPUs, the device plugin sets the variable.
    env: getGpuCount(spec) > 0 ? [] : [{ name: "NVIDIA_VISIBLE_DEVICES", value: "void" }],
    stdin: true,
    stdinOnce: true,
    resources: buildResourceRequirements(spec, settings),
    securityContext: {
      ...buildSecurityContext([...capabilities], requiresUserSwitch(spec)),
      allowPrivilegeEscalation: spec.canElevate ?? false,
    },
    volumeMounts: [
      { name: "private", mountPath: PRIVATE_DIRECTORY },
      { name: "shm", mountPath: "/dev/shm" },
      { name: "relay", mountPath: RELAY_DIRECTORY, readOnly: true },
      ...spec.mounts.map((path, index) => ({ name: `mount-${index}`, mountPath: path, readOnly: true })),
    ],
  };
}

/** A node logs all output of a container's PID 1, so the sandbox's output is routed through this container instead. */
function buildRelayContainer({ netAdmin }: NetworkIsolation, settings: KubernetesSettings): V1Container {
  return {
    name: "relay",
    image: settings.images.relay,
    imagePullPolicy: settings.pull_policy,
    command: ["sh", "-c", AWAIT_RELAY],
    env: [{ name: NODE_ADDRESS_VARIABLE, valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } }],
    resources: { requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu: "1", memory: "64Mi" } },
    securityContext: { ...buildSecurityContext(netAdmin ? ["NET_ADMIN"] : [], true), readOnlyRootFilesystem: true },
    volumeMounts: [{ name: "relay", mountPath: RELAY_DIRECTORY }],
  };
}

export function generatePodName(): string {
  return `proctor-${randomUUID().slice(-12)}`;
}

export function buildPodManifest(
  name: string,
  spec: SandboxSpec,
  isolation: NetworkIsolation,
  settings: KubernetesSettings,
): V1Pod {
  const createMemoryVolume = (name: string, bytes: number) => ({
    name,
    emptyDir: { medium: "Memory", sizeLimit: `${bytes}` },
  });
  const gpuToleration = getGpuCount(spec) > 0 ? [{ key: settings.gpu_resource, operator: "Exists" }] : [];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name,
      labels: { ...settings.labels, ...MANAGED_BY_LABELS, [NETWORK_LABEL]: isolation.label },
      annotations: {
        // An evicted instance restarts from the beginning.
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
        ...settings.annotations,
        [OWNER_ANNOTATION]: createOwnerLabel(),
      },
    },
    spec: {
      containers: [buildSandboxContainer(spec, settings), buildRelayContainer(isolation, settings)],
      volumes: [
        // A node evicts a pod whose volume exceeds its size limit, which rounding to whole pages could cause.
        createMemoryVolume("private", PRIVATE_DIRECTORY_BYTES),
        createMemoryVolume("shm", Math.ceil(spec.sharedMemoryBytes / 2 ** 16) * 2 ** 16),
        createMemoryVolume("relay", 2 ** 24),
        ...spec.mounts.map((path, index) => ({ name: `mount-${index}`, hostPath: { path, type: "Directory" } })),
      ],
      hostname: "sandbox",
      hostAliases: spec.network === "none" ? [{ ip: "127.0.0.1", hostnames: ["sandbox"] }] : undefined,
      // A loopback name server makes DNS lookups fail immediately.
      ...(spec.network === "none" && { dnsPolicy: "None", dnsConfig: { nameservers: ["127.0.0.1"] } }),
      restartPolicy: "Never",
      activeDeadlineSeconds: settings.deadline_seconds,
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      nodeSelector: { "kubernetes.io/os": "linux", ...settings.node_selector },
      tolerations: [...settings.tolerations, ...gpuToleration],
      imagePullSecrets: settings.pull_secrets.map((name) => ({ name })),
      runtimeClassName: settings.runtime_class,
      priorityClassName: settings.priority_class,
    },
  };
}

/** Returns a specification with minimal resources, for an auxiliary pod. */
export function createMinimalSpec(image: Image, network: SandboxSpec["network"]): SandboxSpec {
  return { image, network, mounts: [], memoryBytes: 2 ** 27, sharedMemoryBytes: 2 ** 20, maxProcesses: 16 };
}
