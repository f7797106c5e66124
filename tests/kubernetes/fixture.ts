import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runKubectl, SETTINGS } from "../support/cluster.ts";
import { createTemporaryDirectory, createTestHost, openBackend } from "../support/proctor.ts";

/** The node's address on the cluster's bridge. */
export const NODE_IP = "10.244.0.1";
/** Options for `expect.poll`. */
export const POLL_OPTIONS = { timeout: 300_000, interval: 300 };

export const applyManifest = (namespace, object) => runKubectl(["apply", "-n", namespace, "-f", "-"], object);

export async function listResources(namespace, kind = "pods") {
  return JSON.parse(await runKubectl(["get", kind, "-n", namespace, "-o", "json"])).items;
}

/**
 * Creates a namespace with the example RBAC role. Returns its name, a settings file with `settings`, and the
 * environment that selects that file.
 */
export async function createTestNamespace(settings = {}, labels = {}) {
  const namespace = `test-${randomUUID().slice(0, 8)}`;
  const roleObjects = JSON.parse(
    await runKubectl(["get", "role,rolebinding", "-n", SETTINGS.namespace, "-o", "json"]),
  ).items;
  const items = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } },
    ...roleObjects.map((object) => ({ ...object, metadata: { name: object.metadata.name } })),
  ];
  await applyManifest(namespace, { apiVersion: "v1", kind: "List", items });
  await runKubectl(["wait", "--for=create", "-n", namespace, "serviceaccount/default", "--timeout=300s"]);
  const file = join(createTemporaryDirectory(), "kubernetes.yaml");
  writeFileSync(file, JSON.stringify({ ...SETTINGS, namespace, ...settings }));
  return { namespace, file, env: { PROCTOR_KUBERNETES: file } };
}

/** Like `openBackend`, in a new namespace. The returned `pods` function lists the pods that are not being deleted. */
export async function openIsolatedBackend(settings, labels) {
  const { namespace, env } = await createTestNamespace(settings, labels);
  const listPods = async () => (await listResources(namespace)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return { ...(await openBackend("kubernetes", createTestHost(env))), namespace, pods: listPods };
}

/** Starts a server on `address` that responds to every request with `status`, and returns its port. */
export async function startStatusServer(address, status) {
  const server = createServer((_request, response) => response.writeHead(status).end());
  await once(server.listen(0, address), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}
