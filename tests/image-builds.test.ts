import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { dockerBackend } from "../orchestrator/sandbox/backends/docker/backend.ts";
import { mountSmallDisk } from "./faults/disk.ts";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { createTemporaryDirectory, createTestHost, ENGINE } from "./support/proctor.ts";
import { startMockEngine } from "./support/sandboxes.ts";

const buildDirectory = createTemporaryDirectory();
writeFileSync(join(buildDirectory, "Dockerfile"), `FROM ${BASE_IMAGE}\nRUN sleep infinity\n`);

/**
 * Creates a backend whose mock engine stores images on `disk`, has no images, and calls `onImageRequest` for a pull or
 * build.
 */
async function createBackendOnDisk(disk, onImageRequest) {
  const { address } = await startMockEngine({}, (request, response) => {
    if (request.url.endsWith("/info")) response.end(JSON.stringify({ Name: hostname(), DockerRootDir: disk.path }));
    else if (request.method === "POST") onImageRequest(response);
    else response.writeHead(404).end("{}");
  });
  return dockerBackend(createTestHost({ DOCKER_HOST: address }), { imageTimeoutMs: 100_000 });
}

test.runIf(ENGINE)("a hanging build logs its step and fails at its timeout", async () => {
  const stepLogged = new AbortController();
  const reason = new Error("The step was shown.");
  const observingHost = {
    ...createTestHost({}, stepLogged.signal),
    notify: (line) => /RUN sleep/.test(line) && stepLogged.abort(reason),
  };
  const longTimeoutBackend = await dockerBackend(observingHost, { imageTimeoutMs: 100_000 });
  await expect(longTimeoutBackend.ensureImage({ buildDirectory })).rejects.toBe(reason);
  const shortTimeoutBackend = await dockerBackend(createTestHost(), { imageTimeoutMs: 1000 });
  await expect(shortTimeoutBackend.ensureImage({ buildDirectory })).rejects.toThrow(
    /^Cannot build.*more than 1 s.*--image-timeout/,
  );
});

test.runIf(process.getuid() === 0).each([
  ["build", { buildDirectory }],
  ["pull", { name: "example/image" }],
])("no %s starts on a nearly full disk", async (verb, source) => {
  using disk = await mountSmallDisk(8);
  let requested = false;
  const backend = await createBackendOnDisk(disk, () => (requested = true));
  await expect(backend.ensureImage(source)).rejects.toThrow(new RegExp(`^Cannot ${verb}.*only 8 MiB free`));
  expect(requested).toBe(false);
});

test.runIf(process.getuid() === 0)("a build is aborted before it fills the disk", async () => {
  using disk = await mountSmallDisk(513);
  const backend = await createBackendOnDisk(disk, (response) => {
    response.write("{}\n");
    writeFileSync(join(disk.path, "layer"), Buffer.alloc(2 * 2 ** 20));
  });
  await expect(backend.ensureImage({ buildDirectory })).rejects.toThrow(/^Cannot build.*only 511 MiB free/);
});

test.runIf(ENGINE)(
  "concurrent builds of one image return the same image, and leave no extra tags or containers",
  async () => {
    const directory = createTemporaryDirectory();
    // Each build produces different content and finishes at a different time.
    const step = "cat /proc/sys/kernel/random/uuid > /made && sleep 0.$(shuf -i 0-9 -n 1)";
    writeFileSync(join(directory, "Dockerfile"), `FROM ${BASE_IMAGE}\nRUN ${step} # ${randomUUID()}\n`);
    const buildSharedImage = async () =>
      (await dockerBackend(createTestHost(), { imageTimeoutMs: 150_000 })).ensureImage({ buildDirectory: directory });
    const images = await Promise.all([buildSharedImage(), buildSharedImage(), buildSharedImage()]);
    const cachedImage = await buildSharedImage();
    expect(images).toEqual([cachedImage, cachedImage, cachedImage]);
    const docker = createDockerClient(ENGINE);
    const tags = (await docker.listImages()).flatMap(({ RepoTags }) => RepoTags ?? []);
    expect(tags.filter((tag) => tag.includes(cachedImage.name))).toHaveLength(1);
    expect(await docker.listContainers({ all: true, filters: { name: [cachedImage.name.replace(":", "-")] } })).toEqual(
      [],
    );
  },
);
