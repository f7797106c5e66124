import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { BACKENDS, createTemporaryDirectory, createTestHost, openBackend } from "../../tests/support/proctor.ts";
import { commitFiles, runGit } from "../../tests/support/repository.ts";
import { getCommandOutput, startSandbox } from "../../tests/support/sandboxes.ts";
import { SandboxLostError } from "../platform/errors.ts";
import { snapshotRepository } from "./files/repository.ts";
import { FileError, MAX_FILE_BYTES } from "./sandbox.ts";

describe.each(BACKENDS)("a sandbox on %s", async (name) => {
  const opened = await openBackend(name, createTestHost({ HOST_SECRET: "made-up" }));

  test("reads and writes files with any content and name, and preserves their mode", async () => {
    const sandbox = await startSandbox(opened);
    const path = "/tmp/new directory/it's $x\n-é";
    const content = randomBytes(3_000_000);
    await sandbox.writeFile(path, content);
    expect((await sandbox.readFile(path)).equals(content)).toBe(true);
    await sandbox.writeFile("/tmp/tool", "");
    expect(await sandbox.readFile("/tmp/tool")).toHaveLength(0);
    await sandbox.run("chmod +x /tmp/tool");
    await sandbox.writeFile("/tmp/tool", "#!/bin/sh\necho ran");
    expect(await getCommandOutput(sandbox, "/tmp/tool")).toBe("ran\n");
  });

  test("reports why a file cannot be read or written, and remains usable", async () => {
    const sandbox = await startSandbox(opened);
    await sandbox.run(`cd /tmp; mkfifo pipe; truncate -s ${MAX_FILE_BYTES + 1} large`);
    await expect(sandbox.readFile("/tmp/none")).rejects.toThrow("does not exist");
    await expect(sandbox.readFile("/tmp/pipe")).rejects.toThrow("not a regular file");
    await expect(sandbox.readFile("/tmp/large")).rejects.toThrow("larger than 32 MiB");
    await expect(sandbox.writeFile("/tmp/pipe", "x")).rejects.toThrow("not a regular file");
    await expect(sandbox.writeFile("/tmp/large/x", "exit\n".repeat(100_000))).rejects.toThrow(FileError);
    expect(await getCommandOutput(sandbox, "echo alive")).toBe("alive\n");
  });

  test("keeps bash's start-up warnings out of files and results", async () => {
    const { image } = opened.spec;
    const sandbox = await startSandbox(opened, { image: { ...image, env: { ...image.env, LC_ALL: "xx_XX.UTF-8" } } });
    await sandbox.writeFile("/tmp/file", "é");
    expect(String(await sandbox.readFile("/tmp/file"))).toBe("é");
    expect(await getCommandOutput(sandbox, "echo é")).toBe("é\n");
  });

  test("gets a separate copy of a repository, without history", async () => {
    const directory = createTemporaryDirectory();
    commitFiles(directory, { "run.sh": "#!/bin/sh\necho broken" });
    runGit(directory, "switch", "--quiet", "-c", "fix");
    commitFiles(directory, { "run.sh": "#!/bin/sh\necho the-answer" });
    runGit(directory, "switch", "--quiet", "main");
    const archive = { ...(await snapshotRepository({ url: directory }, opened.host)), target: "/workspace/my repo" };
    for (const _ of ["first", "second"]) {
      const image = await opened.backend.addRepositoryLayer(opened.spec.image, archive);
      const sandbox = await startSandbox(opened, image && { image });
      if (!image) await sandbox.uploadRepository(archive);
      expect(await getCommandOutput(sandbox, "cd '/workspace/my repo'; ls -A; ./run.sh; rm run.sh")).toBe(
        "run.sh\nbroken\n",
      );
    }
  });

  test("has no host variables, directories or privileges, and mounts read-only", async () => {
    const mountedDirectory = mkdtempSync(join(tmpdir(), "proctor-mount-"));
    const unmountedDirectory = createTemporaryDirectory();
    onTestFinished(() => rmSync(mountedDirectory, { recursive: true }));
    onTestFinished(() => vi.unstubAllEnvs());
    chmodSync(mountedDirectory, 0o777);
    writeFileSync(join(mountedDirectory, "data"), "shown\n");
    vi.stubEnv("HOST_SECRET", "made-up");
    const sandbox = await startSandbox(opened, { mounts: [mountedDirectory] });
    const variables = await getCommandOutput(sandbox, "env; cat /proc/1/environ");
    expect(variables).toContain("PATH=");
    expect(variables).not.toContain("made-up");
    expect(await getCommandOutput(sandbox, `ls -d ${unmountedDirectory} ${process.cwd()} 2>/dev/null`)).toBe("");
    expect(await getCommandOutput(sandbox, `cat ${mountedDirectory}/data; touch ${mountedDirectory}/new`)).toMatch(
      /^shown\n.*Read-only/,
    );
    expect(await getCommandOutput(sandbox, "grep NoNewPrivs /proc/self/status")).toMatch(/1\n$/);
  });

  test("cannot connect to a host server, but connects to its own by host name", async () => {
    const server = createServer();
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close());
    const { port } = server.address();
    const sandbox = await startSandbox(opened);
    const buildConnectCode = (host) => `socket.create_connection((${host}, ${port})).close()`;
    expect((await sandbox.runPython(`import socket; ${buildConnectCode("'localhost'")}`)).output).toContain("Refused");
    await sandbox.runPython(`own = socket.socket(); own.bind(('', ${port})); own.listen()`);
    const result = await sandbox.runPython(
      `${buildConnectCode("'localhost'")}; ${buildConnectCode("socket.gethostname()")}`,
    );
    expect(result).toMatchObject({ output: "", exitCode: 0 });
  });

  test("many sandboxes run concurrently, each with only a loopback network", async () => {
    const warn = vi.spyOn(process, "emitWarning");
    onTestFinished(() => warn.mockRestore());
    const sandboxes = await Promise.all(Array.from({ length: 40 }, () => startSandbox(opened)));
    const listNetworksCommand = "sed -n 's/.*|-- //p' /proc/net/fib_trie | cut -d. -f1 | sort -u";
    expect(await Promise.all(sandboxes.map((sandbox) => getCommandOutput(sandbox, listNetworksCommand)))).toEqual(
      Array(40).fill("127\n"),
    );
    await Promise.all(sandboxes.map((sandbox) => sandbox.close()));
    expect(warn).not.toHaveBeenCalled();
  });

  test("/dev/shm has the requested size", async () => {
    const fillCommand = "head -c 200M /dev/zero >/dev/shm/batch";
    expect((await (await startSandbox(opened)).run(fillCommand)).exitCode).toBe(0);
    expect(await getCommandOutput(await startSandbox(opened, { sharedMemoryBytes: 2 ** 20 }), fillCommand)).toContain(
      "No space",
    );
  });

  test("an abort ends the command with the signal's reason", async () => {
    const controller = new AbortController();
    const reason = new Error("stop");
    const sandbox = await startSandbox(opened, {}, controller.signal);
    await expect(sandbox.run("echo go; sleep 999", { onOutput: () => controller.abort(reason) })).rejects.toBe(reason);
    await expect(sandbox.run("true")).rejects.toBe(reason);
    await expect(startSandbox(opened, {}, controller.signal)).rejects.toBe(reason);
  });

  test("runs one command at a time, and none once it is closed", async () => {
    const sandbox = await startSandbox(opened);
    const first = sandbox.run("echo first");
    await expect(sandbox.run("echo second")).rejects.toThrow("one command at a time");
    expect((await first).output).toBe("first\n");
    await Promise.all([sandbox.close(), sandbox.close()]);
    await expect(sandbox.run("true")).rejects.toThrow(SandboxLostError);
  });

  test("a sandbox whose command filled its tmpfs fails with origin inside", async () => {
    const sandbox = await startSandbox(opened, { memoryBytes: 2 ** 27 });
    await sandbox.run("cat /dev/zero >/run/proctor/filler");
    await expect(sandbox.run(`: ${"x".repeat(100_000)}`)).rejects.toMatchObject({ origin: "inside" });
  });

  test("a sandbox that fails during startup fails with origin outside", async () => {
    // A cluster can drop output written just after start or before exit, so this process exits only after an
    // acknowledgement.
    const script =
      "until read -t 0.2 line && [[ $line == heard ]]; do [[ $line ]] || echo broken image >&2; done; exit 1";
    const started = [];
    const startSandboxProcess = async (spec) =>
      started[started.push(await opened.backend.startSandbox(spec, ["bash", "-c", script])) - 1];
    const sandbox = await startSandbox({ ...opened, backend: { startSandbox: startSandboxProcess } });
    const [{ stdin, stderr }] = started;
    stderr.on("data", () => stdin.write("\nheard\n"));
    const expectedError = { origin: "outside", message: expect.stringContaining("broken image") };
    await expect(sandbox.run("true")).rejects.toMatchObject(expectedError);
  });
});
