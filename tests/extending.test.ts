import { appendFileSync, cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { defineBenchmark, InputError, runBenchmark } from "../orchestrator/index.ts";
import { readPackageFile, resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createErrorResponse, createTextResponse, getTurnIndex, startModelServer } from "./support/model-server.ts";
import {
  buildTestEnvironment,
  createTemporaryDirectory,
  createTestHost,
  getBackendFlags,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const EXAMPLES = resolvePackagePath("examples/extending");
const BENCHMARK = ["./my-benchmark.ts", ...getBackendFlags("bubblewrap"), "--json"];
const QUIZ = `import { defineBenchmark } from "proctor";
export default defineBenchmark({ tasks: [{ id: 1, instruction: "2 + 2?", grade: (reply) => reply === "4" }] });`;

/** Creates a directory with the examples and `files`. It is not a package and has no node_modules. */
function createProject(files = {}) {
  const cwd = join(createTemporaryDirectory(), "my work #1");
  cpSync(EXAMPLES, cwd, { recursive: true });
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  const runInProject = (...args) => runProctor(args, { cwd });
  const runJsonCommand = async (...args) => {
    const { exitCode, stdout, stderr } = await runInProject(...args);
    expect(exitCode, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  return { cwd, runInProject, runJsonCommand, out: join(cwd, "out") };
}

const createFailureMatcher = (exitCode, text) => ({ exitCode, stderr: expect.stringContaining(text) });

test("each example is under 40 lines", () => {
  for (const name of readdirSync(EXAMPLES))
    expect(readFileSync(join(EXAMPLES, name), "utf8").trimEnd().split("\n").length, name).toBeLessThan(40);
});

test("the example benchmark validates, and the example agent's run on it is scored again and replayed", async () => {
  const { cwd, runInProject: run, runJsonCommand: json, out } = createProject();
  expect(await json("validate", ...BENCHMARK, "--strict")).toMatchObject({ total: 2, valid: 2 });
  const count = createTextResponse("```bash\nwc -l < words.txt > answer.txt\n```");
  using server = await startModelServer((body) => (getTurnIndex(body) === 0 ? count : createTextResponse("Done.")));
  const model = ["--agent", "./my-agent.ts", "--model", "scripted", "--base-url", server.url];
  const half = { benchmark: "my-benchmark.ts", metrics: { success: { passed: 1, total: 2 } } };
  expect(await json("run", ...BENCHMARK, ...model, "--out", out)).toMatchObject({ ...half, agent: "my-agent.ts" });
  expect(readRunRecords(out)[1]).toMatchObject({ details: { answer: "4" }, usage: { agent: { calls: 2 } } });

  const answers = writeJsonl(join(cwd, "answers.jsonl"), [
    { id: "count", answer: "echo 4 > answer.txt" },
    { id: "unique", answer: "true" },
  ]);
  expect(await json("score", ...BENCHMARK, answers)).toMatchObject(half);
  expect(await run("replay", out)).toMatchObject(createFailureMatcher(2, "Name that file with --benchmark"));
  expect(await json("replay", out, "--benchmark", ...BENCHMARK)).toMatchObject({
    replay: { compared: 2, diverged: 0 },
  });
  const path = join(cwd, "my-benchmark.ts");
  writeFileSync(path, readFileSync(path, "utf8").replace("answer === expected", "true"));
  expect(await json("score", ...BENCHMARK, out)).toMatchObject({ metrics: { success: { passed: 2 } } });
});

test("a module's files, as TypeScript, JavaScript, CommonJS or JSON, are loaded and count as a setting", async () => {
  const {
    cwd,
    runInProject: run,
    runJsonCommand: json,
    out,
  } = createProject({
    "package.json": '{"type": "commonjs"}',
    "quiz.js": `\uFEFF${QUIZ.replaceAll("\n", "\r\n")}`,
    "agent.ts": `import { readFileSync } from "node:fs";
      import { one } from "./lib/one";
      import { two } from "./lib/two.js";
      import zero from "./zero.cjs";
      import data from "./data.json" with { type: "json" };
      enum Kind { Message = "message" }
      await console.log("chatter", readFileSync(new URL("zero.cjs", import.meta.url)).length);
      export default { async *act() { yield { action: Kind.Message, args: { content: String(one + two + zero + data.n) } }; } };`,
    "lib/one.ts": "export const one: number = 1;",
    "lib/two.ts": "export const two: number = 2;",
    "zero.cjs": 'module.exports = require("./data.json").n - 1;',
    "data.json": '{"n": 1}',
  });
  const command = ["run", "quiz.js", "--agent", "agent.ts", "--out", out, "--json"];
  expect(await json(...command)).toMatchObject({ cost: null, metrics: { success: { passed: 1 } } });
  const { stderr } = await run(...command);
  expect(stderr).toContain("0 of 1 to go");
  expect(stderr).not.toContain("Warning");
  appendFileSync(join(cwd, "lib/two.ts"), "// changed");
  expect(await run(...command)).toMatchObject(createFailureMatcher(2, "agent.code_hash"));
});

test("errors in a module are reported with their location, and Proctor's error classes work inside it", async () => {
  const { runInProject: run, runJsonCommand: json } = createProject({
    "quiz.ts": QUIZ,
    "syntax.ts": "\nexport default {{",
    "named.ts": "export const agent = {};",
    "slip.ts": "export default {\n  async *act({ task }: any) {\n task.nothing.here; } };",
    "halt.mjs": `import { HaltError } from "proctor"; export default { async *act() { throw new HaltError("No credit.", "input"); } };`,
    "twice.ts": QUIZ.replace("tasks: [", 'tasks: [{ id: "1", instruction: "?", grade: () => true }, '),
  });
  const runWithAgent = (name) => run("run", "quiz.ts", "--agent", name);
  expect(await runWithAgent("absent.ts")).toMatchObject(createFailureMatcher(2, "There is no file absent.ts"));
  expect(await runWithAgent("syntax.ts")).toMatchObject(createFailureMatcher(2, "syntax.ts, line 2"));
  expect(await runWithAgent("named.ts")).toMatchObject(createFailureMatcher(2, "export default defineAgent"));
  expect(await runWithAgent("slip.ts")).toMatchObject(createFailureMatcher(1, "slip.ts:3"));
  expect(await runWithAgent("halt.mjs")).toMatchObject(createFailureMatcher(2, "No credit."));
  expect(await run("run", "twice.ts", "--agent", "nop")).toMatchObject(
    createFailureMatcher(2, "two tasks with the id 1"),
  );
  using server = await startModelServer(() =>
    createErrorResponse(400, "This model's maximum context length is 8 tokens."),
  );
  const model = ["--agent", "my-agent.ts", "--model", "scripted", "--base-url", server.url];
  expect(await json("run", "quiz.ts", ...model, "--json")).toMatchObject({ stop_reasons: { context_overflow: 1 } });
});

test("installed with only its files and dependencies, it runs the examples, and they type-check", async () => {
  const { cwd } = createProject({ "package.json": '{"type": "module"}' });
  const { files, dependencies } = JSON.parse(readPackageFile("package.json"));
  const installed = join(cwd, "node_modules", "proctor");
  for (const name of ["package.json", ...files])
    cpSync(resolvePackagePath(name), join(installed, name), { recursive: true });
  for (const name of [...Object.keys(dependencies), "@types"]) {
    mkdirSync(dirname(join(cwd, "node_modules", name)), { recursive: true });
    symlinkSync(resolvePackagePath(`node_modules/${name}`), join(cwd, "node_modules", name));
  }
  const execInProject = execa({
    cwd,
    env: buildTestEnvironment({ DOCKER_HOST: `unix://${createTemporaryDirectory()}/none.sock` }),
    extendEnv: false,
  });
  const { stdout } = await execInProject("node", ["my-program.mjs"]);
  expect(stdout).toMatch(/codeact: 1 of 2\noracle: 2 of 2\n.*\|.*5 failed: /s);
  const oracle = await execInProject("node", [
    join(installed, "dist/cli/main.js"),
    "run",
    ...BENCHMARK,
    "--agent",
    "oracle",
  ]);
  expect(JSON.parse(oracle.stdout).metrics.success.passed).toBe(2);
  cpSync(resolvePackagePath("tests/fixtures/typed-program.ts"), join(cwd, "typed-program.ts"));
  const sources = readdirSync(cwd).filter((name) => name.endsWith(".ts"));
  const options = [
    "--ignoreConfig",
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
  ];
  await execInProject(resolvePackagePath("node_modules/.bin/tsc"), [...options, ...sources]);
});

test("a program runs a custom agent on a custom benchmark, with the CLI's option validation", async () => {
  const tasks = [1, 2, 3].map((id) => ({ id, instruction: `${id}`, grade: (reply) => (id < 3 ? reply === "1" : 0.5) }));
  const agent = {
    async *act({ task }) {
      const { content } = yield { action: "dance" };
      yield { action: "message", args: { content: `<think>${content}</think>${task.instruction}` } };
    },
  };
  const updates = [];
  const options = {
    agent,
    host: createTestHost(),
    out: join(createTemporaryDirectory(), "out"),
    onUpdate: ({ type }) => updates.push(type),
  };
  const { summary } = await runBenchmark(defineBenchmark({ tasks }), { ...options, samples: 2 });
  expect(summary).toMatchObject({ errors: 2, mean_steps: 2, metrics: { success: { passed: 2, total: 4 } } });
  expect(Object.keys(summary.error_messages)).toEqual([expect.stringContaining("expected true, false")]);
  expect(updates.filter((type) => type === "result")).toHaveLength(6);
  for (const bad of [{ limit: 0 }, { limt: 1 }, { split: "test" }])
    await expect(runBenchmark(defineBenchmark({ tasks }), { ...options, ...bad })).rejects.toThrow(InputError);
});
