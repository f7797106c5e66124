import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createDockerClient } from "../../../../tests/support/engine.ts";
import { createTemporaryDirectory } from "../../../../tests/support/proctor.ts";
import { listOwnedContainers, startAttachedContainer, waitForRemoval } from "./container.ts";

async function startMockDockerServer(handleRequest) {
  const socket = join(createTemporaryDirectory(), "engine.sock");
  const server = createServer(handleRequest);
  await once(server.listen(socket), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return createDockerClient(socket);
}

test("an unanswered wait for container removal is retried", async () => {
  let waitCount = 0;
  const docker = await startMockDockerServer((_request, response) => {
    if (++waitCount === 1) response.writeHead(200).flushHeaders();
    else response.writeHead(404).end('{"message": "No such container"}');
  });
  await waitForRemoval(docker.getContainer("gone"), new AbortController().signal);
  expect(waitCount).toBeGreaterThanOrEqual(2);
});

test("a dead container is reported as owned unless inspecting it returns 404", async () => {
  const listed = ["stuck", "removed"].map((Id) => ({ Id, State: "dead", Labels: {} }));
  const docker = await startMockDockerServer(({ url }, response) => {
    if (url.includes("/containers/json")) response.end(JSON.stringify(listed));
    else response.writeHead(url.includes("/removed/") ? 404 : 200).end("{}");
  });
  expect(await listOwnedContainers({ docker })).toEqual([{ id: "stuck", owner: "unknown" }]);
});

test.each([
  ["Your kernel does not support memory limit capabilities. Limitation discarded.", "invalid_configuration"],
  ["Resource limits are not supported and ignored on cgroups V1 rootless systems", "invalid_configuration"],
  ["IPv4 forwarding is disabled. Networking will not work.", undefined],
])("after the warning %j, a start fails with the code %s", async (warning, expectedCode) => {
  const requests = [];
  const docker = await startMockDockerServer(({ method, url }, response) => {
    requests.push(`${method} ${url}`);
    if (url.includes("/create")) response.writeHead(201).end(JSON.stringify({ Id: "new", Warnings: [warning] }));
    else response.writeHead(404).end("{}");
  });
  const error = await startAttachedContainer({ docker }, {}).catch((reason) => reason);
  expect(error.code).toBe(expectedCode);
  expect(requests.some((request) => request.includes("/attach"))).toBe(expectedCode === undefined);
  expect(requests.at(-1)).toMatch(/^DELETE \/containers\/new/);
});
