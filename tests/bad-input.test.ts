import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createMlBenchFixture, respondWithSolution } from "./support/tasks.ts";

const { cwd, dataset, rows } = createMlBenchFixture(2);
const writeModifiedDataset = (name, change) => writeJsonl(join(cwd, name), [rows[0], { ...rows[1], ...change }]);
const data = ["--dataset", dataset];
const local = [...data, "--sandbox", "bubblewrap"];

test.each([
  ["an unknown split", ["--split", "half"], /Unknown split "half".*quarter, full/],
  ["an unknown agent", [...local, "--agent", "hal"], /Unknown agent "hal".*codeact/],
  [
    "a malformed row",
    ["--dataset", writeModifiedDataset("bad.jsonl", { instruction: undefined })],
    /bad\.jsonl, line 2: "instruction" is missing/,
  ],
  ["a missing dataset", ["--dataset", "nowhere.jsonl"], /nowhere\.jsonl: there is no such file/],
  [
    "a missing repository",
    ["--dataset", writeModifiedDataset("gone.jsonl", { github: "file:///nowhere" }), "--sandbox", "bubblewrap"],
    /Cannot fetch the repository file:\/\/\/nowhere/,
  ],
  ["a missing key", [...local, "--api-key-env", "MY_KEY"], /Set the environment variable MY_KEY/],
  ["an unknown id", [...local, "--ids", "1,9"], /no instance 9/],
  ["an empty directory name", [...local, "--out", ""], /--out.*Expected a path/],
  ["a bad number", [...local, "--workers", "0"], /--workers.*whole number/],
  ["an image under bubblewrap", [...local, "--image", "python"], /cannot run the image python.*--sandbox docker/],
  ["a share that leaves no room for another", [...local, "--gpus-per-task", "0.7"], /share from 0.01 to 0.5/],
  [
    "--gpus-per-task with --gpus none",
    [...local, "--gpus", "none", "--gpus-per-task", "2"],
    /cannot be used with --gpus none/,
  ],
  ["GPUs that are not there", [...local, "--gpus", "63"], /cannot use GPUs[\s\S]*--gpus none/],
])("%s exits with status 2 before any model request", async (_, flags, message) => {
  using server = await startModelServer(respondWithSolution);
  const directory = createTemporaryDirectory();
  const result = await runProctor(["run", "ml-bench", "--model", "m", "--base-url", server.url, ...flags], {
    cwd: directory,
  });
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringMatching(message)]);
  expect(server.requests).toEqual([]);
  expect(existsSync(join(directory, "outputs"))).toBe(false);
});

test("an unknown model lists the known ones, as JSON too", async () => {
  const result = await runProctor(["run", "ml-bench", "--model", "gpt-9", ...local, "--json"]);
  expect(result.exitCode).toBe(2);
  expect(JSON.parse(result.stdout).error).toMatch(/Unknown model "gpt-9".*gpt-6-luna[\s\S]*--base-url/);
});

test("without an engine, bubblewrap is not used as a fallback for an explicit image", async () => {
  const env = { DOCKER_HOST: `unix://${createTemporaryDirectory()}/none.sock` };
  const named = await runProctor(["run", "ml-bench", "--agent", "oracle", ...data, "--image", "python"], { env });
  expect([named.exitCode, named.stderr]).toEqual([
    2,
    expect.stringMatching(/No Docker engine answers[\s\S]*DOCKER_HOST/),
  ]);
  const unnamed = await runProctor(["run", "ml-bench", "--agent", "oracle", ...data], { env });
  expect([unnamed.exitCode, unnamed.stderr]).toEqual([0, expect.stringContaining("Using bubblewrap")]);
});

test.runIf(ENGINE)("a missing image is named", async () => {
  using registry = await startModelServer(() => ({ status: 404, body: { errors: [{ code: "NAME_UNKNOWN" }] } }));
  const image = `${new URL(registry.origin).host}/nothing`;
  const result = await runProctor(["run", "ml-bench", "--agent", "oracle", ...data, "--image", image]);
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringContaining(`Cannot pull the image ${image}`)]);
});

test("--out does not overwrite another tool's results", async () => {
  const out = join(createTemporaryDirectory(), "theirs");
  mkdirSync(out);
  writeFileSync(join(out, "output.jsonl"), '{"instance_id": 1}\n');
  const result = await runProctor(["run", "ml-bench", "--agent", "oracle", ...local, "--out", out]);
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringContaining("no manifest.json")]);
});

// As root, sandboxes run as nobody, which cannot access the tests' private directories.
test.runIf(process.getuid() === 0)("a mount that the sandbox cannot reach is named", async () => {
  const result = await runProctor([
    "run",
    "ml-bench",
    "--agent",
    "oracle",
    ...local,
    "--mount",
    createTemporaryDirectory(),
  ]);
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringMatching(/--mount.*Permission denied/)]);
});
