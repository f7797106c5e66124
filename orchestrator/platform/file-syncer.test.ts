import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createTemporaryDirectory } from "../../tests/support/proctor.ts";
import { FileSyncer } from "./file-syncer.ts";

test("continuous writes are synced in batches within a second, with the directory of a new file", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const batches = [];
  const syncer = new FileSyncer(async (paths) => void batches.push(paths));
  for (let index = 0; index < 100; index++) {
    syncer.scheduleSync("/run/a", index === 0);
    await vi.advanceTimersByTimeAsync(10);
  }
  expect(batches).toEqual([["/run/a", "/run"], ["/run/a"]]);
});

test("flushing throws the error of an earlier batch", async () => {
  const syncer = new FileSyncer(() => Promise.reject(new Error("EIO")));
  syncer.scheduleSync("/run/a", false);
  await expect(syncer.flushFiles()).rejects.toThrow("EIO");
  await expect(syncer.flushFiles()).rejects.toThrow("EIO");
});

test("a file that was deleted before its batch is not an error", async () => {
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, "kept"), "text");
  const syncer = new FileSyncer();
  for (const name of ["kept", "deleted"]) syncer.scheduleSync(join(directory, name), true);
  await expect(syncer.flushFiles()).resolves.toBeUndefined();
});
