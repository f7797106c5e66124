import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { createBashResponse, createTextResponse, respondByTurn, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readJsonl, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createMlBenchFixture, getTaskNumber, respondWithSolution, SOLUTION } from "./support/tasks.ts";

const SCRIPTS = {
  1: respondByTurn(createTextResponse("May I?"), createBashResponse(`echo '${SOLUTION}' > run.sh; cat run.sh`)),
  2: respondByTurn(
    createBashResponse("echo same"),
    createBashResponse("echo same; cat /proc/sys/kernel/random/uuid"),
    createBashResponse("date +%N"),
  ),
};
const benchmark = createMlBenchFixture(2);

beforeAll(async () => {
  using server = await startModelServer((body) => SCRIPTS[getTaskNumber(body)](body));
  await benchmark.run(server, ["--command-timeout", "77", "--eval-timeout", "66", "--memory", "1"]);
});

const readManifest = (directory) => JSON.parse(readFileSync(join(directory, "manifest.json"), "utf8"));

/** Copies the run, with its manifest and one record edited by `modifyRun`. */
function copyModifiedRun(modifyRun) {
  const copy = createTemporaryDirectory();
  cpSync(benchmark.out, copy, { recursive: true });
  const manifest = readManifest(copy);
  const records = readJsonl(join(copy, "output.jsonl"));
  modifyRun(
    manifest,
    records.find(({ instance_id }) => instance_id === 1),
  );
  writeFileSync(join(copy, "manifest.json"), JSON.stringify(manifest));
  writeJsonl(join(copy, "output.jsonl"), records);
  return copy;
}

async function runReplay(run, ...flags) {
  const out = join(createTemporaryDirectory(), "replay");
  return { out, ...(await runProctor(["replay", run, "--out", out, ...flags])) };
}

test("a replay takes the run's settings, and names the first observation that differs", async () => {
  const before = readFileSync(join(benchmark.out, "output.jsonl"));
  const { out, stdout, stderr, exitCode } = await runReplay(benchmark.out, "--json");
  expect(exitCode, stderr).toBe(0);
  const summary = JSON.parse(stdout);
  expect(summary).toMatchObject({ scored: 2, replay: { compared: 2, diverged: 1, score_changed: 0, conditions: [] } });
  expect(summary.replay.records.flatMap(({ first_difference }) => first_difference ?? [])).toMatchObject([
    {
      step: 2,
      part: "line 2",
      action: expect.stringContaining("uuid"),
      replayed: expect.stringMatching(/^[\da-f-]{36}$/),
    },
  ]);
  expect(JSON.parse(readFileSync(join(out, "replay.json"), "utf8"))).toEqual(summary.replay);
  expect(readManifest(out)).toMatchObject({ parent: benchmark.out, settings: { command_timeout_seconds: 77 } });
  expect(readFileSync(join(benchmark.out, "output.jsonl"))).toEqual(before);
});

test("a score or exit code that is not reproduced is reported, with the conditions that changed", async () => {
  const run = copyModifiedRun((manifest, record) => {
    manifest.settings.sandbox.image = "host:another";
    record.metrics.success = 0;
    record.history[3][1].extras.exit_code = 5;
  });
  const { stdout } = await runReplay(run, "--ids", "1");
  expect(stdout).toContain("of 1 replayed, 1 had an observation that differs, and 1 a new score");
  expect(stdout).toMatch(/sandbox\.image: "host:another".*success 0 → 1.*step 2 .*recorded +5.*replayed +0/s);
});

test("a manifest alone cannot grant a sandbox network access, mounts or GPUs", async () => {
  const directory = createTemporaryDirectory();
  const run = copyModifiedRun((manifest) =>
    Object.assign(manifest.settings.sandbox, { network: "open", mounts: [directory], gpus: true }),
  );
  const refused = await runReplay(run);
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(/--network open.*--gpus.*--mount/s) });
  expect(existsSync(refused.out)).toBe(false);
  const injectedOptionsRun = copyModifiedRun((manifest) =>
    Object.assign(manifest.load, { own: { network: "open", mount: directory } }),
  );
  const { out } = await runReplay(injectedOptionsRun, "--ids", "1");
  expect(readManifest(out).settings.sandbox).toMatchObject({ network: "none", mounts: [], gpus: false });
});

test("a manifest without a dataset path requires --dataset, and rejects a different dataset", async () => {
  const run = copyModifiedRun((manifest) => delete manifest.load);
  expect(await runReplay(run)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("with --dataset") });
  const other = await runReplay(run, "--dataset", createMlBenchFixture(3).dataset);
  expect(other).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("changed input, without an answer") });
  expect((await runReplay(run, "--dataset", benchmark.dataset, "--ids", "1")).exitCode).toBe(0);
});

test.runIf(ENGINE)("a run in Docker is replayed in its own image", async () => {
  using server = await startModelServer(respondWithSolution);
  const inDocker = createMlBenchFixture(1, "docker");
  await inDocker.run(server);
  const { stdout } = await runReplay(inDocker.out, "--json");
  expect(JSON.parse(stdout).replay).toMatchObject({ compared: 1, diverged: 0, score_changed: 0, conditions: [] });
});
