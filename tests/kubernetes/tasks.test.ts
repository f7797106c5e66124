import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { SandboxLostError } from "../../orchestrator/platform/errors.ts";
import { createDirectoryEntry, createFileEntry } from "../../orchestrator/sandbox/files/archive.ts";
import { importImage } from "../support/cluster.ts";
import { BASE_IMAGE } from "../support/engine.ts";
import { createTemporaryDirectory, openBackend, readRunRecords, runProctor } from "../support/proctor.ts";
import { getCommandOutput, startSandbox } from "../support/sandboxes.ts";

const LONG_TIMEOUT = { timeoutMs: 120_000 };

describe("a task's sandbox on Kubernetes", async () => {
  const opened = await openBackend("kubernetes");

  test("a task directory with an image is scored, and one with only a Dockerfile is an error", async () => {
    const root = createTemporaryDirectory();
    const runTask = (name, toml) => {
      const files = {
        "task.toml": `[agent]\nuser = "nobody"\n[environment]\nnetwork_mode = "no-network"\n${toml}`,
        "instruction.md": "Say who you are in /tmp/answer.",
        "environment/Dockerfile": `FROM ${BASE_IMAGE}`,
        "solution/solve.sh": "#!/bin/bash\nid -un >/tmp/answer",
        "tests/test.sh": "#!/bin/bash\ngrep -c nobody /tmp/answer >/logs/verifier/reward.txt",
      };
      for (const [path, text] of Object.entries(files)) {
        mkdirSync(dirname(join(root, name, path)), { recursive: true });
        writeFileSync(join(root, name, path), text, { mode: 0o755 });
      }
      const pathFlags = ["--dataset", join(root, name), "--out", join(root, `${name}-out`)];
      return runProctor(["run", "tasks", "--agent", "oracle", "--sandbox", "kubernetes", ...pathFlags]);
    };
    const [pulled, built] = await Promise.all([
      runTask("pulled", `docker_image = "${BASE_IMAGE}"`),
      runTask("built", ""),
    ]);
    expect(pulled.exitCode, pulled.stderr).toBe(0);
    expect(readRunRecords(join(root, "pulled-out"))).toMatchObject([{ metrics: { success: 1, reward: 1 } }]);
    expect(built.stderr).toMatch(/built: Kubernetes runs only images/);
    expect(readRunRecords(join(root, "built-out"))).toMatchObject([{ error_code: "image_unavailable" }]);
  });

  test("uses the image's user, environment and working directory, and detects its entrypoint", async () => {
    const name = "localhost/served:local";
    const Entrypoint = ["python3", "-m", "http.server", "a b"];
    await importImage(name, {
      User: "nobody",
      Env: ["PATH=/opt/bin:/usr/bin", "MODE=a=b"],
      WorkingDir: "/var/tmp",
      Entrypoint,
    });
    const [image, base] = await Promise.all(
      [name, BASE_IMAGE].map((name) => opened.backend.ensureImage({ name }, { entrypoint: true })),
    );
    expect([image.entrypoint, base.entrypoint]).toEqual([Entrypoint, undefined]);
    const identityCommand = "echo $(id -un) $PWD $MODE $PATH $HOME";
    for (const sandbox of await Promise.all([false, true].map((services) => startSandbox(opened, { image, services }))))
      expect(await getCommandOutput(sandbox, identityCommand)).toBe(
        "nobody /var/tmp a=b /opt/bin:/usr/bin /nonexistent\n",
      );
  });

  test("runs additional commands as any user, with per-command variables", async () => {
    const sandbox = await startSandbox(opened, {
      services: true,
      user: "daemon",
      workdir: "/app",
      env: { A: "1" },
      cpus: 0.5,
    });
    expect(await getCommandOutput(sandbox, "echo $(id -un) $PWD $A")).toBe("daemon /app 1\n");
    const command = "echo $(id -un) $PWD $A $B; echo late >&2; cat; exit 5";
    expect(await sandbox.containerClient.runCommand(command, { ...LONG_TIMEOUT, env: { B: "it's" } })).toEqual({
      output: "root /app 1 it's\nlate\n",
      exitCode: 5,
      timedOut: false,
    });
    expect((await sandbox.containerClient.runCommand("id -un", { ...LONG_TIMEOUT, user: "65534" })).output).toBe(
      "nobody\n",
    );
    expect(await sandbox.containerClient.runCommand("sleep 999", { timeoutMs: 300 })).toMatchObject({ timedOut: true });
  });

  test("transfers files after the agent modifies system programs and directories", async () => {
    const sandbox = await startSandbox(opened, { services: true });
    await sandbox.run(`mkdir -p /tests/old /kept; echo x >/kept/file; ln -s /kept /logs; rm /usr/bin/{tar,find,rm}`);
    const { containerClient } = sandbox;
    const content = Buffer.alloc(3_000_000, "é\0");
    await containerClient.uploadFiles([
      createFileEntry("/tests", ""),
      createDirectoryEntry("/tests"),
      { ...createFileEntry("/tests/it's -a", ""), content },
      createDirectoryEntry("/logs"),
      createDirectoryEntry("/kept"),
    ]);
    const [directory, file, ...rest] = await containerClient.downloadFiles("/tests", 2 ** 24);
    expect([directory.type, file.path, file.content.equals(content), rest]).toEqual([
      "directory",
      "/tests/it's -a",
      true,
      [],
    ]);
    expect(await containerClient.downloadFiles("/logs", 2 ** 20)).toMatchObject([{ type: "directory" }]);
    expect(await containerClient.downloadFiles("/kept", 2 ** 20)).toHaveLength(2);
    expect(await containerClient.downloadFiles("/kept/file/below", 2 ** 20)).toEqual([]);
    await expect(containerClient.downloadFiles("/tests", 1000)).rejects.toThrow("holds more than");
    await sandbox.close();
    await expect(containerClient.runCommand("sleep 999", LONG_TIMEOUT)).rejects.toThrow(SandboxLostError);
  });
});
