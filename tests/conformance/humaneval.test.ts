import { spawn } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  createTemporaryDirectory,
  getBackendFlags,
  readJsonl,
  readRunRecords,
  runProctor,
} from "../support/proctor.ts";
import { resolveReferencePath } from "../support/reference-data.ts";

const data = resolveReferencePath("completion");
const DATASETS = { humaneval: "HumanEvalPlus-v0.1.10", mbpp: "MbppPlus-v0.2.0" };
const SETS = Object.keys(DATASETS).flatMap((name) => readdirSync(join(data, name)).map((set) => `${name}/${set}`));
const SUITES = ["base", "plus"];

/** Verdicts caused by EvalPlus bugs, as `set task #sample suite`. docs/humaneval.md lists the bugs. */
const UPSTREAM_BUGS = [];

const readVerdicts = (set) => readJsonl(join(data, set, "verdicts.jsonl"));
const scoreCache = new Map();

/** Returns each reference verdict of `set`, paired with Proctor's record for that sample. */
async function scoreSampleSet(set, file, flags, dataset = DATASETS[set.split("/")[0]]) {
  const key = JSON.stringify([set, file, flags, dataset]);
  if (scoreCache.has(key)) return scoreCache.get(key);
  const out = createTemporaryDirectory();
  const samples = join(
    data,
    set,
    readdirSync(join(data, set)).find((name) => name.startsWith(`${file}.`)),
  );
  const inputFlags = [
    "--dataset",
    join(data, "datasets", `${dataset}.jsonl.gz`),
    "--out",
    out,
    ...getBackendFlags("docker"),
  ];
  const result = await runProctor(["score", set.split("/")[0], samples, ...inputFlags, ...flags]);
  expect(result.exitCode, result.stderr).toBe(0);
  console.log(key, result.stdout);
  const records = new Map(readRunRecords(out).map((record) => [`${record.key} #${record.sample}`, record]));
  const pairs = readVerdicts(set).map((verdict) => {
    const name = `${verdict.task_id} #${verdict.index}`;
    return { name: `${set} ${name}`, verdict, record: records.get(name) };
  });
  scoreCache.set(key, pairs);
  return pairs;
}

/** Returns the executed suites whose status differs from the reference. */
function findMismatches(pairs, kind) {
  return pairs
    .flatMap(({ name, verdict, record }) =>
      SUITES.filter((suite) => !verdict[kind].clock?.includes(suite) && record.suites[suite])
        .filter((suite) => record.suites[suite].status !== verdict[kind][`${suite}_status`])
        .map((suite) => `${name} ${suite}`),
    )
    .filter((name) => !UPSTREAM_BUGS.includes(name));
}

const countPasses = (pairs) => SUITES.map((suite) => pairs.filter(({ record }) => record.metrics[suite] === 1).length);

describe.each(SETS)("%s", (set) => {
  const [first] = readVerdicts(set);
  const kinds = ["raw", "sanitized"].filter((kind) => first[kind]);

  test.each(kinds)("with --raw, both statuses of every %s sample are EvalPlus's", async (kind) => {
    const pairs = await scoreSampleSet(set, kind === "raw" ? "samples" : kind, ["--raw", "--in-order"]);
    expect(pairs.every(({ record }) => record.suites.plus)).toBe(true);
    expect(findMismatches(pairs, kind)).toEqual([]);
  });

  test("with repair, no sample is lost that passes raw or sanitized", async () => {
    const lost = (await scoreSampleSet(set, "samples", [])).flatMap(({ name, verdict, record }) => {
      const statuses = kinds.map((kind) => verdict[kind]).filter(({ base_status }) => base_status === "pass");
      const expectedPasses = {
        base: statuses.length > 0,
        plus: statuses.some(({ plus_status }) => plus_status === "pass"),
      };
      const timingDependent = record.failure_reason === "slow" && kinds.some((kind) => verdict[kind].clock);
      const missed = SUITES.filter((suite) => expectedPasses[suite] && !record.metrics[suite] && !timingDependent);
      return missed.map((suite) => `${name} ${suite}`);
    });
    expect(lost.filter((name) => !UPSTREAM_BUGS.includes(name))).toEqual([]);
  });

  test.runIf(first.human_eval)("on the original dataset, every verdict is the original harness's", async () => {
    const pairs = await scoreSampleSet(set, "samples", ["--raw"], "HumanEval");
    const differing = pairs.filter(
      ({ verdict, record }) => (verdict.human_eval === "passed") !== (record.metrics.base === 1),
    );
    expect(differing.map(({ name }) => name)).toEqual([]);
  });
});

test("the Qwen-3B sanitized file passes 65 base and 53 plus, also under CPU load", async () => {
  const set = "humaneval/qwen2.5-coder-3b_t20_p95";
  const idleResults = await scoreSampleSet(set, "sanitized", ["--raw"]);
  expect([countPasses(idleResults), findMismatches(idleResults, "sanitized")]).toEqual([[65, 53], []]);
  const loadProcesses = Array.from({ length: 8 }, () => spawn("bash", ["-c", "while ((SECONDS < 1800)); do :; done"]));
  try {
    const busy = await scoreSampleSet(set, "sanitized", ["--raw", "--note", "busy"]);
    expect(busy.map(({ record }) => record.metrics)).toEqual(idleResults.map(({ record }) => record.metrics));
  } finally {
    for (const loadProcess of loadProcesses) loadProcess.kill();
  }
});

test("repair recovers the unindented set", async () => {
  const pairs = await scoreSampleSet("humaneval/qwen2.5-coder-3b_unindented", "samples", []);
  expect(countPasses(pairs)[0]).toBeGreaterThanOrEqual(50);
});
