import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { BACKENDS, createTestHost, openBackend } from "../../tests/support/proctor.ts";
import { getCommandOutput, listSleepProcesses, runUntilTimeout, startSandbox } from "../../tests/support/sandboxes.ts";
import { InputError, SandboxLostError } from "../platform/errors.ts";

async function collectResult(child) {
  const [stdout, stderr, exitCode] = await Promise.all([text(child.stdout), text(child.stderr), child.exited]);
  return { stdout, stderr, exitCode };
}

async function exchangeMessage(child, message) {
  child.stdin.write(message);
  await once(child.stdout, "readable");
  return String(child.stdout.read());
}

describe.each(BACKENDS)("a spawned process on %s", async (name) => {
  const opened = await openBackend(name, createTestHost());

  test("takes argv, env and cwd literally, and reports both streams and the exit code", async () => {
    const sandbox = await startSandbox(opened, { env: { LC_ALL: "xx_XX.UTF-8" } });
    const argv = ["sh", "-c", 'echo "$0 $PWD $LC_ALL"; echo "$VALUE" >&2; exit 3', "it's $x"];
    const child = await sandbox.spawnProcess(argv, { cwd: "/tmp", env: { VALUE: "é\n$(id)" } });
    expect(await collectResult(child)).toEqual({
      stdout: "it's $x /tmp xx_XX.UTF-8\n",
      stderr: "é\n$(id)\n",
      exitCode: 3,
    });
  });

  test("reports a missing program or directory, and rejects invalid arguments", async () => {
    const sandbox = await startSandbox(opened);
    expect(await collectResult(await sandbox.spawnProcess(["no-such-program"]))).toMatchObject({ exitCode: 127 });
    expect(await collectResult(await sandbox.spawnProcess("true", { cwd: "/none" }))).toMatchObject({ exitCode: 126 });
    await expect(sandbox.spawnProcess([])).rejects.toThrow(InputError);
    await expect(sandbox.spawnProcess("a\0b")).rejects.toThrow(InputError);
    await expect(sandbox.spawnProcess("true", { env: { "A B": "" } })).rejects.toThrow(InputError);
  });

  test("has the user, capabilities and limits of the shell", async () => {
    const sandbox = await startSandbox(opened, opened.backend.runsImages ? { user: "1234:1234", services: true } : {});
    const command = "id -u; id -g; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; ulimit -u -d";
    const { stdout } = await collectResult(await sandbox.spawnProcess(command));
    expect(stdout).toBe(await getCommandOutput(sandbox, command));
  });

  test("streams binary data in both directions until end-of-file", async () => {
    const sandbox = await startSandbox(opened);
    const data = randomBytes(8_000_000);
    const child = await sandbox.spawnProcess(["cat"]);
    child.stdin.end(data);
    expect((await buffer(child.stdout)).equals(data)).toBe(true);
    expect(await child.exited).toBe(0);
  });

  test("blocks while its output is unread, without blocking the shell", async () => {
    const sandbox = await startSandbox(opened);
    const child = await sandbox.spawnProcess("head -c 40000000 /dev/zero; touch /tmp/finished");
    await sleep(1000);
    expect((await sandbox.run("test -e /tmp/finished")).exitCode).toBe(1);
    child.stdout.destroy();
    expect(await child.exited).toBe(0);
  });

  test("runs concurrently with a command and other processes, and survives the command's timeout", async () => {
    const sandbox = await startSandbox(opened);
    const first = await sandbox.spawnProcess(["cat"]);
    const command = runUntilTimeout((options) =>
      sandbox.run("until [ -e /tmp/ready ]; do sleep 0.05; done; echo go; sleep 999", options),
    );
    const second = await sandbox.spawnProcess("(sleep 777 &); touch /tmp/ready; env -i cat");
    expect(await exchangeMessage(first, "a")).toBe("a");
    expect(await command).toMatchObject({ timedOut: true });
    expect(await exchangeMessage(first, "b")).toBe("b");
    expect(await exchangeMessage(second, "c")).toBe("c");
    expect(await listSleepProcesses(sandbox)).toEqual(["777"]);
  });

  test("kill signals its process group, also during a file transfer", async () => {
    const sandbox = await startSandbox(opened);
    const child = await sandbox.spawnProcess("sleep 999 & cat; wait");
    await exchangeMessage(child, "a");
    const data = randomBytes(3_000_000);
    const transfer = sandbox.writeFile("/tmp/data", data);
    child.kill("SIGTERM");
    await transfer;
    expect(await collectResult(child)).toEqual({ stdout: "", stderr: "", exitCode: 143 });
    expect(await listSleepProcesses(sandbox)).toEqual([]);
    expect((await sandbox.readFile("/tmp/data")).equals(data)).toBe(true);
  });

  test("is killed with all other processes", async () => {
    const sandbox = await startSandbox(opened);
    const child = await sandbox.spawnProcess(["cat"]);
    await sandbox.killAgentProcesses();
    expect(await child.exited).toBe(137);
  });

  test("ends with the sandbox", async () => {
    const sandbox = await startSandbox(opened);
    const child = await sandbox.spawnProcess(["sleep", "999"]);
    await sandbox.close();
    await expect(child.exited).rejects.toThrow(SandboxLostError);
    expect(await text(child.stdout)).toBe("");
    await expect(sandbox.spawnProcess("true")).rejects.toThrow(SandboxLostError);
  });

  test("rejects with the abort reason", async () => {
    const controller = new AbortController();
    const sandbox = await startSandbox(opened, {}, controller.signal);
    const child = await sandbox.spawnProcess(["cat"]);
    controller.abort(new Error("stop"));
    await expect(child.exited).rejects.toBe(controller.signal.reason);
  });
});
