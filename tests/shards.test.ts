import { cpSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openRun } from "../orchestrator/trajectory/open-run.ts";
import { createDatasetLine, createFunctionFixture } from "./humaneval/fixture.ts";
import { createErrorResponse, startModelServer } from "./support/model-server.ts";
import { readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createMlBenchFixture, getTaskNumber, respondWithSolution } from "./support/tasks.ts";

async function parseJsonResult(command) {
  const { exitCode, stdout, stderr } = await command;
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("concurrent shards run each sample once, and every report merges them", async () => {
  const { cwd, out, flags, run } = createMlBenchFixture(4);
  using server = await startModelServer(respondWithSolution);
  await Promise.all(
    [0, 1, 2].map((index) => parseJsonResult(run(server, ["--shard", `${index}/3`, "--samples", "2"]))),
  );
  const sizes = [0, 1, 2].map((index) => readRunRecords(join(out, `shard-${index}-of-3`)).length);
  expect(sizes).toEqual([4, 2, 2]);

  const { runs } = await parseJsonResult(runProctor(["summarize", out, "--json"]));
  expect(runs).toMatchObject([{ scored: 8, instances: 4, missing: 0, shards: { missing: [], unfinished: [] } }]);
  expect(JSON.parse(readFileSync(join(out, "summary.json"), "utf8"))).toEqual(runs[0]);
  expect(await parseJsonResult(runProctor(["analyze", out, "--json"]))).toMatchObject({
    passed: 8,
    files: { report: join(out, "output_analysis.md") },
  });
  const { data } = await parseJsonResult(runProctor(["export", out, "--format", "openhands", "--json"]));
  expect(data.map((record) => JSON.stringify(record).includes("reply-0"))).toEqual(Array(8).fill(true));
  const again = join(cwd, "again");
  expect(await parseJsonResult(runProctor(["replay", out, ...flags, "--out", again]))).toMatchObject({
    replay: { compared: 8, score_changed: 0 },
  });
  expect(await parseJsonResult(runProctor(["compare", out, again, "--json"]))).toMatchObject({
    paired: 4,
    warnings: [],
  });

  const saved = await openRun(out);
  const slots = await saved.collectHeaders(({ key, sample }) => ({ key, sample }));
  expect(await Promise.all(slots.map((_, position) => saved.readRecordAt(position)))).toMatchObject(slots);
  expect(await saved.readRecordAt(8)).toBeUndefined();
});

test("missing and unfinished shards are reported, and each resumes independently", async () => {
  const { cwd, out, run } = createMlBenchFixture(6);
  let down = true;
  using server = await startModelServer((body) =>
    down && getTaskNumber(body) % 5 === 2 ? createErrorResponse(400, "No.") : respondWithSolution(body),
  );
  await parseJsonResult(run(server, ["--shard", "0/5"]));
  expect((await run(server, ["--shard", "1/5"])).exitCode).toBe(1);
  const gaps = "5 shards; missing: 2-4; unfinished: 1";
  const { stdout } = await runProctor(["summarize", out]);
  expect(stdout).toMatch(new RegExp(`not run +3\n +incomplete +${gaps}`));
  for (const command of [["analyze"], ["export", "--format", "csv"]])
    expect((await runProctor([...command, out])).stderr).toContain(gaps);
  expect((await runProctor(["summarize", join(out, "shard-0-of-5")])).stdout).toContain("only shard 0 of 5");

  down = false;
  expect(await parseJsonResult(run(server, ["--shard", "1/5"]))).toMatchObject({
    scored: 3,
    shards: { count: 5, missing: [2, 3, 4], unfinished: [] },
  });
  // Simulates another machine without a shared file system.
  await parseJsonResult(run(server, ["--shard", "3/5", "--out", join(cwd, "far")]));
  cpSync(join(cwd, "far", "shard-3-of-5"), join(out, "shard-3-of-5"), { recursive: true });
  expect((await runProctor(["summarize", out])).stdout).toContain("missing: 2,4");
  renameSync(join(out, "shard-3-of-5"), join(out, "shard-4-of-5"));
  expect(await runProctor(["summarize", out])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("holds shard 3"),
  });
});

test("a shard that does not match the run is rejected before any model request", async () => {
  const { run } = createMlBenchFixture(2);
  using server = await startModelServer(respondWithSolution);
  await parseJsonResult(run(server, ["--shard", "0/2"]));
  const requestCount = server.requests.length;
  const rejectionCases = [
    [["--shard", "2/2"], "counted from 0"],
    [["--shard", "/2"], "Expected I/N"],
    [["--shard", "1/3"], "Resume it with --shard I/2"],
    [[], "Resume it with --shard I/2"],
    [["--shard", "1/2", "--max-iterations", "3"], "max_iterations: 10 → 3"],
  ];
  for (const [flags, message] of rejectionCases)
    expect(await run(server, flags)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(message) });
  expect(server.requests).toHaveLength(requestCount);
});

test("scoring in shards, one of them empty, writes the same result files as unsharded scoring", async () => {
  const ids = ["Small/0", "Small/1"];
  const { cwd, out, scoreFile } = createFunctionFixture(
    ids.map((id) => createDatasetLine(id, "double(x)", "return 2 * x", "[[1]]")),
  );
  const answers = ids.flatMap((task_id) => [2, 3].map((n) => ({ task_id, completion: `    return ${n} * x\n` })));
  const samples = writeJsonl(join(cwd, "samples.jsonl"), answers);
  const whole = await parseJsonResult(scoreFile(samples, "--out", join(cwd, "whole")));
  await parseJsonResult(scoreFile(samples, "--shard", "2/3"));
  await parseJsonResult(scoreFile(samples, "--shard", "1/3"));
  const merged = await parseJsonResult(scoreFile(samples, "--shard", "0/3"));
  expect(merged).toMatchObject({ scored: 4, metrics: whole.metrics, shards: { missing: [], unfinished: [] } });
  const readManifestFiles = (directory) => JSON.parse(readFileSync(join(directory, "manifest.json"), "utf8")).files;
  expect(readManifestFiles(out)).toEqual(readManifestFiles(whole.path));
  const readResultRows = (directory) =>
    readManifestFiles(directory).flatMap((name) => (/jsonl$/.test(name) ? readJsonl(join(directory, name)) : []));
  expect(readResultRows(out).length).toBeGreaterThanOrEqual(4);
  expect(readResultRows(out)).toEqual(readResultRows(whole.path));
});
