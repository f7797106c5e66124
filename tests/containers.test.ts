import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createOwnerLabel } from "../orchestrator/platform/process-owner.ts";
import { snapshotRepository } from "../orchestrator/sandbox/files/repository.ts";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { buildTestEnvironment, createTemporaryDirectory, ENGINE, openBackend } from "./support/proctor.ts";
import { commitFiles } from "./support/repository.ts";
import { getCommandOutput, startSandbox } from "./support/sandboxes.ts";

/** Keeps a sandbox busy until the process is killed. */
const OWNER_SCRIPT = `
  const { dockerBackend, Sandbox } = await import(process.argv[1]);
  const backend = await dockerBackend({ env: process.env }, {});
  const sandbox = await Sandbox.start(backend, JSON.parse(process.argv[2]), new AbortController().signal);
  await sandbox.run("trap '' HUP TERM; echo busy; sleep 999", { onOutput: (chunk) => process.stdout.write(chunk) });`;

describe.skipIf(!ENGINE)("containers", async () => {
  const opened = ENGINE && (await openBackend("docker"));
  const docker = ENGINE && createDockerClient(ENGINE);

  const listContainersByOwner = (label) =>
    docker.listContainers({ all: true, filters: { label: [`proctor.owner=${label}`] } });

  async function startOwnerProcess() {
    const args = [
      "--input-type=module",
      "-e",
      OWNER_SCRIPT,
      resolvePackagePath("dist/cli/library.js"),
      JSON.stringify(opened.spec),
    ];
    const owner = spawn(process.execPath, args, { env: buildTestEnvironment(), stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => owner.kill("SIGKILL"));
    await once(owner.stdout, "data");
    return owner;
  }

  async function createUnstartedContainer(label) {
    const container = await docker.createContainer({
      Image: BASE_IMAGE,
      Cmd: ["true"],
      Labels: { "proctor.owner": label },
    });
    onTestFinished(() => container.remove({ force: true }).catch(() => {}));
  }

  function buildTestImage(steps) {
    const buildDirectory = createTemporaryDirectory();
    writeFileSync(join(buildDirectory, "Dockerfile"), `FROM ${BASE_IMAGE}\n${steps}\n`);
    return opened.backend.ensureImage({ buildDirectory });
  }

  async function createRepositoryArchive(target) {
    const url = createTemporaryDirectory();
    commitFiles(url, { "src/a": "a\n" });
    return { ...(await snapshotRepository({ url }, opened.host)), target };
  }

  test("a container exits when its owner is killed, and an unstarted one is removed by the next run", async () => {
    const owner = await startOwnerProcess();
    const label = createOwnerLabel(owner.pid);
    expect(await listContainersByOwner(label)).toHaveLength(1);
    owner.kill("SIGKILL");
    await once(owner, "exit");
    await expect.poll(() => listContainersByOwner(label)).toEqual([]);
    await createUnstartedContainer(label);
    await openBackend("docker");
    expect(await listContainersByOwner(label)).toEqual([]);
  });

  test("cleanup preserves the containers of a live owner and of another machine", async () => {
    const owner = await startOwnerProcess();
    const foreign = `elsewhere:${process.pid}`;
    await createUnstartedContainer(foreign);
    await openBackend("docker");
    expect(await listContainersByOwner(createOwnerLabel(owner.pid))).toMatchObject([{ State: "running" }]);
    expect(await listContainersByOwner(foreign)).toHaveLength(1);
  });

  test("a sandbox creates no Docker network, and closing it removes the container", async () => {
    const listNetworkNames = async () => (await docker.listNetworks()).map(({ Name }) => Name).sort();
    const before = await listNetworkNames();
    const sandbox = await startSandbox(opened);
    expect(await listContainersByOwner(createOwnerLabel())).toHaveLength(1);
    expect(await listNetworkNames()).toEqual(before);
    await sandbox.close();
    expect(await listContainersByOwner(createOwnerLabel())).toEqual([]);
  });

  test.each(["kill", "stop", "remove"])(
    "after the engine's %s action, the error has origin outside",
    async (action) => {
      const sandbox = await startSandbox(opened);
      await sandbox.run("true");
      const [{ Id }] = await listContainersByOwner(createOwnerLabel());
      const rejection = expect(sandbox.run("sleep 999")).rejects.toMatchObject({ origin: "outside" });
      await docker.getContainer(Id)[action](action === "remove" ? { force: true } : {});
      await rejection;
    },
  );

  test("an externally paused container fails with origin outside", async () => {
    const sandbox = await startSandbox(opened);
    await sandbox.run("true");
    const [{ Id }] = await listContainersByOwner(createOwnerLabel());
    await docker.getContainer(Id).pause();
    await expect(sandbox.run("true", { timeoutMs: 100 })).rejects.toMatchObject({ origin: "outside" });
    await sandbox.close();
    // Podman may briefly continue to list it.
    await expect.poll(() => listContainersByOwner(createOwnerLabel())).toEqual([]);
  });

  test("a command that exhausts memory is killed, and the sandbox keeps running", async () => {
    const sandbox = await startSandbox(opened, { memoryBytes: 2 ** 26 });
    expect((await sandbox.run("python3 -c 'b\"x\" * 2**28'")).exitCode).toBe(137);
    expect(await getCommandOutput(sandbox, "echo alive")).toBe("alive\n");
  });

  test("the image's user can write the repository, and the image's settings are preserved", async () => {
    const base = await buildTestImage('ENV GREETING=hello\nWORKDIR /usr\nUSER nobody\nENTRYPOINT ["false"]');
    const image = await opened.backend.addRepositoryLayer(base, await createRepositoryArchive("/workspace/repo"));
    const sandbox = await startSandbox(opened, { image });
    await sandbox.writeFile("/workspace/repo/src/b", "b\n");
    const command = "whoami; pwd; echo $GREETING; cd /workspace/repo/src; echo more >>a; cat a b; stat -c %U b";
    expect(await getCommandOutput(sandbox, command)).toBe("nobody\n/usr\nhello\na\nmore\nb\nnobody\n");
    const lookupCode = "import socket; {socket.gethostbyname(name) for name in ('localhost', socket.gethostname())}";
    expect((await sandbox.runPython(lookupCode)).output).toBe("{'127.0.0.1'}\n");
  });

  test("a repository layer is built once, and not at all if the target is in a volume", async () => {
    const { backend, spec } = opened;
    const archive = await createRepositoryArchive("/workspace/repo");
    const layered = await backend.addRepositoryLayer(spec.image, archive);
    expect(layered.id).not.toBe(spec.image.id);
    const missingArchive = { ...archive, file: join(createTemporaryDirectory(), basename(archive.file)) };
    expect(await backend.addRepositoryLayer(spec.image, missingArchive)).toEqual(layered);
    expect(await backend.addRepositoryLayer(await buildTestImage("VOLUME /workspace"), archive)).toBeUndefined();
  });

  test("a Dockerfile that the engine rejects gives its reason", async () => {
    await expect(buildTestImage("COPY absent /")).rejects.toThrow(/^Cannot build.*absent/);
  });
});
