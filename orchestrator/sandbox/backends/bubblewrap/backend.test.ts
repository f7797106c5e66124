import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { createTemporaryDirectory, createTestHost, openBackend } from "../../../../tests/support/proctor.ts";
import { getCommandOutput, startSandbox } from "../../../../tests/support/sandboxes.ts";
import { bubblewrapBackend } from "./backend.ts";

test("mounts the system read-only, without hidden paths or sensitive files in /etc", async () => {
  const opened = await openBackend("bubblewrap");
  const backend = await bubblewrapBackend(opened.host, { hidden: ["/usr/share"] });
  const sandbox = await startSandbox({ ...opened, backend });
  expect(readdirSync("/usr/share")).not.toEqual([]);
  expect(await getCommandOutput(sandbox, "ls -A /usr/share; ls /etc/shadow /etc/passwd 2>/dev/null")).toBe(
    "/etc/passwd\n",
  );
  expect(await getCommandOutput(sandbox, "touch /usr/new")).toContain("Read-only");
  expect(await getCommandOutput(sandbox, "python -c 'print(1)'")).toBe("1\n");
});

test("a sandbox killed by the host fails with origin outside", async () => {
  const sandbox = await startSandbox(await openBackend("bubblewrap"));
  await sandbox.run("true");
  const child = execFileSync("pgrep", ["-P", `${process.pid}`, "-x", "bwrap"], { encoding: "utf8" });
  process.kill(Number(child), "SIGKILL");
  await expect(sandbox.run("sleep 999")).rejects.toMatchObject({ origin: "outside" });
});

test("a failed mount is reported with origin outside", async () => {
  const sandbox = await startSandbox(await openBackend("bubblewrap"), {
    mounts: [`${createTemporaryDirectory()}/absent`],
  });
  await expect(sandbox.run("true")).rejects.toMatchObject({
    origin: "outside",
    message: expect.stringMatching(/absent/),
  });
});

test("a missing bubblewrap is reported with installation instructions", async () => {
  await expect(bubblewrapBackend(createTestHost({ PATH: createTemporaryDirectory() }), { hidden: [] })).rejects.toThrow(
    "apt-get install",
  );
});

test("a sandbox that is destroyed while bubblewrap sets up its namespaces ends", async () => {
  const { backend, spec } = await openBackend("bubblewrap");
  let destroyedCount = 0;
  // The setup takes a few milliseconds. The delays cover it in steps of 20 microseconds.
  for (let step = 0; step < 300; step++) {
    const sandbox = await backend.startSandbox(spec, ["cat"]);
    const destroyAt = performance.now() + step * 0.02;
    while (performance.now() < destroyAt);
    void sandbox.destroySandbox().then(() => destroyedCount++);
  }
  await expect.poll(() => destroyedCount).toBe(300);
});
