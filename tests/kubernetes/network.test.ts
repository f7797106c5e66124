import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { HaltError } from "../../orchestrator/platform/errors.ts";
import { startSandbox } from "../support/sandboxes.ts";
import {
  applyManifest,
  listResources,
  NODE_IP,
  openIsolatedBackend,
  POLL_OPTIONS,
  startStatusServer,
} from "./fixture.ts";

// The cluster's network has no external route, and its plugin does not enforce NetworkPolicy.

const NO_NET_ADMIN = { "pod-security.kubernetes.io/enforce": "baseline" };

async function canConnect(sandbox, port) {
  return (await sandbox.run(`: >/dev/tcp/${NODE_IP}/${port}`)).exitCode === 0;
}

/** Adds or deletes the node's iptables rules that reject traffic from `source`. */
async function updateRejectRules(source, chains, iptablesAction) {
  const rules = chains.map((chain) => `${iptablesAction} ${chain} -s ${source} -j REJECT\n`).join("");
  await execa("iptables-restore", ["--noflush"], { input: `*filter\n${rules}COMMIT\n` });
}

/** Simulates a network plugin that applies the policy only after the pod has its address. */
async function enforcePolicy(opened, chains) {
  const getPodAddress = async () =>
    (await opened.pods()).find(({ metadata }) => metadata.labels["proctor/network"] === "none")?.status.podIP;
  await expect.poll(getPodAddress, POLL_OPTIONS).toBeDefined();
  const source = await getPodAddress();
  await updateRejectRules(source, chains, "-A");
  // The cluster reuses the address for a later pod.
  onTestFinished(() => updateRejectRules(source, chains, "-D"));
}

describe("the network on Kubernetes", () => {
  test("`none` is enforced without NetworkPolicy support, and the sandbox cannot re-enable its interface", async () => {
    const opened = await openIsolatedBackend();
    const port = await startStatusServer(NODE_IP, 200);
    const [closed, open] = await Promise.all([startSandbox(opened), startSandbox(opened, { network: "open" })]);
    expect([await canConnect(closed, port), await canConnect(open, port)]).toEqual([false, true]);
    const enableInterfaceCode =
      "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'eth0', 1))";
    expect((await closed.runPython(enableInterfaceCode)).output).toContain("PermissionError");
    const policies = await listResources(opened.namespace, "networkpolicies");
    expect(policies.map(({ metadata, spec }) => [metadata.name, spec.ingress, spec.egress])).toEqual([
      ["proctor-none", undefined, undefined],
      ["proctor-open", undefined, [{}]],
    ]);
  });

  test("a policy-dependent mode is rejected if NetworkPolicy is ignored or another policy allows more", async () => {
    const [opened, widened] = await Promise.all([
      openIsolatedBackend({ policy_timeout_seconds: 2 }, NO_NET_ADMIN),
      openIsolatedBackend(),
    ]);
    await applyManifest(widened.namespace, {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "allow-all" },
      spec: { podSelector: {}, policyTypes: ["Egress"], egress: [{}] },
    });
    const starts = [
      startSandbox(opened),
      ...[opened, widened].map((each) => startSandbox(each, { network: "public" })),
    ];
    const errors = await Promise.all(starts.map((start) => start.catch((error) => error)));
    for (const startError of errors) expect(startError).toBeInstanceOf(HaltError);
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringMatching(/cannot enforce --network none: its network plugin ignores.*--network open/s),
      expect.stringMatching(/cannot enforce --network public: its network plugin ignores.*--network open/s),
      expect.stringMatching(/cannot enforce --network public: the NetworkPolicy allow-all allows more/),
    ]);
  });

  test("a sandbox starts only after its policy is enforced", async () => {
    const opened = await openIsolatedBackend({ policy_timeout_seconds: 150 }, NO_NET_ADMIN);
    const port = await startStatusServer(NODE_IP, 200);
    const [reached] = await Promise.all([
      startSandbox(opened).then((sandbox) => canConnect(sandbox, port)),
      enforcePolicy(opened, ["INPUT", "FORWARD"]),
    ]);
    expect(reached).toBe(false);
  });

  test("a policy-dependent mode is rejected if a pod can reach its own node", async () => {
    const opened = await openIsolatedBackend({ policy_timeout_seconds: 25 }, NO_NET_ADMIN);
    const [startError] = await Promise.all([
      startSandbox(opened).catch((error) => error),
      enforcePolicy(opened, ["FORWARD"]),
    ]);
    expect(startError.message).toContain("lets a pod reach its own node");
  });
});
