import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { createSeededRandom } from "../orchestrator/platform/random.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  measureCommand,
  PROCTOR,
  timeProcess,
} from "./measure.ts";
import { createProctorRecordFactory, writeRecords } from "./records.ts";

const ROUNDS = 3;
const RUN_COUNT = 30;
const INSTANCE_COUNT = 500;
const SAMPLE_COUNT = 3;

/** All runs have the same pass rate, so that no pair's test ends early at Hoeffding's bound. */
function writeLeaderboardRuns(directory: string): void {
  const random = createSeededRandom();
  const createRecord = createProctorRecordFactory(1, 200);
  for (let runIndex = 0; runIndex < RUN_COUNT; runIndex++) {
    const runDirectory = join(directory, `run-${runIndex}`);
    const createSample = (index: number): object => ({
      ...createRecord(Math.floor(index / SAMPLE_COUNT)),
      sample: index % SAMPLE_COUNT,
      metrics: { success: Number(random() < 0.5) },
    });
    mkdirSync(runDirectory);
    writeRecords(join(runDirectory, "output.jsonl"), createSample, { count: INSTANCE_COUNT * SAMPLE_COUNT });
  }
}

async function measureLeaderboard(bench: BenchContext): Promise<Measurement[]> {
  const directory = createBenchDirectory(bench);
  writeLeaderboardRuns(directory);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++)
    rounds.push(await timeProcess(bench, ["node", PROCTOR, "compare", directory]));
  for (const { stdout } of rounds) assert.match(stdout, /on 500 paired instances.*all 435 pairs/s);
  const size = `${RUN_COUNT} runs of ${INSTANCE_COUNT} instances and ${SAMPLE_COUNT} samples`;
  const htmlFlags = ["--format", "html", "--out", join(createBenchDirectory(bench), "export.html")];
  return [
    {
      label: `compare ${size}, CPU time`,
      unit: "s",
      ours: computeMedian(rounds.map(({ cpuSeconds }) => cpuSeconds)),
      peers: {},
      megabytes: computeMedian(rounds.map(({ megabytes }) => megabytes)),
    },
    await measureCommand(bench, `compare --matrix, ${size}`, 1, () => ["compare", directory, "--matrix"]),
    await measureCommand(bench, `summarize, ${size}`, 1, () => ["summarize", directory]),
    await measureCommand(bench, `export --format html, ${size}`, 1, () => ["export", directory, ...htmlFlags]),
  ];
}

export const compareSuites = { compare: measureLeaderboard };
