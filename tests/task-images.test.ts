import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { createLayer, startImageRegistry } from "./support/image-registry.ts";
import { createFinishResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";

const BUILT_CONFIG = '[environment]\nnetwork_mode = "no-network"\n';
const createBuiltTask = (step) => ({
  "task.toml": BUILT_CONFIG,
  "environment/Dockerfile": `FROM ${BASE_IMAGE}\n${step}\n`,
});
const readImagePins = (out) => JSON.parse(readFileSync(join(out, "manifest.json"), "utf8")).images;

function runTasks(dataset, out, flags) {
  return runProctor(["run", "tasks", "--dataset", dataset, "--out", out, "--json", ...flags]);
}

test.runIf(ENGINE)("an image that cannot be built or started is its task's error, and costs no request", async () => {
  using registry = await startImageRegistry();
  const emptyImage = registry.addImage("empty", [registry.addLayer(await createLayer("file", randomUUID()))]);
  const dataset = writeTaskDirectories({
    "a-unbuildable": createBuiltTask("COPY absent /"),
    "b-without-bash": { "task.toml": createTaskConfig().replace(BASE_IMAGE, emptyImage) },
    "c-bad-verifier": {
      "task.toml": createTaskConfig(`[verifier.environment]\ndocker_image = "${registry.address}/absent"`),
    },
    "d-sound": {},
  });
  using server = await startModelServer(createFinishResponse);
  const out = join(createTemporaryDirectory(), "run");
  const flags = ["--model", "scripted", "--base-url", server.url, "--network", "none"];
  expect((await runTasks(dataset, out, flags)).exitCode).toBe(1);
  const imageError = { status: "error", error_code: "image_unavailable" };
  expect(readRunRecords(out)).toMatchObject([imageError, imageError, imageError, { status: "scored" }]);
  expect(server.requests).toHaveLength(1);
});

test.runIf(ENGINE)("a trial runs while a later image is being built, and a stop cancels that build", async () => {
  const dataset = writeTaskDirectories({ a: {}, b: createBuiltTask(`RUN sleep infinity # ${randomUUID()}`) });
  const out = join(createTemporaryDirectory(), "run");
  const running = runTasks(dataset, out, ["--agent", "oracle", "--workers", "1"]);
  await expect.poll(() => readRunRecords(out)).toMatchObject([{ key: "a", metrics: { success: 1 } }]);
  running.kill("SIGTERM");
  await running;
  expect(readRunRecords(out)).toHaveLength(1);
  expect(Object.keys(readImagePins(out))).toEqual(["a"]);
});

test.runIf(ENGINE)("--image-budget evicts the images that the run built, after their trials", async () => {
  const tasks = { a: createBuiltTask(`ENV ID=${randomUUID()}`), b: createBuiltTask(`ENV ID=${randomUUID()}`), c: {} };
  const out = join(createTemporaryDirectory(), "run");
  const flags = ["--agent", "oracle", "--workers", "1", "--image-budget", "0.01"];
  const { stdout } = await runTasks(writeTaskDirectories(tasks), out, flags);
  expect(JSON.parse(stdout).metrics.success).toMatchObject({ passed: 3, total: 3 });
  const imageIds = (await createDockerClient(ENGINE).listImages()).map(({ Id }) => Id);
  const keptPins = Object.entries(readImagePins(out)).filter(([, id]) => imageIds.includes(id));
  expect(keptPins.map(([name]) => name)).toEqual(["c"]);
});
