import { randomBytes, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { dockerBackend } from "../orchestrator/sandbox/backends/docker/backend.ts";
import { listBaseImages } from "../orchestrator/sandbox/backends/docker/images/dockerfile.ts";
import { createDefaultSpec } from "../orchestrator/sandbox/provisioning/spec.ts";
import { Sandbox } from "../orchestrator/sandbox/sandbox.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import { createLayer, startImageRegistry } from "./support/image-registry.ts";
import { createTemporaryDirectory, createTestHost, ENGINE } from "./support/proctor.ts";

const MIB = 2 ** 20;
const LOGIN = "reader:made-up:password";
const addRandomLayer = async (registry, bytes) =>
  registry.addLayer(await createLayer(randomUUID(), randomBytes(bytes)));
const openDocker = (host, imageBudgetBytes) => dockerBackend(host, { imageTimeoutMs: 150_000, imageBudgetBytes });

function createHostWithConfig(config, env = {}) {
  const DOCKER_CONFIG = createTemporaryDirectory();
  writeFileSync(join(DOCKER_CONFIG, "config.json"), JSON.stringify(config));
  return createTestHost({ DOCKER_CONFIG, ...env });
}

function writeBuildDirectory(dockerfile) {
  const buildDirectory = createTemporaryDirectory();
  writeFileSync(join(buildDirectory, "Dockerfile"), dockerfile);
  return { buildDirectory };
}

test("base images are listed with their arguments expanded, and without stages", () => {
  const dockerfile = `ARG REGISTRY=a.example\nARG TAG="1"\nFROM --platform=$BUILDPLATFORM \${REGISTRY}/x:$TAG AS Build
    FROM build\nCOPY --from=0 / /\nCOPY \\\n --from=b.example/y /y /y\nFROM scratch`;
  expect(listBaseImages(dockerfile, { TAG: "2" })).toEqual(["a.example/x:2", "b.example/y"]);
});

describe.runIf(ENGINE)("the Docker client's settings", () => {
  test("a pull uses the credentials of its own registry, and of no other", async () => {
    using registry = await startImageRegistry({ login: LOGIN });
    using otherRegistry = await startImageRegistry({ login: "other:password" });
    const backend = await openDocker(createHostWithConfig({ auths: { [registry.address]: { auth: btoa(LOGIN) } } }));
    const name = registry.addImage("private", [await addRandomLayer(registry, 10)]);
    expect(await backend.ensureImage({ name })).toMatchObject({ name });
    const otherName = otherRegistry.addImage("private", [await addRandomLayer(otherRegistry, 10)]);
    await expect(backend.ensureImage({ name: otherName })).rejects.toThrow("docker login");
    expect(otherRegistry.authorizations).not.toContain(LOGIN);
  });

  test("a credential helper serves the private base image of a build", async () => {
    using registry = await startImageRegistry({ login: LOGIN });
    const helperDirectory = createTemporaryDirectory();
    const script = `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry.address}" ] && echo '{"Username":"reader","Secret":"made-up:password"}'`;
    writeFileSync(join(helperDirectory, "docker-credential-test"), script, { mode: 0o755 });
    const host = createHostWithConfig({ credsStore: "test" }, { PATH: `${helperDirectory}:${process.env.PATH}` });
    const base = registry.addImage("base", [await addRandomLayer(registry, 10)]);
    const image = await (await openDocker(host)).ensureImage(writeBuildDirectory(`FROM ${base}\nENV BUILT=yes\n`));
    expect(image.env.BUILT).toBe("yes");
  });

  test("a build gets the proxy settings, and its image does not keep them", async () => {
    const host = createHostWithConfig({ proxies: { default: { httpsProxy: "http://proxy.invalid:3128" } } });
    const backend = await openDocker(host);
    const step = `RUN echo "$HTTPS_PROXY" >/seen # ${randomUUID()}`;
    const image = await backend.ensureImage(writeBuildDirectory(`FROM ${BASE_IMAGE}\n${step}\n`));
    await using sandbox = await Sandbox.start(backend, createDefaultSpec(backend, image), host.signal);
    expect((await sandbox.run("cat /seen; echo $HTTPS_PROXY")).output).toBe("http://proxy.invalid:3128\n\n");
  });

  test("the platform arguments alone select BuildKit", async () => {
    const dockerfile = `FROM ${BASE_IMAGE}\nARG TARGETOS\nENV SEEN=$TARGETOS\n`;
    const image = await (await openDocker(createTestHost())).ensureImage(writeBuildDirectory(dockerfile));
    expect(image.env.SEEN).toBe("linux");
  });
});

describe.runIf(ENGINE)("the image budget", () => {
  test("evicts the least recently used of Proctor's images, and counts a shared layer once", async () => {
    using registry = await startImageRegistry();
    const sharedLayer = await addRandomLayer(registry, 4 * MIB);
    const names = [];
    for (const index of [0, 1, 2, 3, 4])
      names.push(registry.addImage(`image-${index}`, [sharedLayer, await addRandomLayer(registry, MIB)]));
    const [userImage, heldImage, oldImage, recentImage, newImage] = names;
    const host = createTestHost();
    const roomyBackend = await openDocker(host, 100 * MIB);
    await roomyBackend.ensureImage({ name: userImage });
    using _heldLease = await roomyBackend.imageStore.leaseImage({ name: heldImage }, {});
    for (const name of [userImage, recentImage, oldImage, recentImage])
      (await roomyBackend.imageStore.leaseImage({ name }, {}))[Symbol.dispose]();

    // Another run with the same cache. Its budget holds three of the images.
    const tightBackend = await openDocker(host, 7.5 * MIB);
    using _newLease = await tightBackend.imageStore.leaseImage({ name: newImage }, {});
    const presentImages = await Promise.all(names.map((name) => tightBackend.findImage({ name })));
    expect(presentImages.flatMap((image) => image?.name ?? [])).toEqual([userImage, heldImage, recentImage, newImage]);
  });
});
