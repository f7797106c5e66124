import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { kubernetesBackend } from "../../orchestrator/index.ts";
import { HaltError, InputError } from "../../orchestrator/platform/errors.ts";
import { importImage, runKubectl, SETTINGS } from "../support/cluster.ts";
import { startModelServer } from "../support/model-server.ts";
import { createTemporaryDirectory, createTestHost, readRunRecords } from "../support/proctor.ts";
import { getCommandOutput, startSandbox } from "../support/sandboxes.ts";
import { createMlBenchFixture, respondWithSolution } from "../support/tasks.ts";
import {
  applyManifest,
  createTestNamespace,
  listResources,
  openIsolatedBackend,
  POLL_OPTIONS,
  startStatusServer,
} from "./fixture.ts";

/** Advertises a GPU in the node's status without a device. */
async function declareGpu() {
  const patch = '{"status":{"capacity":{"nvidia.com/gpu":"1"},"allocatable":{"nvidia.com/gpu":"1"}}}';
  await runKubectl(["patch", "node", "local", "--subresource=status", "-p", patch]);
}

describe("a pod on Kubernetes", () => {
  test("applies the settings, has no service account token, and stores no variables or output in the cluster", async () => {
    const tolerations = [{ key: "batch", operator: "Exists" }];
    const opened = await openIsolatedBackend({
      requests: { cpu: "2m", memory: "20Mi" },
      limits: { cpu: 2 },
      node_selector: { "kubernetes.io/hostname": "local" },
      tolerations,
      pull_secrets: ["registry"],
      labels: { team: "evaluation" },
    });
    const sandbox = await startSandbox(opened, { env: { KEY: "made-up $(HOSTNAME) $$" } });
    const inspectCommand = 'echo "$KEY" "${!KUBERNETES_@}"; ls /var/run/secrets /run/proctor-relay/output 2>/dev/null';
    expect(await getCommandOutput(sandbox, inspectCommand)).toBe("made-up $(HOSTNAME) $$\n");
    const [pod] = await opened.pods();
    expect(pod).toMatchObject({
      metadata: { labels: { team: "evaluation" } },
      spec: {
        nodeSelector: { "kubernetes.io/hostname": "local" },
        tolerations: expect.arrayContaining(tolerations),
        imagePullSecrets: [{ name: "registry" }],
        activeDeadlineSeconds: 86_400,
      },
    });
    expect(pod.spec.containers[0].resources).toEqual({
      requests: { cpu: "2m", memory: "20Mi" },
      limits: { cpu: "2", memory: "2147483648" },
    });
    const logs = await runKubectl(["logs", "-n", opened.namespace, pod.metadata.name, "--all-containers"]);
    expect(JSON.stringify(pod) + logs).not.toContain("made-up");
    await sandbox.close();
    expect(await opened.pods()).toEqual([]);
  });

  test("reports why it cannot be scheduled or its image cannot run, and is removed", async () => {
    const openNamespaceBackend = async (settings) => {
      const { namespace, env } = await createTestNamespace(settings);
      return { namespace, backend: await kubernetesBackend(createTestHost(env), { imageTimeoutMs: 300_000 }) };
    };
    const unschedulable = await openNamespaceBackend({
      node_selector: { pool: "absent" },
      schedule_timeout_seconds: 3,
    });
    const { namespace, backend } = await openNamespaceBackend();
    const missing = await startStatusServer("127.0.0.1", 404);
    const broken = await startStatusServer("127.0.0.1", 500);
    const failureCases = [
      [unschedulable.backend, SETTINGS.images.python, /no capacity for a pod within 3 s: (.*selector|no scheduler)/],
      [backend, `localhost:${missing}/absent:1`, /cannot get the image localhost:\d+\/absent:1: .*pull_secrets/s],
      [backend, `localhost:${broken}/flaky:1`, /cannot get the image localhost:\d+\/flaky:1/],
      [backend, "Not A Name", /cannot get the image Not A Name/],
      [backend, SETTINGS.images.relay, /needs bash/],
    ];
    await Promise.all(
      failureCases.map(async ([caseBackend, name, message]) => {
        const error = await caseBackend.ensureImage({ name }).catch((thrown) => thrown);
        expect(error).toBeInstanceOf(InputError);
        expect(error.message).toMatch(message);
      }),
    );
    for (const each of [namespace, unschedulable.namespace])
      await expect.poll(() => listResources(each), POLL_OPTIONS).toEqual([]);
  });

  test("eviction, deletion and an expired deadline have origin outside, and an OOM kill has origin inside", async () => {
    const opened = await openIsolatedBackend();
    const terminatePod = async (removePod) => {
      const sandbox = await startSandbox(opened);
      await sandbox.run("true");
      await removePod((await opened.pods())[0].metadata.name);
      const terminationError = await sandbox.run("sleep 999", { timeoutMs: 300_000 }).catch((error) => error);
      await sandbox.close();
      return `${terminationError.origin}: ${terminationError.message}`;
    };
    const { namespace } = opened;
    const evictPod = (name) =>
      runKubectl(["create", "--raw", `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, "-f", "-"], {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name },
      });
    const expireDeadline = (name) =>
      runKubectl(["patch", "pod", "-n", namespace, name, "-p", '{"spec":{"activeDeadlineSeconds":1}}']);
    expect(await terminatePod(evictPod)).toMatch(/^outside: The pod was (evicted|deleted)/);
    expect(await terminatePod((name) => runKubectl(["delete", "pod", "-n", namespace, name]))).toMatch(
      /^outside: The pod was deleted/,
    );
    expect(await terminatePod(expireDeadline)).toMatch(/^outside: The pod reached its deadline_seconds/);

    const memoryConsumer = await opened.backend.startSandbox({ ...opened.spec, memoryBytes: 2 ** 26 }, [
      "tail",
      "/dev/zero",
    ]);
    await memoryConsumer.stdout.toArray();
    expect(await memoryConsumer.getTerminationCause()).toMatchObject({
      origin: "inside",
      message: "The pod ran out of memory.",
    });
    await memoryConsumer.destroySandbox();
  });

  test("waits while another sandbox of the run holds the GPU, and gets none without a lease", async () => {
    await declareGpu();
    const opened = await openIsolatedBackend();
    const gpus = { via: "scheduler", count: 1 };
    const visible = "echo ${NVIDIA_VISIBLE_DEVICES-from the plugin}";
    const [first, plain] = await Promise.all([startSandbox(opened, { gpus }), startSandbox(opened)]);
    expect([await getCommandOutput(first, visible), await getCommandOutput(plain, visible)]).toEqual([
      "from the plugin\n",
      "void\n",
    ]);
    const second = startSandbox(opened, { gpus });
    await expect
      .poll(() => opened.host.notices.join(), POLL_OPTIONS)
      .toMatch(/Waiting for capacity.*Insufficient nvidia.com\/gpu/);
    await first.close();
    expect(await getCommandOutput(await second, "echo mine")).toBe("mine\n");
  });

  test("a run leases GPUs through the scheduler, and is rejected if CUDA finds none", async () => {
    await declareGpu();
    const driver = createTemporaryDirectory();
    const image = "localhost/cuda:local";
    const { file } = await createTestNamespace();
    const input = "int cuInit(int flags) { return 0; } int cuDeviceGetCount(int *count) { *count = 1; return 0; }";
    await execa("gcc", ["-shared", "-fPIC", "-xc", "-o", join(driver, "libcuda.so.1"), "-"], { input });
    await importImage(image, { Env: [`LD_LIBRARY_PATH=${driver}`] });
    const { run, out } = createMlBenchFixture(2, "kubernetes");
    using server = await startModelServer(respondWithSolution);
    const flags = ["--kubernetes", file, "--image", image, "--gpus", "all", "--workers", "2"];
    const refused = await run(server, flags);
    expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("cannot use GPUs")]);
    expect(server.requests).toEqual([]);
    const result = await run(server, [...flags, "--mount", driver]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(readRunRecords(out).map(({ status }) => status)).toEqual(["scored", "scored"]);
  });

  test("waits for quota, and halts on a permanent admission error", async () => {
    const opened = await openIsolatedBackend({}, { "pod-security.kubernetes.io/enforce": "baseline" });
    const quota = { apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "one" }, spec: { hard: { pods: 1 } } };
    await expect.poll(() => listResources(opened.namespace), POLL_OPTIONS).toEqual([]);
    await applyManifest(opened.namespace, quota);
    await expect
      .poll(async () => (await listResources(opened.namespace, "quota"))[0].status.used, POLL_OPTIONS)
      .toEqual({ pods: "0" });
    const network = "open";
    const admissionError = await startSandbox(opened, { network, mounts: ["/srv"] }).catch((error) => error);
    expect(admissionError).toBeInstanceOf(HaltError);
    expect(admissionError.message).toMatch(/refuses the pod.*hostPath/);
    const first = await startSandbox(opened, { network });
    const second = startSandbox(opened, { network });
    await expect.poll(() => opened.host.notices.join(), POLL_OPTIONS).toContain("exceeded quota");
    await first.close();
    expect(await getCommandOutput(await second, "echo admitted")).toBe("admitted\n");
  });
});
