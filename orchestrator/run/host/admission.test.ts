import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { AdmissionQueue, getRequestedResources } from "./admission.ts";

/** Requests each `[cpus, memoryBytes]` from 2 cores and 100 bytes. `grants` gets each grant at its request's index. */
async function requestAll(...requests) {
  const queue = new AdmissionQueue({ cpus: 2, memoryBytes: 100 }, () => {});
  const grants = {};
  for (const [index, [cpus, memoryBytes]] of requests.entries())
    queue.acquireResources({ cpus, memoryBytes }).then((grant) => (grants[index] = grant));
  await setImmediate();
  return grants;
}

test.each([
  ["cores", [1, 0], 2],
  ["fractions of cores", [0.1, 0], 20],
  ["memory", [0, 30], 3],
  ["more than the host has", [8, 500], 1],
])("admits as many requests for %s as fit", async (_, request, expectedCount) => {
  expect(Object.keys(await requestAll(...Array(25).fill(request)))).toHaveLength(expectedCount);
});

test("a small request does not overtake a large one", async () => {
  const grants = await requestAll([1, 0], [2, 0], [1, 0]);
  expect(Object.keys(grants)).toEqual(["0"]);
  grants[0][Symbol.dispose]();
  await setImmediate();
  expect(Object.keys(grants)).toEqual(["0", "1"]);
});

test("an instance asks for the most that one of its sandboxes does, and for no default limit", () => {
  const instance = { sandbox: { cpus: 1, memoryBytes: 8 }, auxiliarySandboxes: [{ cpus: 2 }] };
  expect(getRequestedResources(instance, {})).toEqual({ cpus: 2, memoryBytes: 8 });
  expect(getRequestedResources(instance, { memory: 1 }).memoryBytes).toBe(2 ** 30);
  expect(getRequestedResources({ sandbox: {} }, {})).toEqual({ cpus: 0, memoryBytes: 0 });
});
