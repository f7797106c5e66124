import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createTemporaryDirectory } from "../../tests/support/proctor.ts";
import { LOCK_FILE, lockDirectory } from "../run/storage/lock.ts";
import { createOwnerLabel } from "./process-owner.ts";

test.runIf(process.platform === "linux")("a lock whose owner is a zombie is taken over", async () => {
  // `cat` never reaps the child that it inherits from the shell.
  const parent = spawn("sh", ["-c", "sleep 600 & echo $!; exec cat"]);
  onTestFinished(() => void parent.kill());
  const pid = Number(String(await once(parent.stdout, "data")));
  parent.stdin.write("started\n");
  await once(parent.stdout, "data");
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, LOCK_FILE), createOwnerLabel(pid));
  expect(() => lockDirectory(directory)).toThrow("Another Proctor");

  process.kill(pid, "SIGKILL");
  await vi.waitUntil(() => readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z "), { timeout: 60_000 });
  using _lock = lockDirectory(directory);
  expect(readFileSync(join(directory, LOCK_FILE), "utf8")).toBe(createOwnerLabel());
});
