import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, createTestHost } from "../../../../tests/support/proctor.ts";
import { startMockEngine } from "../../../../tests/support/sandboxes.ts";
import { InputError } from "../../../platform/errors.ts";
import { dockerBackend } from "./backend.ts";
import { findEngine, listEngineEndpoints } from "./engine.ts";

function createDockerConfig(contexts, currentContext) {
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, "config.json"), JSON.stringify({ currentContext }));
  for (const [name, Host] of Object.entries(contexts)) {
    const meta = join(directory, "contexts/meta", createHash("sha256").update(name).digest("hex"));
    mkdirSync(meta, { recursive: true });
    writeFileSync(join(meta, "meta.json"), JSON.stringify({ Endpoints: { docker: { Host } } }));
  }
  return directory;
}

const listAddresses = (env) => listEngineEndpoints(env).map(({ address }) => address);

test("uses the engine at DOCKER_HOST and describes it", async () => {
  const { address } = await startMockEngine({ Version: "5.8.0", Components: [{ Name: "Podman Engine" }] });
  const backend = await dockerBackend(createTestHost({ DOCKER_HOST: address }), { imageTimeoutMs: 1 });
  expect(backend.description).toBe(`Podman 5.8.0 at ${address}`);
});

test("DOCKER_HOST overrides DOCKER_CONTEXT, which overrides the current context", async () => {
  const { address } = await startMockEngine();
  const DOCKER_CONFIG = createDockerConfig({ desktop: address, other: "unix:///other" }, "desktop");
  expect(listAddresses({ DOCKER_CONFIG, DOCKER_CONTEXT: "other", DOCKER_HOST: "unix:///named" })).toEqual([
    "unix:///named",
  ]);
  expect(listAddresses({ DOCKER_CONFIG, DOCKER_CONTEXT: "other" })).toEqual(["unix:///other"]);
  expect(listAddresses({ DOCKER_CONFIG })).toEqual([address]);
  expect(await findEngine({ DOCKER_CONFIG })).toMatchObject({ address, podman: false });
});

test("the default candidates include rootless, Desktop and Podman sockets", () => {
  const HOME = createTemporaryDirectory();
  expect(listAddresses({ HOME, XDG_RUNTIME_DIR: "/user" })).toEqual(
    expect.arrayContaining([
      "unix:///user/docker.sock",
      "unix:///user/podman/podman.sock",
      `unix://${HOME}/.docker/run/docker.sock`,
      `unix://${HOME}/.docker/desktop/docker.sock`,
    ]),
  );
});

test.each([
  ["1.12", "1.41", "1.41"],
  ["1.24", "1.51", "1.41"],
  ["1.44", "1.52", "1.44"],
  ["1.100", "1.102", "1.100"],
  [undefined, "1.40", "1.40"],
])(
  "an engine that supports API %s to %s is called with version %s",
  async (MinAPIVersion, ApiVersion, expectedVersion) => {
    const { address, requests } = await startMockEngine({ MinAPIVersion, ApiVersion });
    await (await findEngine({ DOCKER_HOST: address })).docker.listContainers();
    expect(requests.at(-1)).toBe(`/v${expectedVersion}/containers/json`);
  },
);

test("a missing or non-Docker endpoint is an input error that names the address", async () => {
  const absent = `unix://${createTemporaryDirectory()}/none.sock`;
  await expect(findEngine({ DOCKER_HOST: absent })).rejects.toThrow(`${absent}: no such socket`);
  const { address } = await startMockEngine({ ApiVersion: undefined });
  await expect(findEngine({ DOCKER_HOST: address })).rejects.toThrow("is not a Docker engine");
});

test("a missing context or a malformed configuration is an input error", () => {
  const DOCKER_CONFIG = createDockerConfig({ empty: undefined }, "gone");
  expect(() => listAddresses({ DOCKER_CONFIG })).toThrow('"gone" does not exist');
  expect(() => listAddresses({ DOCKER_CONFIG, DOCKER_CONTEXT: "empty" })).toThrow("names no engine");
  writeFileSync(join(DOCKER_CONFIG, "config.json"), "{");
  expect(() => listAddresses({ DOCKER_CONFIG })).toThrow(InputError);
});
