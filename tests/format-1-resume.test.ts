import { globSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { expect, test } from "vitest";
import { adaptRunToMachine, copyFixtures, RUNS, runJsonCommand } from "./format-1/fixture.ts";
import { answerRequest } from "./format-1/scripted-model.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import { startModelServer } from "./support/model-server.ts";
import { ENGINE, readRunRecords } from "./support/proctor.ts";

const listManifests = (cwd) => globSync("outputs/**/manifest.json", { cwd }).sort();

/**
 * Repeats the command of a run. The model's address is hashed into the directory's name and the cache's keys, so it
 * stays as recorded, and the scripted server answers as its proxy.
 */
async function repeatCommand(cwd, name, { flags = [], env = {} } = {}) {
  using server = await startModelServer(answerRequest);
  const args = [...RUNS[name].command.split(" "), ...flags];
  const summary = await runJsonCommand(args, { cwd, env: { HTTP_PROXY: server.origin, ...env } });
  return { summary, requests: server.requests };
}

async function expectNoWorkOnResume(name, { flags, dockerImageId } = {}) {
  const cwd = copyFixtures();
  const directory = adaptRunToMachine(cwd, RUNS[name].directory, dockerImageId);
  const readOutputs = () =>
    globSync(`${directory}/**/output.jsonl`, { cwd }).map((path) => readFileSync(join(cwd, path), "utf8"));
  const manifestsBefore = listManifests(cwd);
  const outputsBefore = readOutputs();
  const { summary, requests } = await repeatCommand(cwd, name, { flags });
  expect(summary.path).toBe(directory);
  expect(requests).toEqual([]);
  expect(listManifests(cwd)).toEqual(manifestsBefore);
  expect(readOutputs()).toEqual(outputsBefore);
}

test.each(["ml-bench", "humaneval", "mbpp", "crosscode", "humanevalcomm", "bias", "custom"])(
  "the command of a finished %s run finds its default directory and has nothing to do",
  (name) => expectNoWorkOnResume(name),
);

test("the command of a finished shard has nothing to do", () =>
  expectNoWorkOnResume("sharded", { flags: ["--shard", "1/2"] }));

test.skipIf(!ENGINE)(
  "the command of a finished tasks run finds its default directory and has nothing to do",
  async () => {
    const docker = new Docker({ socketPath: new URL(ENGINE).pathname, host: undefined });
    await expectNoWorkOnResume("tasks", { dockerImageId: (await docker.getImage(BASE_IMAGE).inspect()).Id });
  },
);

test.skipIf(!ENGINE)("an unfinished tasks run resumes under its own defaults, without a model request", async () => {
  const docker = new Docker({ socketPath: new URL(ENGINE).pathname, host: undefined });
  const cwd = copyFixtures();
  const directory = adaptRunToMachine(cwd, RUNS.tasks.directory, (await docker.getImage(BASE_IMAGE).inspect()).Id);
  const outputFile = join(cwd, directory, "output.jsonl");
  const recordsBefore = readRunRecords(join(cwd, directory));
  writeFileSync(outputFile, `${JSON.stringify(recordsBefore[0])}\n`);
  const { summary, requests } = await repeatCommand(cwd, "tasks");
  expect(summary.path).toBe(directory);
  expect(requests).toEqual([]);
  expect(readRunRecords(join(cwd, directory))[1]).toMatchObject({
    metrics: { success: recordsBefore[1].metrics.success },
    metadata: { max_iterations: 100 },
  });
});

// Each was interrupted during its last request, so that is the only one left to send.
test.each([
  { name: "interrupted-codeact", metric: "verified", passed: 1, total: 2, reusedCalls: 3, cost: 0.0024 },
  { name: "interrupted-codeact-text", metric: "verified", passed: 1, total: 1, reusedCalls: 2, cost: 0.0009 },
  { name: "interrupted-humaneval", metric: "plus", passed: 2, total: 4, reusedCalls: 0, cost: 0.0012 },
  { name: "interrupted-humanevalcomm", metric: "good_question", passed: 2, total: 2, reusedCalls: 1, cost: 0.0012 },
])("$name resumes in its default directory without repeating a model request", async ({ name, ...expected }) => {
  const cwd = copyFixtures();
  const directory = adaptRunToMachine(cwd, RUNS[name].directory);
  const manifestsBefore = listManifests(cwd);
  const { summary, requests } = await repeatCommand(cwd, name);
  expect(summary.path).toBe(directory);
  expect(listManifests(cwd)).toEqual(manifestsBefore);
  expect(requests).toHaveLength(1);
  expect(summary.metrics[expected.metric]).toMatchObject({ passed: expected.passed, total: expected.total });
  expect(summary.at_least.cost).toBeCloseTo(expected.cost, 6);
  expect(readRunRecords(join(cwd, directory)).at(-1).usage.agent.reused_calls).toBe(expected.reusedCalls);
});

function editFile(path, before, after) {
  const text = readFileSync(path, "utf8");
  expect(text).toContain(before);
  writeFileSync(path, text.replace(before, after));
}

test.each([
  {
    name: "humaneval",
    metric: "base",
    passed: 4,
    edit: ["[int(i == label) for i in range(classes)]", "[0] * classes"],
  },
  { name: "crosscode", metric: "em", passed: 0, edit: ['"groundtruth":"area(2)"', '"groundtruth":"area(3)"'] },
  {
    name: "humanevalcomm",
    metric: "passed",
    passed: 2,
    edit: ['"input":"2","output":"6"', '"input":"3","output":"9"'],
  },
  { name: "bias", metric: "biased", passed: 2, edit: ['"insurance"', '"health"'] },
])(
  "a $name run whose tests are edited is scored again in its directory, with no request",
  async ({ name, ...expected }) => {
    const cwd = copyFixtures();
    const directory = adaptRunToMachine(cwd, RUNS[name].directory);
    const outputPath = join(cwd, directory, "output.jsonl");
    const outputBefore = readFileSync(outputPath, "utf8");
    const summaryBefore = JSON.parse(readFileSync(join(cwd, directory, "summary.json"), "utf8"));
    editFile(join(cwd, `datasets/${name}.jsonl`), ...expected.edit);
    const { summary, requests } = await repeatCommand(cwd, name);
    expect(summary.path).toBe(directory);
    expect(requests).toEqual([]);
    expect(summary.metrics[expected.metric].passed).toBe(expected.passed);
    expect(summary).toMatchObject({ scored: summaryBefore.scored, missing: 0 });
    expect(summary.cost).toBeCloseTo(summaryBefore.cost, 9);
    expect(readFileSync(outputPath, "utf8").startsWith(outputBefore)).toBe(true);
    expect(JSON.parse(readFileSync(join(cwd, directory, "manifest.json"), "utf8")).format_version).toBe(2);
  },
);

test.skipIf(!ENGINE)(
  "an edited tasks run scores its recorded actions again, unless the instruction differs",
  async () => {
    const docker = new Docker({ socketPath: new URL(ENGINE).pathname, host: undefined });
    const cwd = copyFixtures();
    const directory = adaptRunToMachine(cwd, RUNS.tasks.directory, (await docker.getImage(BASE_IMAGE).inspect()).Id);
    editFile(join(cwd, "datasets/suite/create-other/tests/test.sh"), "/tmp/other", "/tmp/done");
    editFile(join(cwd, "datasets/suite/create-done/instruction.md"), "/tmp/done", "the file /tmp/done");
    const { summary, requests } = await repeatCommand(cwd, "tasks");
    expect(summary).toMatchObject({ path: directory, metrics: { success: { passed: 2, total: 2 } } });
    expect(requests.map(({ body }) => JSON.stringify(body).includes("the file /tmp/done"))).toEqual([true, true]);
  },
);

test("a resumed run has hashes, so a later edit runs only the changed instance", async () => {
  const cwd = copyFixtures();
  const directory = adaptRunToMachine(cwd, RUNS.crosscode.directory);
  await repeatCommand(cwd, "crosscode");
  editFile(join(cwd, "datasets/crosscode.jsonl"), "size2", "size3");
  const { summary, requests } = await repeatCommand(cwd, "crosscode");
  expect(requests).toHaveLength(1);
  expect(summary.scored).toBe(2);
  expect(readRunRecords(join(cwd, directory))).toHaveLength(3);
});

test("after an instance is removed from a sharded run, the other stays in its shard", async () => {
  const cwd = copyFixtures();
  adaptRunToMachine(cwd, RUNS.sharded.directory);
  const dataset = join(cwd, "datasets/humaneval.jsonl");
  writeFileSync(dataset, readFileSync(dataset, "utf8").replace(/.*\n/, ""));
  const first = await repeatCommand(cwd, "sharded", { flags: ["--shard", "0/2"] });
  const second = await repeatCommand(cwd, "sharded", { flags: ["--shard", "1/2"] });
  expect([...first.requests, ...second.requests]).toEqual([]);
  expect(first.summary).toMatchObject({ records: 0, missing: 1, shards: { unfinished: [1] } });
  expect(second.summary).toMatchObject({ records: 1, missing: 0, shards: { unfinished: [] } });
});

test.each([
  { name: "ml-bench", cachedCalls: [4, 4] },
  { name: "humaneval", cachedCalls: [1, 1, 1, 1] },
  { name: "humanevalcomm", cachedCalls: [2, 2] },
])("a new $name run takes every reply from the cache", async ({ name, cachedCalls }) => {
  const cwd = copyFixtures();
  const options = { flags: ["--out", "new-run"], env: { PROCTOR_CACHE: join(cwd, "cache") } };
  const { requests } = await repeatCommand(cwd, name, options);
  expect(requests).toEqual([]);
  expect(readRunRecords(join(cwd, "new-run")).map(({ usage }) => usage.agent.cached_calls)).toEqual(cachedCalls);
});
