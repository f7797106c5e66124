import assert from "node:assert/strict";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  PEER_PYTHON,
  PROCTOR,
  timeProcess,
} from "./measure.ts";
import { createOpenHandsRecordFactory, createProctorRecordFactory, writeRecords } from "./records.ts";

const ROUNDS = 3;
const FILES = {
  "our records of 30 steps": () => createProctorRecordFactory(30, 3000),
  "our records of 3 steps": () => createProctorRecordFactory(3, 1000),
  "OpenHands' records of 30 steps": () => createOpenHandsRecordFactory(30, 3000),
  "OpenHands' records of 3 steps": () => createOpenHandsRecordFactory(3, 1000),
};

/** Returns the time in which two processes only parse the events of `file`. */
async function timeHeaderLoops(file: string): Promise<number> {
  const { size } = statSync(file);
  const middle = Math.floor(size / 2);
  const timeRange = async (start: number, end: number): Promise<number> =>
    Number(
      (await execa(process.execPath, [resolvePackagePath("bench/header-loop.ts"), file, `${start}`, `${end}`])).stdout,
    );
  return Math.max(...(await Promise.all([timeRange(0, middle), timeRange(middle, size)])));
}

async function timeFile(bench: BenchContext, file: string, label: string, floor?: number): Promise<Measurement[]> {
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const fresh = { ...bench, env: { ...bench.env, PROCTOR_CACHE: createBenchDirectory(bench) } };
    const peer = await timeProcess(bench, [PEER_PYTHON, resolvePackagePath("bench/peers/json_loop.py"), file]);
    const first = await timeProcess(fresh, ["node", PROCTOR, "summarize", file, "--json"]);
    const second = await timeProcess(fresh, ["node", PROCTOR, "summarize", file, "--json"]);
    const [{ records, metrics }] = JSON.parse(first.stdout).runs;
    assert.deepEqual([records, metrics.success.passed], JSON.parse(peer.stdout));
    assert.equal(second.stdout, first.stdout);
    rounds.push({ peer, first, second });
  }
  const peers = { "json.loads loop": computeMedian(rounds.map(({ peer }) => peer.seconds)) };
  const megabytes = computeMedian(rounds.map(({ first }) => first.megabytes));
  return [
    { label, unit: "s", ours: computeMedian(rounds.map(({ first }) => first.seconds)), peers, floor, megabytes },
    { label: "the same again", unit: "s", ours: computeMedian(rounds.map(({ second }) => second.seconds)), peers },
  ];
}

async function measureSummarize(bench: BenchContext, gigabytes = 2): Promise<Measurement[]> {
  const file = join(bench.temporaryDirectory, "output.jsonl");
  const rows: Measurement[] = [];
  for (const [kind, createRecordFactory] of Object.entries(FILES)) {
    writeRecords(file, createRecordFactory(), { bytes: gigabytes * 1e9 });
    const floor = kind.startsWith("OpenHands") ? await timeHeaderLoops(file) : undefined;
    rows.push(...(await timeFile(bench, file, `summarize ${gigabytes} GB of ${kind}`, floor)));
    rmSync(file);
  }
  return rows;
}

export const summarizeSuites = { summarize: measureSummarize };
