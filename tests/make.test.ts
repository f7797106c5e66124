import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { startModelServer } from "./support/model-server.ts";
import {
  buildTestEnvironment,
  createTemporaryDirectory,
  ENGINE,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createMlBenchFixture, respondWithSolution, SOLUTION } from "./support/tasks.ts";

/** `-o build` prevents make from rebuilding the code that other tests are running. */
function runMake(args, env) {
  return execa("make", ["-s", "-o", "build", ...args], {
    cwd: resolvePackagePath("."),
    env: buildTestEnvironment(env),
    extendEnv: false,
  });
}

const engines = [["bubblewrap", { DOCKER_HOST: "unix:///nowhere/docker.sock" }], ...(ENGINE ? [["Docker", {}]] : [])];

test.each(engines)("make demo runs the real pipeline on %s", async (name, env) => {
  const out = join(createTemporaryDirectory(), "demo");
  const { stdout, stderr } = await runMake(["demo", `ARGS=--out ${out}`], env);
  expect(stderr).toMatch(new RegExp(`Sandbox: (${name}|Podman)`));
  expect(stdout).toMatch(/success +80\.0% +4\/5[\s\S]*verified +60\.0% +3\/5/);
  expect(stderr).toMatch(/is a script[\s\S]*make infer MODEL=/);
  expect(readRunRecords(out)[0].eval_output).toMatch(/^test accuracy 0\.\d+ after 30 epochs/);
  expect((await runMake(["summarize", `RUN=${out}`])).stdout).toBe(stdout.trimStart());
});

test.for([
  ["test", "a new checkout", []],
  ...["test", "test-package", "demo", "docs"].map((target) => [
    target,
    "a built checkout",
    ["node_modules/.installed", "dist/.built"],
  ]),
])("make %s in %s stops on an older Node.js, and names the required version", async ([target, , stampFiles]) => {
  const cwd = createTemporaryDirectory();
  for (const name of ["bin", "orchestrator", "agents", "scripts", "node_modules", "dist"]) mkdirSync(join(cwd, name));
  const sourceFiles = [
    "package.json",
    "package-lock.json",
    "tsconfig.json",
    "scripts/bundle.js",
    "scripts/bundle-page.js",
  ];
  for (const path of [...sourceFiles, ...stampFiles]) writeFileSync(join(cwd, path), "");
  writeFileSync(join(cwd, "bin/node"), "#!/bin/sh\necho v24.1.0\n", { mode: 0o755 });
  const env = buildTestEnvironment({ PATH: `${cwd}/bin:${process.env.PATH}` });
  const { stderr } = await execa("make", ["-f", resolvePackagePath("Makefile"), target], {
    cwd,
    env,
    extendEnv: false,
    reject: false,
  });
  expect(stderr).toMatch(/^Proctor needs Node\.js 26 or newer \(found v24\.1\.0\).*\n.*check-node\] Error 1$/);
});

test("the command stops on an older Node.js, and names the required version", async () => {
  const preloadPath = join(createTemporaryDirectory(), "old-node.cjs");
  writeFileSync(preloadPath, 'Object.defineProperty(process.versions, "node", { value: "24.1.0" });');
  const { exitCode, stdout, stderr } = await runProctor(["--help"], {
    env: { NODE_OPTIONS: `--require "${preloadPath}"` },
  });
  expect(exitCode).toBe(1);
  expect(stdout).toBe("");
  expect(stderr).toContain("Proctor needs Node.js 26 or newer");
});

test("the oracle solves every demo task", async () => {
  const { stdout } = await runMake([
    "infer",
    "AGENT=oracle",
    "SPLIT=demo",
    `ARGS=--json --out ${createTemporaryDirectory()}`,
  ]);
  expect(JSON.parse(stdout).metrics).toMatchObject({ success: { passed: 5 }, verified: { passed: 5, total: 5 } });
});

test("make infer passes its variables through unmodified", async () => {
  const { cwd, dataset, out } = createMlBenchFixture(3);
  using server = await startModelServer(respondWithSolution);
  const model = "a b'; `false` \"c";
  const sampling = ["TEMPERATURE=0.3", "TOP_P=0.9", "MAX_TOKENS=77", "NUM_SAMPLES=2"];
  const shared = [`DATASET=${dataset}`, "LIMIT=1", "WORKERS=1", "GPUS=none", "NETWORK=none"];
  await runMake([
    "infer",
    `MODEL=${model}`,
    `BASE_URL=${server.url}`,
    ...sampling,
    ...shared,
    `ARGS=--sandbox bubblewrap --out ${out}`,
  ]);
  expect(server.requests[0].body).toMatchObject({ model, temperature: 0.3, top_p: 0.9, max_tokens: 77 });
  expect(readRunRecords(out).map(({ key, sample }) => [key, sample])).toEqual([
    ["100-1", 0],
    ["100-1", 1],
  ]);

  const answers = writeJsonl(join(cwd, "my answers.jsonl"), [{ id: 2, github_id: 100, output: SOLUTION }]);
  const { stdout } = await runMake([
    "infer",
    `EVAL_ONLY=${answers}`,
    ...shared,
    `ARGS=--json --sandbox bubblewrap --out ${createTemporaryDirectory()}`,
  ]);
  expect(JSON.parse(stdout).metrics.ml_bench_pass).toMatchObject({ passed: 1, total: 1 });
});

test("make infer takes MAX_COST and DRY_RUN", async () => {
  const { stdout } = await runMake([
    "infer",
    "MODEL=gpt-6-luna",
    "SPLIT=demo",
    "MAX_COST=2.5",
    "DRY_RUN=1",
    "ARGS=--json",
  ]);
  expect(JSON.parse(stdout)).toMatchObject({ dry_run: true, instances: 5, budget: { max_cost: 2.5 } });
});
