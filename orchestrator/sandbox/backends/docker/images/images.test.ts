import { expect, test } from "vitest";
import { createTestHost } from "../../../../../tests/support/proctor.ts";
import { startMockEngine } from "../../../../../tests/support/sandboxes.ts";
import { InputError } from "../../../../platform/errors.ts";
import { resolvePackagePath } from "../../../../platform/package.ts";
import { dockerBackend } from "../backend.ts";

const SOURCES = {
  pull: { name: "example/image" },
  build: { buildDirectory: resolvePackagePath("sandbox-images/python") },
};
const formatEventLine = (event) => `${JSON.stringify(event)}\r\n`;

/**
 * Creates a backend whose mock engine responds to a pull or build with `sendProgress`, and has the image afterwards if
 * `arrives` is true.
 */
async function createMockBackend(sendProgress, { imageTimeoutMs = 60_000, signal, arrives = true } = {}) {
  let present = false;
  const { address, requests } = await startMockEngine({}, (request, response) => {
    request.resume();
    if (request.method === "POST") sendProgress(response.on("finish", () => (present = arrives)));
    else if (present) response.end(JSON.stringify({ Id: "sha256:1", Config: { Env: ["A=b=c"], User: "me" } }));
    else response.writeHead(404).end("{}");
  });
  const host = createTestHost({ DOCKER_HOST: address }, signal);
  return { backend: await dockerBackend(host, { imageTimeoutMs }), host, requests };
}

test("pulls a missing image once, and only its latest tag", async () => {
  const { backend, requests } = await createMockBackend((response) =>
    response.end(formatEventLine({ status: "Downloading" })),
  );
  const image = { name: "example/image", id: "sha256:1", env: { A: "b=c" }, user: "me" };
  expect([await backend.ensureImage(SOURCES.pull), await backend.ensureImage(SOURCES.pull)]).toEqual([image, image]);
  expect(requests.filter((url) => url.includes("/images/create"))).toEqual([expect.stringContaining("tag=latest")]);
});

test("reports the build log", async () => {
  const { backend, host } = await createMockBackend((response) =>
    response.end(formatEventLine({ stream: "Step 1/4\n" })),
  );
  await backend.ensureImage(SOURCES.build);
  expect(host.notices).toContainEqual(expect.stringMatching(/^ {2}proctor-\S+: Step 1\/4$/));
});

for (const [verb, source] of Object.entries(SOURCES)) {
  test.each([
    ["a refusal", (response) => response.writeHead(404).end('{"message":"access denied"}'), "access denied"],
    [
      "an error in the stream",
      (response) => response.end(formatEventLine({ error: "no space left" })),
      "no space left",
    ],
    [
      "an error detail",
      (response) => response.end(formatEventLine({ errorDetail: { message: "bad layer" } })),
      "bad layer",
    ],
    ["a cut connection", (response) => response.write(formatEventLine({}), () => response.destroy()), "--image"],
    ["no answer", () => {}, "--image-timeout", 300],
    ["a stall", (response) => response.write(formatEventLine({ status: "Waiting" })), "--image-timeout", 300],
  ])(`a ${verb} that fails with %s is an input error`, async (_case, sendProgress, reason, imageTimeoutMs) => {
    const { backend } = await createMockBackend(sendProgress, { imageTimeoutMs, arrives: false });
    const error = await backend.ensureImage(source).catch((error) => error);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(new RegExp(`^Cannot ${verb} the image .*${reason}`, "s"));
  });
}

test("an abort ends a pull with the signal's reason", async () => {
  const controller = new AbortController();
  const reason = new Error("stop");
  const { backend } = await createMockBackend(() => controller.abort(reason), { signal: controller.signal });
  await expect(backend.ensureImage(SOURCES.pull)).rejects.toBe(reason);
});
