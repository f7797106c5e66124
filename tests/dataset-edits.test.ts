import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openRun } from "../orchestrator/trajectory/open-run.ts";
import { RunReader } from "../orchestrator/viewer/run-reader.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import {
  createBashResponse,
  createTextResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";
import { createMlBenchFixture, respondWithSolution } from "./support/tasks.ts";

const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

/** Runs commands in one directory, against a model that answers with `respond`. Each result has its own `requests`. */
async function createProject(respond) {
  const cwd = createTemporaryDirectory();
  const server = await startModelServer(respond);
  const runCommand = async (...args) => {
    const requestCount = server.requests.length;
    const { exitCode, stdout, stderr } = await runProctor([...args, "--json"], { cwd });
    return { exitCode, stderr, json: JSON.parse(stdout), requests: server.requests.slice(requestCount) };
  };
  const modelFlags = ["--model", "m", "--base-url", server.url, "--price", "1000,0"];
  return { cwd, runCommand, modelFlags, [Symbol.dispose]: server[Symbol.dispose] };
}

const createRow = (id, groundtruth = "area(2)", prompt = `${id} = shapes.`) => ({
  prompt,
  groundtruth,
  metadata: { task_id: id, file: "main.py" },
});
const ROWS = [createRow("kept"), createRow("removed"), createRow("graded", "typo(2)"), createRow("prompted")];
const EDITED_ROWS = [createRow("added"), ROWS[0], createRow("graded"), createRow("prompted", "area(2)", "other = s.")];
const EDITED_KEYS = ["added", "graded", "kept", "prompted"];

/** A completion benchmark, which needs no sandbox. Each reply costs $0.10. */
async function createCompletionProject() {
  const usage = { prompt_tokens: 100, completion_tokens: 10 };
  const project = await createProject(() => ({
    body: { choices: [{ text: "area(2)\n", finish_reason: "stop" }], usage },
  }));
  const writeRows = (rows, name = "rows.jsonl") => writeJsonl(join(project.cwd, name), rows);
  writeRows(ROWS);
  const command = ["run", "crosscode", "--dataset", "rows.jsonl", "--api", "completion", ...project.modelFlags];
  return { ...project, writeRows, runModel: (...flags) => project.runCommand(...command, ...flags) };
}

test("the same command does only what an edit requires, as its dry run says, and every reader agrees", async () => {
  using project = await createCompletionProject();
  const { cwd, runModel, runCommand, writeRows } = project;
  const { path } = (await runModel()).json;
  const outputBefore = readFileSync(join(cwd, path, "output.jsonl"), "utf8");
  writeRows(EDITED_ROWS);

  expect((await runModel("--dry-run")).json).toMatchObject({
    path,
    done: 1,
    to_do: 3,
    to_rescore: 1,
    roles: { agent: { requests: { low: 2, high: 2 } } },
    dataset_edit: { added: ["added"], removed: ["removed"], changed_grading: ["graded"], changed_input: ["prompted"] },
  });
  expect(readJson(cwd, path, "manifest.json").format_version).toBe(1);

  const { json: summary, requests, stderr } = await runModel();
  expect(stderr).toMatch(/reused: 1\..*added: 1.*removed: 1.*changed tests: 1.*changed input: 1/s);
  expect(requests).toHaveLength(2);
  expect(summary).toMatchObject({ path, records: 4, missing: 0, metrics: { em: { passed: 4, total: 4 } } });
  expect(summary.cost).toBeCloseTo(0.6);
  expect(readFileSync(join(cwd, path, "output.jsonl"), "utf8").startsWith(outputBefore)).toBe(true);
  expect(readRunRecords(join(cwd, path)).filter(({ rescored }) => rescored)).toMatchObject([
    { key: "graded", usage: { agent: { calls: 1 } } },
  ]);
  expect(readJson(cwd, path, "manifest.json").format_version).toBe(2);

  const listKeys = (items) => items.map(({ key }) => key).sort();
  const run = await openRun(join(cwd, path));
  expect(listKeys(readJson(cwd, path, "planned.json"))).toEqual(EDITED_KEYS);
  expect(listKeys(await Array.fromAsync(run.records()))).toEqual(EDITED_KEYS);
  expect(listKeys((await new RunReader(run).getListing(summary)).rows)).toEqual(EDITED_KEYS);
  expect((await runCommand("analyze", path)).json.failures).toEqual([]);
  await runCommand("export", path, "--format", "openhands", "--out", "export.jsonl");
  expect(listKeys(readJsonl(join(cwd, "export.jsonl")))).toEqual(EDITED_KEYS);
  await runModel("--out", "fresh");
  const comparison = await runCommand("compare", path, "fresh");
  expect(comparison.exitCode, comparison.stderr).toBe(0);
  expect(JSON.stringify(comparison.json)).not.toContain("removed");

  writeRows(ROWS);
  const reverted = await runModel();
  expect(reverted.requests).toEqual([]);
  expect(reverted.json).toMatchObject({ path, records: 4, missing: 0, metrics: { em: { passed: 3, total: 4 } } });
  expect(reverted.json.cost).toBeCloseTo(0.6);
});

test("an edited instance that the command does not select counts as missing", async () => {
  using project = await createCompletionProject();
  await project.runModel("--out", "out");
  project.writeRows(EDITED_ROWS);
  expect((await project.runModel("--out", "out", "--ids", "kept")).json).toMatchObject({ records: 1, missing: 2 });
  expect((await project.runModel("--out", "out")).requests).toHaveLength(2);
});

test("added instances alone keep format 1, and another dataset is no edit", async () => {
  using project = await createCompletionProject();
  await project.runModel("--out", "out");
  project.writeRows([...ROWS, createRow("added")]);
  expect((await project.runModel("--out", "out")).requests).toHaveLength(1);
  expect(readJson(project.cwd, "out/manifest.json").format_version).toBe(1);
  project.writeRows([createRow("unrelated")], "other.jsonl");
  const refused = await project.runModel("--out", "out", "--dataset", "other.jsonl");
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("no instance in common") });
});

test("score and replay use the recorded answers that an edit leaves valid", async () => {
  using project = await createCompletionProject();
  await project.runModel("--out", "out");
  await project.runCommand("score", "crosscode", "out", "--out", "scored");
  project.writeRows(EDITED_ROWS);
  for (const command of [
    ["score", "crosscode", "out", "--out", "scored"],
    ["replay", "out"],
  ]) {
    const { json, stderr } = await project.runCommand(...command);
    expect(stderr).toMatch(/removed: removed.*changed input.*: prompted/s);
    expect(json).toMatchObject({ records: 2, missing: 1, metrics: { em: { passed: 2, total: 2 } } });
  }
});

test("an edit moves no instance to another shard", async () => {
  using project = await createCompletionProject();
  const runShard = (index) => project.runModel("--out", "out", "--shard", `${index}/2`);
  for (const index of [0, 1]) await runShard(index);
  project.writeRows(EDITED_ROWS);
  const first = await runShard(0);
  expect(first.json).toMatchObject({ records: 3, missing: 1, shards: { unfinished: [1] } });
  const second = await runShard(1);
  expect([...first.requests, ...second.requests]).toHaveLength(2);
  expect(second.json).toMatchObject({ records: 4, missing: 0, shards: { unfinished: [] } });
});

test("a changed ML-Bench reference is scored again from the recorded actions", async () => {
  using server = await startModelServer(respondWithSolution);
  const { dataset, rows, run } = createMlBenchFixture(2);
  await run(server);
  writeJsonl(dataset, [rows[0], { ...rows[1], arguments: { lr: "0.2" }, output: "bash train.sh --lr 0.2" }]);
  const { stdout } = await run(server);
  expect(JSON.parse(stdout).metrics.verified).toMatchObject({ passed: 1, total: 2 });
  expect(server.requests).toHaveLength(4);
});

test.each([
  ["finishes", []],
  ["runs another command", [createBashResponse("ls")]],
])("an agent that breaks its sandbox and then %s is scored again like any other", async (_, laterResponses) => {
  const breakSandbox = createBashResponse("cd /run/proctor; rm command; mkdir command");
  using server = await startModelServer(respondByTurn(breakSandbox, ...laterResponses));
  const { dataset, rows, run, out } = createMlBenchFixture(1);
  await run(server);
  writeJsonl(dataset, [{ ...rows[0], output: "bash train.sh --lr=0.1" }]);
  await run(server);
  const [{ stop_reason, metrics, failure_cause }, record] = readRunRecords(out);
  expect(record).toMatchObject({ status: "scored", rescored: true, stop_reason, metrics, failure_cause });
});

test("a corrected module is scored again without its agent, which may have paid for its answers", async () => {
  using project = await createProject(() => undefined);
  const writeBenchmark = (expected) =>
    writeFileSync(
      join(project.cwd, "quiz.js"),
      `import { defineBenchmark } from "proctor";
       const expected = "${expected}";
       export default defineBenchmark({ tasks: [{ id: 1, instruction: "1 + 1?", grade: (reply) => reply === expected }] });`,
    );
  writeFileSync(
    join(project.cwd, "agent.js"),
    `import { appendFileSync } from "node:fs";
     export default { async *act() { appendFileSync("calls", "x"); yield { action: "message", args: { content: "2" } }; } };`,
  );
  writeBenchmark("3");
  const { path } = (await project.runCommand("run", "quiz.js", "--agent", "agent.js")).json;
  writeBenchmark("2");
  const { json } = await project.runCommand("run", "quiz.js", "--agent", "agent.js");
  expect(json).toMatchObject({ path, metrics: { success: { passed: 1, total: 1 } } });
  expect(readFileSync(join(project.cwd, "calls"), "utf8")).toBe("x");
});

test("an edit inside a module's --dataset directory is scored again, and the run's own output is no edit", async () => {
  using project = await createProject(() => createTextResponse("2"));
  writeFileSync(
    join(project.cwd, "quiz.js"),
    `import { readFileSync } from "node:fs";
     import { defineBenchmark } from "proctor";
     export default defineBenchmark({ tasks: ({ dataset }) => [
       { id: 1, instruction: "1 + 1?", grade: (reply) => reply === readFileSync(dataset + "/expected", "utf8") },
     ] });`,
  );
  const runModel = () => project.runCommand("run", "quiz.js", "--dataset", ".", ...project.modelFlags);
  writeFileSync(join(project.cwd, "expected"), "3");
  const { path } = (await runModel()).json;
  await runModel();
  expect(readRunRecords(join(project.cwd, path))).toHaveLength(1);
  writeFileSync(join(project.cwd, "expected"), "2");
  const { json, requests } = await runModel();
  expect(json).toMatchObject({ path, metrics: { success: { passed: 1, total: 1 } } });
  expect(requests).toHaveLength(0);
});

test("a module's task runs again only if its setUp gives the sandbox other values", async () => {
  using project = await createProject(respondByTurn(createBashResponse("date +%N; cp /tmp/word /tmp/answer")));
  const writeBenchmark = (words) =>
    writeFileSync(
      join(project.cwd, "copy.js"),
      `import { defineBenchmark } from "proctor";
       export default defineBenchmark({ tasks: ${JSON.stringify(words)}.map((word, id) => ({
         id,
         instruction: "Copy the word.",
         setUp: (sandbox) => sandbox.writeFile("/tmp/word", word),
         check: async (sandbox) => String(await sandbox.readFile("/tmp/answer")) === word,
       })) });`,
    );
  const runModel = () => project.runCommand("run", "copy.js", "--sandbox", "bubblewrap", ...project.modelFlags);
  writeBenchmark(["kept", "old"]);
  await runModel();
  writeBenchmark(["kept", "new"]);
  const { json, requests, stderr } = await runModel();
  expect(stderr).toContain("its setup has changed");
  // The first request is the same as before, so its reply is reused.
  expect(requests).toHaveLength(1);
  expect(json.metrics.success).toMatchObject({ passed: 2, total: 2 });
});

const respondWithTouch = respondByTurn(createBashResponse("date +%N; touch /tmp/done"));
const WRONG_TEST = createRewardScript("[[ -e /tmp/typo ]]");
const RIGHT_TEST = createRewardScript("[[ -e /tmp/done ]]");
const TASK_FLAGS = ["run", "tasks", "--dataset", "suite", "--sandbox", "docker", "--gpus", "none"];

test.runIf(ENGINE)(
  "a task is scored again after its test changes, and runs again after its image changes",
  async () => {
    using project = await createProject(respondWithTouch);
    const suite = join(project.cwd, "suite");
    const createBuiltTask = (word) => ({
      "task.toml": createTaskConfig().replace(/docker_image.*/, ""),
      "environment/Dockerfile": `FROM ${BASE_IMAGE}\nENV WORD=${word}\n`,
      "tests/test.sh": createRewardScript("[[ $WORD == new ]]"),
    });
    writeTaskDirectories(
      { graded: { "tests/test.sh": WRONG_TEST }, built: createBuiltTask("old"), removed: {} },
      suite,
    );
    const { path } = (await project.runCommand(...TASK_FLAGS, ...project.modelFlags)).json;
    const [, recorded] = readRunRecords(join(project.cwd, path));
    writeTaskDirectories({ graded: { "tests/test.sh": RIGHT_TEST }, built: createBuiltTask("new") }, suite);
    rmSync(join(suite, "removed"), { recursive: true });
    const { json, requests } = await project.runCommand(...TASK_FLAGS, ...project.modelFlags);
    expect(json).toMatchObject({ path, missing: 0, metrics: { success: { passed: 2, total: 2 } } });
    expect(requests).toHaveLength(2);
    const rescored = readRunRecords(join(project.cwd, path)).find((record) => record.rescored);
    expect(rescored.history).toEqual(recorded.history);
    expect(rescored.trial_folder).not.toBe(recorded.trial_folder);
    expect(existsSync(join(project.cwd, path, recorded.trial_folder))).toBe(true);
  },
);

test.runIf(ENGINE)("a task that is edited during its trial gets no score until the command is repeated", async () => {
  using project = await createProject((body) => {
    if (getTurnIndex(body) === 1) writeFileSync(join(project.cwd, "suite/task/tests/test.sh"), RIGHT_TEST);
    return respondWithTouch(body);
  });
  writeTaskDirectories({ task: { "tests/test.sh": WRONG_TEST } }, join(project.cwd, "suite"));
  const runTasks = () => project.runCommand(...TASK_FLAGS, ...project.modelFlags, "--out", "out");
  expect((await runTasks()).exitCode).toBe(1);
  expect(readRunRecords(join(project.cwd, "out"))).toMatchObject([{ status: "error", error_code: "instance_changed" }]);
  const { json, requests } = await runTasks();
  expect(requests).toEqual([]);
  expect(json).toMatchObject({ errors: 0, metrics: { success: { passed: 1, total: 1 } } });
});
