import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { EVALUATOR_PROMPTS, FIRST_PROMPTS } from "../orchestrator/benchmarks/humanevalcomm/options.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import {
  createClarificationFixture,
  getRequestText,
  QUESTION,
  respondToClarification,
} from "./humanevalcomm/fixture.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import { buildTestEnvironment, getBackendFlags, MAIN, readRunRecords, runProctor } from "./support/proctor.ts";

const JUDGE = ["--evaluator", "judge"];
const EXPECTED_METRICS = {
  damaged: { items: 4, passed: 50, test_pass_rate: 75, humaneval_check: 50, asked: 50, good_question: 50 },
  intact: { items: 2, passed: 100, test_pass_rate: 100 },
};
const getRequestBodies = (server, model) =>
  server.requests.map(({ body }) => body).filter((body) => body?.model === model);
const countRequestsByModel = (server) => ["m", "judge"].map((model) => getRequestBodies(server, model).length);

function parsePaperMetrics({ exitCode, stdout, stderr }) {
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout).paper;
}

test("a question gets the evaluator's answer and a second turn, and code gets neither", async () => {
  using server = await startModelServer(respondToClarification);
  const { run, out, command, cwd } = createClarificationFixture();
  expect(parsePaperMetrics(await run(server, ...JUDGE))).toMatchObject({
    ...EXPECTED_METRICS,
    categories: { "1c": { damaged: { passed: 0, asked: 0 } }, "1p": { damaged: { passed: 100, asked: 100 } } },
    roles: { agent: { calls: 8 }, evaluator: { calls: 2 } },
  });
  expect(new Set(server.requests.map(({ body }) => body.temperature))).toEqual(new Set([1]));
  const { history } = readRunRecords(out).find(({ key }) => key === "Small/1:1p");
  expect(history.map(([{ source, args }]) => `${source}: ${args.content}`)).toEqual([
    expect.stringMatching(/^user: .*Multiply\. Größe 1/s),
    `agent: ${QUESTION}`,
    expect.stringMatching(/^user: Multiply by 3\./),
    expect.stringMatching(/^agent: .*3 \* x/s),
  ]);
  expect(readFileSync(join(out, "tables.md"), "utf8")).toMatch(/\| m +\| 2 +\| 4 +\| 100.00 +\| 50.00 /);
  expect(readdirSync(out).filter((name) => name.endsWith(".svg"))).toHaveLength(3);

  const again = await command(["score", "humanevalcomm", out, "--out", join(cwd, "again")]);
  expect(parsePaperMetrics(again)).toMatchObject(EXPECTED_METRICS);
  expect(countRequestsByModel(server)).toEqual([8, 2]);
});

test("Okanagan reviews the task without its draft, and answers with the draft or the questions", async () => {
  using server = await startModelServer(respondToClarification);
  const { run, out } = createClarificationFixture();
  expect(parsePaperMetrics(await run(server, ...JUDGE, "--agent", "okanagan"))).toMatchObject(EXPECTED_METRICS);
  expect(countRequestsByModel(server)).toEqual([14, 2]);
  const itemRequests = getRequestBodies(server, "m").filter((body) =>
    getRequestText(body).includes("Multiply. Größe 0"),
  );
  expect(itemRequests.map(({ messages }) => messages.length)).toEqual([1, 1, 3]);
  expect(getRequestText(itemRequests[0])).not.toMatch(/question/i);
  expect(getRequestText(itemRequests[1])).not.toContain("* x");
  expect(itemRequests[2].messages.slice(0, 2)).toEqual([
    itemRequests[0].messages[0],
    { role: "assistant", content: QUESTION },
  ]);
  expect(readRunRecords(out)[0].first_reply).toContain("9 * x");
});

test("a question about an intact problem gets no answer, and a truncated reply is flagged", async () => {
  using server = await startModelServer(() => createTextResponse(QUESTION, "length"));
  const { run, out } = createClarificationFixture();
  const figures = parsePaperMetrics(await run(server, "--categories", "original"));
  expect(readRunRecords(out)[0].flags).toEqual(["cut_off"]);
  expect(readRunRecords(out)[0].failure_reason).toBe("cut_off");
  expect(figures.intact).toMatchObject({ items: 2, passed: 0 });
  expect(countRequestsByModel(server)).toEqual([2, 0]);
});

test.each([
  [["original"], []],
  [
    ["damaged", "original"],
    ["--out", "run"],
  ],
])("categories run separately (%j) are not paid for again", async (parts, out) => {
  using server = await startModelServer(respondToClarification);
  const { cwd, dataset } = createClarificationFixture();
  const flags = [
    "--model",
    "m",
    "--base-url",
    server.url,
    ...JUDGE,
    "--dataset",
    dataset,
    ...getBackendFlags("bubblewrap"),
    ...out,
  ];
  const runWithFlags = (...more) => runProctor(["run", "humanevalcomm", ...flags, "--json", ...more], { cwd });
  for (const part of parts) parsePaperMetrics(await runWithFlags("--categories", part));
  expect(parsePaperMetrics(await runWithFlags())).toMatchObject(EXPECTED_METRICS);
  expect(countRequestsByModel(server)).toEqual([8, 2]);
});

test("each stage needs only its own server, and no sandbox until the tests", async () => {
  const { run } = createClarificationFixture();
  const runStage = async (...flags) => {
    using server = await startModelServer(respondToClarification);
    const result = await run(server, ...flags);
    expect(result.exitCode, result.stderr).toBe(0);
    return { asked: countRequestsByModel(server), result };
  };
  const noSandbox = ["--image", "absent"];
  expect((await runStage("--until", "first-reply", ...noSandbox)).asked).toEqual([6, 0]);
  expect((await runStage("--until", "evaluation", ...JUDGE, ...noSandbox)).asked).toEqual([0, 2]);
  expect((await runStage("--until", "second-reply", ...noSandbox)).asked).toEqual([2, 0]);
  const { asked, result } = await runStage();
  expect([asked, parsePaperMetrics(result)]).toMatchObject([[0, 0], EXPECTED_METRICS]);
});

test.each([
  ["direct", "SIGINT", 4, 10],
  ["okanagan", "SIGKILL", 5, 16],
])(
  "%s, stopped by %s within a conversation, pays for no reply twice",
  async (agent, signal, interruptIndex, requestCount) => {
    using server = await startModelServer((body) =>
      server.requests.length === interruptIndex ? void child.kill(signal) : respondToClarification(body),
    );
    const { run } = createClarificationFixture();
    const flags = [...JUDGE, "--agent", agent, "--workers", "1"];
    const child = run(server, ...flags);
    expect((await child).failed).toBe(true);
    expect(parsePaperMetrics(await run(server, ...flags))).toMatchObject(EXPECTED_METRICS);
    expect(server.requests).toHaveLength(requestCount + 1);
  },
);

test("an evaluator failure is an error excluded from every rate, and the next command retries it", async () => {
  let down = true;
  using server = await startModelServer((body) =>
    down && body.model === "judge" && getRequestText(body).includes("Größe 0")
      ? createErrorResponse(400, "Too long.", { code: "context_length_exceeded" })
      : respondToClarification(body),
  );
  const { run } = createClarificationFixture();
  const { exitCode, stdout } = await run(server, ...JUDGE);
  expect([exitCode, JSON.parse(stdout).paper]).toMatchObject([1, { errors: 1, damaged: { items: 3 } }]);
  const { planned_items, bounds } = JSON.parse(stdout).paper.damaged;
  expect(planned_items).toBe(4);
  expect(bounds.passed[1] - bounds.passed[0]).toBe(25);
  down = false;
  expect(parsePaperMetrics(await run(server, ...JUDGE))).toMatchObject({ ...EXPECTED_METRICS, errors: 0 });
  expect(countRequestsByModel(server)).toEqual([8, 3]);
});

test("ranges accumulate in one directory, which accepts only one evaluator", async () => {
  using server = await startModelServer(respondToClarification);
  const { run, out } = createClarificationFixture();
  await run(server, ...JUDGE, "--range", "1-");
  expect(readRunRecords(out).map(({ key }) => key)).toEqual(["Small/1:1c", "Small/1:1p"]);
  expect(await run(server, "--evaluator", "other", "--range", "0-0")).toMatchObject({
    exitCode: 2,
    stdout: expect.stringContaining("grades from another evaluator"),
  });
  expect(parsePaperMetrics(await run(server, ...JUDGE, "--range", "0-0"))).toMatchObject(EXPECTED_METRICS);
  expect(server.requests).toHaveLength(10);
});

test("merged shards give the same metrics as a whole run", async () => {
  using server = await startModelServer(respondToClarification);
  const { run } = createClarificationFixture();
  await run(server, ...JUDGE, "--shard", "0/2");
  expect(parsePaperMetrics(await run(server, ...JUDGE, "--shard", "1/2"))).toMatchObject({
    ...EXPECTED_METRICS,
    evaluator: "judge",
  });
  expect(countRequestsByModel(server)).toEqual([8, 2]);
});

test("several models get one directory each, and combined tables", async () => {
  using server = await startModelServer(respondToClarification);
  const { run, out } = createClarificationFixture();
  const { stdout } = await run(server, ...JUDGE, "--model", "m,org/n");
  expect(JSON.parse(stdout).runs).toMatchObject(
    ["m", "org/n"].map((name) => ({ paper: { name, ...EXPECTED_METRICS } })),
  );
  const together = readdirSync(out).find((name) => name.startsWith("together_"));
  expect(readFileSync(join(out, together, "communication.svg"), "utf8")).toContain("org/n");
});

test("OPENAI_KEY is a fallback for OPENAI_API_KEY, and is sent to no other server", async () => {
  using openai = await startModelServer(respondToClarification);
  using local = await startModelServer(respondToClarification);
  const judge = [...JUDGE, "--evaluator-base-url", openai.url, "--evaluator-api-key-env", "OPENAI_API_KEY"];
  const flags = ["--model", "m", "--base-url", local.url, ...judge, "--until", "evaluation"];
  const env = { OPENAI_KEY: "sk-test" };
  const { exitCode, stderr } = await createClarificationFixture().command(["run", "humanevalcomm", ...flags], env);
  expect(exitCode, stderr).toBe(0);
  expect(openai.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer sk-test", "Bearer sk-test"]);
  expect(JSON.stringify(local.requests)).not.toContain("sk-test");
});

test("every prompt variant words its request differently", async () => {
  using server = await startModelServer(respondToClarification);
  for (const [index, first] of FIRST_PROMPTS.entries()) {
    const variants = ["--first-prompt", first, "--evaluator-prompt", EVALUATOR_PROMPTS[index]];
    await createClarificationFixture().run(
      server,
      ...JUDGE,
      ...variants,
      "--ids",
      "Small/0:1p",
      "--until",
      "evaluation",
    );
  }
  expect(["m", "judge"].map((model) => new Set(getRequestBodies(server, model).map(getRequestText)).size)).toEqual([
    4, 4,
  ]);
});

test.each([
  [[], "--evaluator"],
  [[...JUDGE, "--until", "second"], "first-reply, evaluation, second-reply"],
  [[...JUDGE, "--range", "2-3"], "problems are 0-1"],
  [[...JUDGE, "--categories", "1x"], "1a, 1c, 1p"],
])("%j is rejected before any request", async (flags, expectedHint) => {
  using server = await startModelServer(respondToClarification);
  const { exitCode, stdout } = await createClarificationFixture().run(server, ...flags);
  expect([exitCode, JSON.parse(stdout).error, server.requests]).toEqual([2, expect.stringContaining(expectedHint), []]);
});

test("the Slurm example runs its four jobs", async () => {
  using server = await startModelServer((body) => (body ? respondToClarification(body) : { body: {} }));
  const { cwd, dataset, out } = createClarificationFixture();
  const programs = {
    proctor: `exec node "${MAIN}" "$@"`,
    vllm: "exec sleep 600 >/dev/null 2>&1",
    sbatch: 'echo "$*" >>jobs.txt; while [[ $1 != *.sh ]]; do shift; done; "$@" >&2 && wc -l <jobs.txt',
  };
  for (const [name, body] of Object.entries(programs))
    writeFileSync(join(cwd, name), `#!/bin/bash\n${body}\n`, { mode: 0o755 });
  const settings = { MODEL: "m", EVALUATOR: "judge", OUT: out, PORT: new URL(server.url).port };
  const env = buildTestEnvironment({ ...settings, PATH: `${cwd}:${process.env.PATH}` });
  await execa(resolvePackagePath("examples/slurm/humanevalcomm.sh"), ["--dataset", dataset], {
    cwd,
    env,
    extendEnv: false,
  });
  expect(readFileSync(join(cwd, "jobs.txt"), "utf8")).toMatch(
    /gpu:1.*\n.*afterok:1.*\n.*gpu:1.*afterok:2.*\n.*afterok:3/,
  );
  expect(JSON.parse(readFileSync(join(out, "tables.json"), "utf8")).runs).toMatchObject([EXPECTED_METRICS]);
  expect(countRequestsByModel(server)).toEqual([8, 2]);
});
