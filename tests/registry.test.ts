import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BUILTIN_REGISTRY } from "../orchestrator/api/builtin-registry.ts";
import { listNames } from "../orchestrator/api/registry.ts";
import { checkSetup, replayRun, runBenchmark } from "../orchestrator/index.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { registry } from "./plugin/index.ts";
import { createTemporaryDirectory, createTestHost, readRunRecords } from "./support/proctor.ts";

test("a benchmark, an agent and a backend from one directory run and replay by name", async () => {
  const host = createTestHost();
  const out = join(createTemporaryDirectory(), "run");
  const options = { agent: "writer", sandbox: "logging", own: { word: "hello" }, out, host, registry };
  const { summary } = await runBenchmark("word", options);
  expect(summary).toMatchObject({ benchmark: "word", agent: "writer", metrics: { success: { passed: 1 } } });
  expect(host.notices).toContain("logging: start");

  const replayHost = createTestHost();
  const replay = await replayRun(out, { out: join(createTemporaryDirectory(), "replay"), host: replayHost, registry });
  expect(replay.summary.replay).toMatchObject({ compared: 1, diverged: 0 });
  expect(readRunRecords(replay.summary.path)).toMatchObject([{ instruction: "hello", metrics: { success: 1 } }]);
  expect(replayHost.notices).toContain("logging: start");
});

test("doctor checks a registered backend", async () => {
  const { checks } = await checkSetup({ sandbox: "logging", gpus: "none", host: createTestHost(), registry });
  expect(checks).toContainEqual(expect.objectContaining({ name: "logging", status: "ok" }));
});

test.for([
  ["benchmark", "word", {}],
  ["agent", "ml-bench", { agent: "writer" }],
  ["backend", "ml-bench", { sandbox: "logging" }],
])("a registered %s is unknown without its registry", async ([kind, benchmark, options]) => {
  await expect(runBenchmark(benchmark, { ...options, host: createTestHost() })).rejects.toThrow(`Unknown ${kind}`);
});

test.for(BUILTIN_REGISTRY.benchmarks)("$name is registered with the options that it declares", async (registration) => {
  expect((await registration.loadBenchmark()).options).toBe(registration.options);
});

test("no core module compares a value with the name of a benchmark, an agent or a backend", () => {
  const names = listNames(Object.values(BUILTIN_REGISTRY).flat()).map(RegExp.escape).join("|");
  const literal = `"(${names})"`;
  const comparison = new RegExp(`(==|!=|case) ${literal}|${literal} [=!]=|${literal}\\]\\.includes`);
  const exclude = ["**/*.test.ts", "orchestrator/benchmarks/*/**"];
  const matches = globSync("orchestrator/**/*.{ts,tsx}", { cwd: resolvePackagePath("."), exclude }).flatMap((file) =>
    readFileSync(resolvePackagePath(file), "utf8")
      .split("\n")
      .filter((line) => comparison.test(line))
      .map((line) => `${file}: ${line.trim()}`),
  );
  expect(matches).toEqual([]);
});
