import { readdirSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { readText } from "../orchestrator/input/text.ts";
import { sumValues } from "../orchestrator/report/statistics.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { resolveReferencePath } from "../tests/support/reference-data.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  PEER_PYTHON,
  PROCTOR,
  shouldSkipWithoutReferenceData,
  timeProcess,
} from "./measure.ts";

const SETS = {
  canonical: "canonical",
  "Qwen-3B": "qwen2.5-coder-3b_t20_p95",
  "GPT-4": "gpt-4",
  "CodeGen n=10": "codegen-16b_n10",
};
const WORKER_COUNT = 2;
const BUBBLEWRAP = ["--sandbox", "bubblewrap", "--raw"];
const DOCKER = ["--sandbox", "docker", "--image", BASE_IMAGE];

const getDatasetPath = (): string => resolveReferencePath("completion/datasets/HumanEvalPlus-v0.1.10.jsonl.gz");

function readSamples(set: string): Promise<string> {
  const directory = resolveReferencePath(`completion/humaneval/${set}`);
  return readText(
    join(directory, readdirSync(directory).find((name) => name.startsWith("samples.")) ?? "samples.jsonl"),
  );
}

/** Writes the file to a new directory, so that neither tool finds an earlier result. */
function writeFreshFile(bench: BenchContext, name: string, text: string): string {
  const path = join(createBenchDirectory(bench), name);
  writeFileSync(path, text);
  return path;
}

function getMachineCpuSeconds(): number {
  return sumValues(cpus().map(({ times }) => times.user + times.sys)) / 1000;
}

interface ScoringTime {
  seconds: number;
  /** The sandboxes' CPU time, divided evenly among the workers. It is valid only on an otherwise idle machine. */
  floor: number;
  megabytes: number;
}

async function timeProctorScoring(bench: BenchContext, samples: string, flags: string[]): Promise<ScoringTime> {
  const file = writeFreshFile(bench, "samples.jsonl", samples);
  const score = ["score", "humaneval", file, "--dataset", getDatasetPath(), "--out", `${file}.run`];
  const command = [process.execPath, PROCTOR, ...score, "--workers", `${WORKER_COUNT}`, ...flags];
  const cpuSecondsBefore = getMachineCpuSeconds();
  const { seconds, cpuSeconds, megabytes } = await timeProcess(bench, command);
  return { seconds, floor: (getMachineCpuSeconds() - cpuSecondsBefore - cpuSeconds) / WORKER_COUNT, megabytes };
}

/**
 * EvalPlus has no sandbox, so it runs under bubblewrap. Its release has a 1 s time limit; its later source uses 4 s, as
 * Proctor does.
 */
async function timeEvalPlus(
  bench: BenchContext,
  samples: string,
  dataset: string,
): Promise<{ secondsToScore: number; secondsToExit: number }> {
  const mountFlags = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--bind",
    bench.temporaryDirectory,
    bench.temporaryDirectory,
  ];
  const flags = [
    "--samples",
    writeFreshFile(bench, "samples.jsonl", samples),
    "--parallel",
    `${WORKER_COUNT}`,
    "--min-time-limit",
    "4",
  ];
  const command = [PEER_PYTHON, "-u", "-m", "evalplus.evaluate", "--dataset", "humaneval", ...flags];
  const env = { ...bench.env, HUMANEVAL_OVERRIDE_PATH: dataset, TMPDIR: bench.temporaryDirectory };
  const started = performance.now();
  const child = execa("bwrap", ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", ...mountFlags, ...command], {
    env,
    extendEnv: false,
  });
  let secondsToScore = Number.NaN;
  for await (const line of child) if (line.includes("pass@")) secondsToScore = (performance.now() - started) / 1000;
  return { secondsToScore, secondsToExit: (performance.now() - started) / 1000 };
}

async function measureSpeed(bench: BenchContext): Promise<Measurement[]> {
  if (shouldSkipWithoutReferenceData("humaneval")) return [];
  const dataset = writeFreshFile(bench, "dataset.jsonl", await readText(getDatasetPath()));
  const createMeasurement = (
    label: string,
    times: ScoringTime[],
    { secondsToScore, secondsToExit }: { secondsToScore: number; secondsToExit: number },
  ): Measurement => ({
    label: `HumanEval+: ${label}`,
    unit: "s",
    ours: sumValues(times.map(({ seconds }) => seconds)),
    floor: sumValues(times.map(({ floor }) => floor)),
    megabytes: Math.max(...times.map(({ megabytes }) => megabytes)),
    peers: { "EvalPlus to its score": secondsToScore, "to its exit": secondsToExit },
  });
  const canonical = await readSamples(SETS.canonical);
  const cold = createMeasurement(
    "canonical, cold cache",
    [await timeProctorScoring(bench, canonical, BUBBLEWRAP)],
    await timeEvalPlus(bench, canonical, dataset),
  );
  await timeProctorScoring(bench, canonical, DOCKER);
  const runs = [];
  for (const [name, set] of Object.entries(SETS)) {
    const samples = await readSamples(set);
    const raw = await timeProctorScoring(bench, samples, BUBBLEWRAP);
    const peer = await timeEvalPlus(bench, samples, dataset);
    runs.push({ name, raw, peer, repaired: await timeProctorScoring(bench, samples, DOCKER) });
  }
  const peer = {
    secondsToScore: sumValues(runs.map((run) => run.peer.secondsToScore)),
    secondsToExit: sumValues(runs.map((run) => run.peer.secondsToExit)),
  };
  return [
    ...runs.map((run) => createMeasurement(run.name, [run.raw], run.peer)),
    createMeasurement(
      "all four",
      runs.map(({ raw }) => raw),
      peer,
    ),
    createMeasurement(
      "all four, with repair, in Docker",
      runs.map(({ repaired }) => repaired),
      peer,
    ),
    cold,
  ];
}

/** Uses CodeGen's samples, each made unique by a comment. */
async function measureMemory(bench: BenchContext): Promise<Measurement[]> {
  if (shouldSkipWithoutReferenceData("humaneval-memory")) return [];
  const samples = (await readSamples(SETS["CodeGen n=10"]))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const copySamples = (number: number): string[] =>
    samples.map(({ task_id, completion }) => JSON.stringify({ task_id, completion: `    # ${number}\n${completion}` }));
  const rows: Measurement[] = [];
  await timeProctorScoring(bench, copySamples(0)[0] ?? "", BUBBLEWRAP);
  const tenth = copySamples(0).filter((_, index) => index % 10 === 0);
  for (const lines of [tenth, copySamples(0), Array.from({ length: 10 }, (_, number) => copySamples(number)).flat()]) {
    const { megabytes } = await timeProctorScoring(bench, lines.join("\n"), ["--sandbox", "bubblewrap"]);
    rows.push({ label: `HumanEval+: peak memory, ${lines.length} samples`, unit: "MB", ours: megabytes, peers: {} });
  }
  return rows;
}

export const humanEvalSuites = { humaneval: measureSpeed, "humaneval-memory": measureMemory };
