import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { expect, test } from "vitest";
import { createTestHost } from "../../../../tests/support/proctor.ts";
import { NamedImages } from "./named-images.ts";

test.each([
  ["one directory run sequentially", ["a", "a"], 1],
  ["different directories run concurrently", ["a", "b"], 2],
])("builds of %s", async (_, directories, expectedConcurrency) => {
  let runningCount = 0;
  let maxRunningCount = 0;
  async function ensureImage({ buildDirectory }) {
    maxRunningCount = Math.max(maxRunningCount, ++runningCount);
    await yieldToEventLoop();
    runningCount--;
    return { name: buildDirectory, id: buildDirectory };
  }
  const images = new NamedImages({ ensureImage }, createTestHost());
  await Promise.all(
    directories.map((buildDirectory, index) => images.leaseImage({ name: `${index}`, image: { buildDirectory } })),
  );
  expect(maxRunningCount).toBe(expectedConcurrency);
});
