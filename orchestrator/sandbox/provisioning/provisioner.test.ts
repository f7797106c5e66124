import { expect, test } from "vitest";
import { createTestHost, openBackend } from "../../../tests/support/proctor.ts";
import { SandboxProvisioner } from "./provisioner.ts";
import { SpecCatalog } from "./spec-catalog.ts";

const formatDigest = (repository, digit) => `${repository}@sha256:${digit.repeat(64)}`;
const TASK = { name: "task", image: { name: "team/task:latest" }, services: true, internet: false, gpus: 0 };
const createDemand = (request, options = {}) => ({
  trials: new Map([["task", [request]]]),
  dataset: [request],
  options,
});

/** A cluster on which the task's tag has moved to digest 2. Its sandboxes are the processes of `localBackend`. */
async function createClusterBackend() {
  const { backend: localBackend, spec } = await openBackend("bubblewrap");
  return {
    ...localBackend,
    cluster: { memoryBytes: 2 ** 32 },
    ensureImage: async ({ name }, options) => ({
      name,
      id: name === TASK.image.name ? formatDigest("team/task", "2") : name,
      entrypoint: options?.entrypoint && ["init"],
    }),
    startSandbox: (_, argv) => localBackend.startSandbox(spec, argv),
  };
}

async function getImageOnResume(recordedId) {
  const catalog = new SpecCatalog(await createClusterBackend(), createDemand(TASK), createTestHost());
  await catalog.prepareImages();
  catalog.namedImages.restorePins({ task: recordedId });
  using lease = await catalog.leaseSpec(TASK);
  return lease.spec.image;
}

async function getClusterSettings(request, options) {
  const source = { open: createClusterBackend };
  return (await SandboxProvisioner.create(createDemand(request, options), source, createTestHost())).getSettings();
}

test("a cluster run resumes on its original digest after a task's tag has moved", async () => {
  const id = formatDigest("team/task", "1");
  expect(await getImageOnResume(id)).toEqual({ name: "team/task:latest", id, entrypoint: ["init"] });
});

test("a manifest cannot select an image of another repository", async () => {
  expect(await getImageOnResume(formatDigest("other/task", "1"))).toMatchObject({ id: formatDigest("team/task", "2") });
});

test("a cluster's default memory is not recorded as --memory, which would override each task's limit", async () => {
  const defaultSettings = await getClusterSettings(TASK);
  expect(defaultSettings.default_memory_gib).toBe(4);
  expect(defaultSettings.memory_gib).toBeUndefined();
  const explicitSettings = await getClusterSettings(TASK, { memory: 2 });
  expect(explicitSettings.memory_gib).toBe(2);
  expect(explicitSettings.default_memory_gib).toBeUndefined();
});
