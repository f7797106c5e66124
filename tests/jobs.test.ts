import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import {
  createBashResponse,
  createFinishResponse,
  createTextResponse,
  getTurnIndex,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, runProctor } from "./support/proctor.ts";
import { SOLUTION, writeMlBenchTasks } from "./support/repository.ts";
import { writeTaskDirectories } from "./support/task-directories.ts";

const DIRECTORY = createTemporaryDirectory();
const QUIZ = join(DIRECTORY, "quiz.ts");
writeFileSync(
  QUIZ,
  `import { defineBenchmark } from "proctor";
export default defineBenchmark({
  tasks: Array.from({ length: 12 }, (_, id) => ({ id, instruction: "Question " + id, grade: (reply) => reply === "strong" || id < 3 })),
});`,
);
const BENCHMARKS = [
  QUIZ,
  { benchmark: "humaneval", dataset: resolvePackagePath("examples/functions/tasks.jsonl"), limit: 2 },
  { benchmark: "ml-bench", dataset: writeMlBenchTasks(DIRECTORY, 2).dataset, gpus: "none", network: "none" },
];

function createReply(body) {
  if (!body.tools) return createTextResponse(body.model);
  return getTurnIndex(body) === 0 && body.model === "strong"
    ? createBashResponse(`echo '${SOLUTION}' > run.sh`)
    : createFinishResponse();
}

/** Returns a working directory with job.yaml. A reply costs $0.01. */
function writeJob(server, benchmark, options = {}) {
  const cwd = createTemporaryDirectory();
  const job = { base_url: server.url, price: "100,0", sandbox: "bubblewrap", workers: 1, max_cost: 50, ...options };
  writeFileSync(join(cwd, "job.yaml"), JSON.stringify({ ...job, matrix: { model: ["weak", "strong"], benchmark } }));
  return cwd;
}

async function runJobJson(cwd, ...flags) {
  const { stdout, stderr, exitCode } = await runProctor(["job", "job.yaml", "--json", ...flags], { cwd });
  return { ...JSON.parse(stdout), stderr, exitCode };
}

/** A request that was in flight at the kill may have been billed, which makes its run's cost a lower bound. */
function removeLowerBounds(matrix) {
  return JSON.parse(JSON.stringify(matrix), (_, value) =>
    value?.cost_at_least === undefined ? value : { ...value, cost: value.cost_at_least, cost_at_least: undefined },
  );
}

test("a job of two models by three benchmarks survives a SIGKILL, with the table of an undisturbed one", async () => {
  let onRequest = () => false;
  using server = await startModelServer((body) => (onRequest(body) ? undefined : createReply(body)));
  const undisturbed = await runJobJson(writeJob(server, BENCHMARKS));
  expect(undisturbed.exitCode, undisturbed.stderr).toBe(0);
  expect(undisturbed.matrix.rows.map(({ cells }) => cells.map(({ score }) => score.value))).toEqual([
    [0, 1, 1],
    [0, 0, 0.25],
  ]);
  const requestCount = server.requests.splice(0).length;

  const cwd = writeJob(server, BENCHMARKS);
  const victim = runProctor(["job", "job.yaml"], { cwd });
  onRequest = (body) => body.tools && getTurnIndex(body) === 1 && victim.kill("SIGKILL");
  expect((await victim).signal).toBe("SIGKILL");
  onRequest = () => false;
  const resumed = await runJobJson(cwd);
  expect(resumed.exitCode, resumed.stderr).toBe(0);
  expect(removeLowerBounds(resumed.matrix)).toEqual(undisturbed.matrix);
  // One text request and one sandbox request can be in flight.
  expect(server.requests.length).toBeLessThanOrEqual(requestCount + 2);
  expect(readdirSync(join(cwd, resumed.path))).toHaveLength(6);

  const compared = await runProctor(["compare", resumed.path, "--json"], { cwd });
  expect(JSON.parse(compared.stdout)).toEqual(resumed.matrix);
}, 240_000);

test("the runs share the cost limit and stop with paired results, and a higher limit resumes", async () => {
  using server = await startModelServer(createReply);
  const cwd = writeJob(server, [QUIZ], { max_cost: 0.105 });
  const preview = await runJobJson(cwd, "--dry-run");
  expect(preview.runs).toMatchObject([{ to_do: 12 }, { to_do: 12 }]);
  expect(existsSync(join(cwd, "outputs"))).toBe(false);

  const stopped = await runJobJson(cwd);
  expect(stopped.exitCode).toBe(1);
  expect(stopped.stderr.match(/cost limit of/g)).not.toBeNull();
  expect(server.requests.length).toBeLessThanOrEqual(10);
  expect(server.requests.slice(0, 4).map(({ body }) => body.model)).toEqual(["weak", "strong", "weak", "strong"]);
  expect(stopped.matrix.columns[0].paired).toBe(Math.floor(server.requests.length / 2));

  const { stdout } = await runProctor(["job", "job.yaml", "--max-cost", "1"], { cwd });
  expect(stdout).toMatch(/weak +25\.0% .*\$0\.1200\n +-75\.0, p = 0\.004, worse/);
  expect(server.requests).toHaveLength(24);
}, 120_000);

test.runIf(ENGINE)(
  "the runs build a task's image once, and an agent without a model runs once",
  async () => {
    using server = await startModelServer(createFinishResponse);
    const dataset = writeTaskDirectories({
      one: {
        "task.toml": '[environment]\nnetwork_mode = "no-network"\n',
        "environment/Dockerfile": `FROM ${BASE_IMAGE}\nENV UNIQUE=${randomUUID()}\n`,
      },
    });
    const benchmarks = [
      { benchmark: "tasks", dataset },
      { benchmark: "tasks", dataset, agent: "oracle" },
    ];
    const { matrix, stderr } = await runJobJson(writeJob(server, benchmarks, { sandbox: "docker", workers: 2 }));
    expect(matrix.rows, stderr).toMatchObject([
      { name: "oracle", cells: [{ score: { value: 1 } }] },
      { name: "strong", cells: [{ score: { value: 0 } }] },
      { name: "weak", cells: [{ score: { value: 0 } }] },
    ]);
    expect(stderr.match(/building it/g)).toHaveLength(1);
  },
  120_000,
);

test("the runs of one model share its rate limit", async () => {
  const requestTimes = [];
  using server = await startModelServer((body) => {
    if (body.model === "weak") requestTimes.push(performance.now());
    return createReply(body);
  });
  const benchmarks = ["a", "b", "c"].map((note) => ({ benchmark: QUIZ, note }));
  const startTime = performance.now();
  await runJobJson(
    writeJob(server, benchmarks, { limit: 1, requests_per_minute: 40, workers: 6, max_cost: undefined }),
  );
  // Load can only delay a request, so the lower bound always holds.
  expect(requestTimes[2] - startTime).toBeGreaterThan(3000);
}, 120_000);

test.each([
  ["an unknown instance", { benchmark: QUIZ, ids: "missing" }, /job\.yaml \(weak, .*#2; strong, .*#2\): --ids/],
  ["a missing engine", { ...BENCHMARKS[2], sandbox: "docker" }, /job\.yaml \(weak, ml-bench #2\): .*Docker/],
  ["a repeated run", { benchmark: QUIZ, limit: 1 }, /would share a run directory/],
])("%s in the last benchmark refuses the job before any request", async (_, benchmark, message) => {
  using server = await startModelServer(createReply);
  const cwd = writeJob(server, [QUIZ, benchmark]);
  const { exitCode, stderr } = await runProctor(["job", "job.yaml"], {
    cwd,
    env: { DOCKER_HOST: `unix://${cwd}/none.sock` },
  });
  expect(stderr).toMatch(message);
  expect(exitCode).toBe(2);
  expect(server.requests).toEqual([]);
});
