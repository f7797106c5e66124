import type { BackendRegistration } from "../registry.ts";

export const BUILTIN_BACKENDS: BackendRegistration[] = [
  {
    name: "docker",
    runsImages: true,
    isAutomatic: true,
    openBackend: async (host, options) =>
      (await import("../../sandbox/backends/docker/backend.ts")).dockerBackend(host, options),
    listSandboxes: async (_options, host) =>
      (await import("../../sandbox/backends/docker/cleanup.ts")).listContainers(host),
  },
  {
    name: "bubblewrap",
    runsImages: false,
    isAutomatic: true,
    openBackend: async (host, options) =>
      (await import("../../sandbox/backends/bubblewrap/backend.ts")).bubblewrapBackend(host, options),
  },
  {
    name: "kubernetes",
    runsImages: true,
    isRemote: true,
    impliedBy: "kubernetes",
    openBackend: async (host, options) =>
      (await import("../../sandbox/backends/kubernetes/backend.ts")).kubernetesBackend(host, options),
    // Only the option selects a cluster to clean. An environment variable or a kubeconfig alone does not.
    listSandboxes: async ({ kubernetes }, host) =>
      kubernetes === undefined
        ? []
        : (await import("../../sandbox/backends/kubernetes/cleanup.ts")).listPods(kubernetes, host),
  },
];
