import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { BASE_IMAGE } from "./engine.ts";

/** The state directory of the cluster started by scripts/test-kubernetes.sh. */
const CLUSTER_DIRECTORY = process.env.PROCTOR_TEST_CLUSTER;

export const SETTINGS = {
  namespace: "proctor-sandboxes",
  requests: { cpu: "1m", memory: "16Mi" },
  images: { relay: "localhost/busybox:local", python: BASE_IMAGE, functions: BASE_IMAGE },
};

/** Runs kubectl as the cluster administrator, with `input` as JSON on stdin. */
export async function runKubectl(args, input) {
  if (!CLUSTER_DIRECTORY) throw new Error("These tests need their own cluster. Run: make test-kubernetes");
  const pathFlags = [`--kubeconfig=${CLUSTER_DIRECTORY}/kubeconfig`, `--cache-dir=${CLUSTER_DIRECTORY}/cache`];
  return (await execa("kubectl", [...pathFlags, ...args], { input: JSON.stringify(input ?? {}) })).stdout;
}

/** Imports the base image as `name`, with the OCI image configuration `config`. */
export async function importImage(name, config) {
  const [script, rootfs] = ["scripts/local-cluster.sh", ".cache/base.tar"].map(resolvePackagePath);
  await execa(script, ["import", CLUSTER_DIRECTORY, name, rootfs, JSON.stringify(config)]);
}

/** Applies the example RBAC role, and returns environment variables that give Proctor only that role. */
export async function configureClusterAccess(temporaryDirectory) {
  await runKubectl(["apply", "-f", resolvePackagePath("examples/kubernetes/rbac.yaml")]);
  await runKubectl(["wait", "--for=create", "-n", SETTINGS.namespace, "serviceaccount/default", "--timeout=300s"]);
  const token = await runKubectl(["create", "token", "-n", "proctor", "proctor", "--duration=6h"]);
  const kubeconfig = {
    "current-context": "tests",
    clusters: [
      {
        name: "tests",
        cluster: { server: "https://127.0.0.1", "certificate-authority": `${CLUSTER_DIRECTORY}/pki/ca.crt` },
      },
    ],
    users: [{ name: "proctor", user: { token } }],
    contexts: [{ name: "tests", context: { cluster: "tests", user: "proctor" } }],
  };
  mkdirSync(join(temporaryDirectory, "cluster"));
  const [KUBECONFIG, PROCTOR_KUBERNETES] = ["config", "settings.yaml"].map((name) =>
    join(temporaryDirectory, "cluster", name),
  );
  writeFileSync(KUBECONFIG, JSON.stringify(kubeconfig));
  writeFileSync(PROCTOR_KUBERNETES, JSON.stringify(SETTINGS));
  return { KUBECONFIG, PROCTOR_KUBERNETES };
}
