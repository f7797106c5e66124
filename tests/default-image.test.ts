import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { createFinishResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";

/** An image that is named as Proctor names its own, and differs from the one that it builds now. */
async function createEarlierBuild() {
  const docker = createDockerClient(ENGINE);
  const tag = randomUUID();
  const container = await docker.createContainer({ Image: BASE_IMAGE, Cmd: ["true"] });
  await container.commit({ repo: "proctor-python", tag });
  await container.remove();
  const image = docker.getImage(`proctor-python:${tag}`);
  onTestFinished(() => image.remove({ force: true }).catch(() => undefined));
  return image;
}

test.runIf(ENGINE).each([
  ["the default directory", []],
  ["--out", ["--out", "run"]],
])(
  "a run in %s resumes on the earlier build of the default image, and is refused without it",
  async (_, outputFlags) => {
    const image = await createEarlierBuild();
    const cwd = createTemporaryDirectory();
    using server = await startModelServer(createFinishResponse);
    const benchmark = resolvePackagePath("examples/extending/my-benchmark.ts");
    const modelFlags = ["--model", "scripted", "--base-url", server.url];
    const runBenchmark = (...flags) =>
      runProctor(["run", benchmark, ...modelFlags, "--sandbox", "docker", "--json", ...outputFlags, ...flags], { cwd });
    const { path } = JSON.parse((await runBenchmark("--image", image.name, "--limit", "1")).stdout);

    const resumed = await runBenchmark();
    expect(resumed.stderr).toContain(`Resuming on ${image.name}`);
    expect(JSON.parse(resumed.stdout).path).toBe(path);
    expect(readRunRecords(join(cwd, path))).toHaveLength(2);

    await image.remove({ force: true });
    expect(await runBenchmark()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("which is gone") });
    expect(server.requests).toHaveLength(2);
  },
);
