import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { BlockList } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createTemporaryDirectory, createTestHost, runProctor } from "../../../../tests/support/proctor.ts";
import { resolvePackagePath } from "../../../platform/package.ts";
import { kubernetesBackend } from "./backend.ts";
import { buildNetworkPolicy } from "./network/policies.ts";
import { readSettings } from "./settings.ts";
import { classifyPodTermination } from "./status.ts";

// Tests that need no cluster. The others are in tests/kubernetes.

function writeTemporaryYaml(text) {
  const path = join(createTemporaryDirectory(), "file.yaml");
  writeFileSync(path, text);
  return path;
}

/** Starts an API server with no pods that first responds with `errorStatuses`, and writes a kubeconfig for it. */
async function startMockCluster(user = {}, errorStatuses = []) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    response.writeHead(errorStatuses.shift() ?? 200).end('{"items": []}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const config = {
    "current-context": "a",
    clusters: [
      { name: "c", cluster: { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true } },
    ],
    users: [{ name: "u", user }],
    contexts: ["a", "b"].map((name) => ({ name, context: { cluster: "c", user: "u", namespace: `of-${name}` } })),
  };
  return { requests, file: writeTemporaryYaml(JSON.stringify(config)) };
}

const openKubernetesBackend = (KUBECONFIG, settings = "{}") =>
  kubernetesBackend(createTestHost({ KUBECONFIG }), {
    imageTimeoutMs: 1000,
    kubernetesFile: writeTemporaryYaml(settings),
  });

test("the first kubeconfig takes precedence, a credential plugin is used, and a transient error is retried", async () => {
  const apiVersion = "client.authentication.k8s.io/v1beta1";
  const exec = { apiVersion, command: "echo", args: [JSON.stringify({ apiVersion, status: { token: "made-up" } })] };
  const first = await startMockCluster({ exec }, [503]);
  const second = await startMockCluster();
  const files = [join(createTemporaryDirectory(), "absent"), writeTemporaryYaml(""), first.file, second.file].join(":");
  expect((await openKubernetesBackend(files)).description).toMatch(/namespace of-a$/);
  expect(first.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer made-up", "Bearer made-up"]);
  expect((await openKubernetesBackend(files, "context: b")).description).toMatch(/namespace of-b$/);
  expect(second.requests).toEqual([]);
  await expect(openKubernetesBackend(files, "context: z")).rejects.toThrow(
    /no cluster for the context z. Its contexts are: a, b/,
  );
});

test("the command reports a missing or malformed kubeconfig without printing its content", async () => {
  const runWithKubeconfig = (KUBECONFIG) =>
    runProctor("run ml-bench --split demo --model demo --sandbox kubernetes".split(" "), { env: { KUBECONFIG } });
  const [missing, broken] = await Promise.all([
    runWithKubeconfig(join(createTemporaryDirectory(), "absent")),
    runWithKubeconfig(writeTemporaryYaml("token: made-up\n  a: [")),
  ]);
  expect([missing.exitCode, broken.exitCode]).toEqual([2, 2]);
  expect(missing.stderr).toMatch(/no kubeconfig at .*absent\. Set KUBECONFIG/);
  expect(broken.stderr).toContain("is not a kubeconfig");
  expect(broken.stderr).not.toContain("made-up");
});

test("an image that requires a build is rejected with its path", async () => {
  const backend = await openKubernetesBackend((await startMockCluster()).file);
  await expect(backend.ensureImage({ buildDirectory: "/tasks/one/python" })).rejects.toThrow(
    /cannot build \/tasks\/one\/python.*docker_image/s,
  );
  await expect(backend.ensureImage({ buildDirectory: resolvePackagePath("sandbox-images/functions") })).rejects.toThrow(
    "images.functions",
  );
});

test("settings override only the given keys, and invalid values are reported", async () => {
  expect(
    await readSettings(writeTemporaryYaml("\ufefflimits: {cpu: 2}\r\nnode_selector: {spot: true}\r\n")),
  ).toMatchObject({
    limits: { cpu: "2", memory: "16Gi" },
    node_selector: { spot: "true" },
  });
  await expect(readSettings(writeTemporaryYaml("nodeSelector: {}"))).rejects.toThrow('unknown key "nodeSelector"');
  await expect(readSettings(writeTemporaryYaml("limits: {memory: 4GB}"))).rejects.toThrow("such as 2, 500m or 4Gi");
  await expect(readSettings(writeTemporaryYaml("limits: {memory: 4}"))).rejects.toThrow("with a unit");
});

test("the `public` policy allows internet addresses and no private or link-local address", () => {
  const { egress, ingress, policyTypes } = buildNetworkPolicy("public").spec;
  const isInRange = (range, address, family) => {
    const list = new BlockList();
    const [network, prefix] = range.split("/");
    list.addSubnet(network, Number(prefix), family);
    return list.check(address, family);
  };
  const isAllowed = (address) => {
    const family = address.includes(":") ? "ipv6" : "ipv4";
    const { cidr, except } = egress[0].to[family === "ipv4" ? 0 : 1].ipBlock;
    return isInRange(cidr, address, family) && !except.some((range) => isInRange(range, address, family));
  };
  const addresses = "10.96.0.1 169.254.169.254 172.16.0.1 100.64.0.1 11.0.0.1 fe80::1 fd00::1 2002:a00:1:: 2a00::1";
  expect(addresses.split(" ").filter(isAllowed)).toEqual(["11.0.0.1", "2a00::1"]);
  expect([ingress, policyTypes]).toEqual([undefined, ["Ingress", "Egress"]]);
});

test.each([
  ["The node was low on resource: memory. Container sandbox was using 9Gi, request is 512Mi.", "outside"],
  ["Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.", "inside"],
  ['Container sandbox exceeded its local ephemeral storage limit "1Gi".', "inside"],
])("the eviction %j has origin %s", (message, origin) => {
  expect(classifyPodTermination({ status: { reason: "Evicted", message } })).toMatchObject({
    origin,
    message: expect.stringContaining(message),
  });
});
