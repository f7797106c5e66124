import { chmodSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { kubernetesBackend } from "../../orchestrator/index.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { createFunctionFixture, DOUBLE, getOutcome } from "../humaneval/fixture.ts";
import { runKubectl, SETTINGS } from "../support/cluster.ts";
import { BASE_IMAGE } from "../support/engine.ts";
import { createBashResponse, respondByTurn, startModelServer } from "../support/model-server.ts";
import { createTemporaryDirectory, createTestHost, readRunRecords, runProctor } from "../support/proctor.ts";
import { createMlBenchFixture, respondWithSolution } from "../support/tasks.ts";
import { applyManifest, createTestNamespace, listResources, POLL_OPTIONS } from "./fixture.ts";

const DEMO = ["run", "ml-bench", "--split", "demo", "--model", "demo", "--json"];
const readSuccessMetrics = (directory) =>
  readRunRecords(directory).map(({ key, status, metrics }) => [key, status, metrics.success]);

/** Returns the demo's results on the bubblewrap backend. */
async function runLocalDemo() {
  const out = join(createTemporaryDirectory(), "out");
  await runProctor([...DEMO, "--sandbox", "bubblewrap", "--out", out]);
  return readSuccessMetrics(out);
}

describe("a run on Kubernetes", async () => {
  const expected = await runLocalDemo();

  test("the demo scores the same as locally, and leaves no pod", async () => {
    const { namespace, file } = await createTestNamespace();
    const out = join(createTemporaryDirectory(), "out");
    const result = await runProctor([...DEMO, "--kubernetes", file, "--workers", "5", "--out", out]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(result.stderr).toContain(`Kubernetes at https://127.0.0.1, namespace ${namespace}`);
    expect(expected).toHaveLength(5);
    expect(readSuccessMetrics(out)).toEqual(expected);
    await expect.poll(() => listResources(namespace), POLL_OPTIONS).toEqual([]);
  });

  test("HumanEval's samples are graded in several pods", async () => {
    const { namespace, file } = await createTestNamespace();
    const bodies = { pass: "return x + x", wrong_answer: "return x * x", exception: "return x / 0" };
    const outcomes = Array.from({ length: 24 }, (_, index) => Object.keys(bodies)[index % 3]);
    const samples = outcomes.map((outcome, index) => [
      "Small/0",
      `    import time\n    time.sleep(0.03 + ${index}e-6)\n    ${bodies[outcome]}`,
    ]);
    const { grade } = createFunctionFixture([DOUBLE], { backend: "kubernetes" });
    expect((await grade(samples, "--kubernetes", file, "--workers", "3")).map(getOutcome)).toEqual(outcomes);
    // The first pod inspects the image.
    const listScheduledEvents = async () =>
      (await listResources(namespace, "events")).filter(({ reason }) => reason === "Scheduled");
    await expect.poll(listScheduledEvents, POLL_OPTIONS).toHaveLength(1 + 3);
  });

  test("an instance whose pod is deleted is an error, and is retried on resume", async () => {
    const { namespace, env } = await createTestNamespace();
    const { run, out } = createMlBenchFixture(1, "kubernetes");
    let deletion: Promise<string>;
    using server = await startModelServer(async (...request) => {
      deletion ??= runKubectl(["delete", "pods", "--all", "-n", namespace]);
      await deletion;
      return respondWithSolution(...request);
    });
    expect((await run(server, [], env)).exitCode).toBe(1);
    expect(readRunRecords(out)).toMatchObject([
      { status: "error", error: expect.stringContaining("deleted from outside") },
    ]);
    const result = await run(server, [], env);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(readRunRecords(out).at(-1)).toMatchObject({ status: "scored", attempts: 2, metrics: { success: 1 } });
  });

  test("pods terminate when the orchestrator is killed, and another process removes them only then", async () => {
    const { namespace, env } = await createTestNamespace();
    const triggerPodCleanup = () => kubernetesBackend(createTestHost(env), { imageTimeoutMs: 1000 });
    const listPodPhases = async () =>
      (await listResources(namespace)).map(({ status, metadata }) => metadata.deletionTimestamp ?? status.phase);
    using server = await startModelServer(respondByTurn(createBashResponse("sleep 999")));
    const child = createMlBenchFixture(1, "kubernetes").run(server, ["--command-timeout", "999"], env);
    try {
      await expect.poll(() => server.requests.length, POLL_OPTIONS).toBe(1);
      await triggerPodCleanup();
      await expect.poll(listPodPhases, POLL_OPTIONS).toEqual(["Running"]);
    } finally {
      child.kill("SIGKILL");
      await child;
    }
    await expect.poll(listPodPhases, POLL_OPTIONS).toEqual([expect.stringMatching(/Succeeded|Failed/)]);
    await triggerPodCleanup();
    await expect.poll(listPodPhases, POLL_OPTIONS).toEqual([]);
  });

  test("the example Job runs the demo in shards, from inside the cluster", async () => {
    const outputs = join(createTemporaryDirectory(), "outputs");
    mkdirSync(outputs);
    chmodSync(outputs, 0o777);
    const documents = parseAllDocuments(readFileSync(resolvePackagePath("examples/kubernetes/job.yaml"), "utf8"));
    const [settings, claim, job] = documents.map((document) => document.toJS());
    settings.data["kubernetes.yaml"] = JSON.stringify(SETTINGS);
    // There is no registry, so Node, its libraries and this checkout are mounted into the base image from the node.
    const { containers, volumes } = job.spec.template.spec;
    Object.assign(containers[0], { image: BASE_IMAGE, imagePullPolicy: "Never" });
    for (const [name, path, mountPath] of [
      ["node", process.execPath, "/usr/local/bin/node"],
      ["libraries", "/usr/lib", "/usr/lib"],
      // Mounted individually, because the Job's user may lack access to the checkout directory.
      ...["package.json", "dist", "configs", "examples", "sandbox-images", "node_modules"].map((part, index) => [
        `checkout-${index}`,
        resolvePackagePath(part),
        `/opt/proctor/${part}`,
      ]),
    ]) {
      volumes.push({ name, hostPath: { path } });
      containers[0].volumeMounts.push({ name, mountPath, readOnly: true });
    }
    const storage = {
      accessModes: claim.spec.accessModes,
      capacity: claim.spec.resources.requests,
      hostPath: { path: outputs },
    };
    const volume = { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "outputs" }, spec: storage };
    await applyManifest("proctor", { apiVersion: "v1", kind: "List", items: [volume, settings, claim, job] });
    const getJobStatus = async () => (await listResources("proctor", "jobs"))[0].status;
    await expect
      .poll(async () => getJobStatus().then(({ succeeded, failed }) => succeeded === 2 || failed > 0), POLL_OPTIONS)
      .toBe(true);
    expect(
      await getJobStatus(),
      await runKubectl(["logs", "-n", "proctor", "-l", "job-name=proctor"]),
    ).not.toHaveProperty("failed");
    expect([0, 1].flatMap((index) => readSuccessMetrics(join(outputs, `demo/shard-${index}-of-2`))).sort()).toEqual(
      [...expected].sort(),
    );
  });

  test("a namespace outside the role's scope is rejected with a hint", async () => {
    const { file } = await createTestNamespace({ namespace: "proctor" });
    const { exitCode, stderr } = await runProctor([...DEMO, "--kubernetes", file]);
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(/cannot list resource "pods".*Set namespace/s)]);
  });
});
