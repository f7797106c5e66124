import { expect, test } from "vitest";
import { ContainerClient, EngineRejectionError } from "./container-client.ts";

const serverError = new Error("(HTTP code 500) server error");
const connectionReset = Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });
const engineError = { origin: "outside", message: expect.stringContaining("The engine failed") };

/** Creates a client whose first `failureCount` engine calls fail. `calls` records the first argument of each call. */
function createFailingClient(error, failureCount = Number.POSITIVE_INFINITY) {
  const calls = [];
  const handleCall = async (request) => (calls.push(request) > failureCount ? 0 : Promise.reject(error));
  return {
    calls,
    client: new ContainerClient(
      { executeProcess: handleCall, uploadEntries: handleCall },
      "",
      new AbortController().signal,
    ),
  };
}

test.concurrent("a transfer is retried after a transient engine error", async () => {
  const { client, calls } = createFailingClient(serverError, 1);
  await client.uploadFiles([]);
  expect(calls).toHaveLength(2);
});

test.concurrent("a persistent connection error is attributed to the engine", async () => {
  await expect(createFailingClient(connectionReset).client.uploadFiles([])).rejects.toMatchObject(engineError);
});

test.concurrent("a command that the engine drops is attributed to the engine and is not retried", async () => {
  const { client, calls } = createFailingClient(serverError, 1);
  await expect(client.runCommand("test.sh", { timeoutMs: 1e6 })).rejects.toMatchObject(engineError);
  expect(calls.filter(({ argv }) => argv.includes("test.sh"))).toHaveLength(1);
});

test.concurrent("a persistent engine rejection is attributed to the sandbox", async () => {
  await Promise.all([
    expect(createFailingClient(serverError).client.uploadFiles([])).rejects.toThrow(EngineRejectionError),
    expect(createFailingClient(serverError).client.runCommand("test.sh", { timeoutMs: 1e6 })).rejects.toThrow(
      EngineRejectionError,
    ),
  ]);
});
