import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";

export const PROCTOR = resolvePackagePath("dist/cli/main.js");
export const PEER_PYTHON = resolvePackagePath(".cache/peers/bin/python");

export interface BenchContext {
  /** The private engine's socket. */
  engine: string;
  /** Removed when the benchmark ends. */
  temporaryDirectory: string;
  /** The environment of every timed process. */
  env: Record<string, string>;
}

/** One row of the results table. Lower is better. */
export interface Measurement {
  label: string;
  unit: "ms" | "s" | "MB" | "%";
  ours: number;
  peers: Record<string, number>;
  /** The same workload without Proctor, as a lower bound. */
  floor?: number;
  /** Proctor's peak memory. */
  megabytes?: number;
}

export function computeMedian(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export async function measureMilliseconds(runOperation: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await runOperation();
  return performance.now() - started;
}

/** Runs `command`, which must succeed. `megabytes` is the peak resident memory of its largest process. */
export async function timeProcess(
  bench: BenchContext,
  command: string[],
): Promise<{ seconds: number; cpuSeconds: number; megabytes: number; stdout: string }> {
  const report = join(bench.temporaryDirectory, "time.txt");
  const options = { cwd: bench.temporaryDirectory, env: bench.env, extendEnv: false };
  const { stdout, durationMs } = await execa("/usr/bin/time", ["-f", "%M %U %S", "-o", report, ...command], options);
  const [kibibytes = 0, userSeconds = 0, systemSeconds = 0] = readFileSync(report, "utf8").split(" ").map(Number);
  const megabytes = (kibibytes * 1024) / 1e6;
  return { seconds: durationMs / 1000, cpuSeconds: userSeconds + systemSeconds, megabytes, stdout };
}

export function createBenchDirectory(bench: BenchContext): string {
  return mkdtempSync(join(bench.temporaryDirectory, "folder-"));
}

/** Returns the median time and memory over `rounds` runs, each with an empty cache. */
export async function timeRounds(
  bench: BenchContext,
  rounds: number,
  buildCommand: () => string[],
): Promise<{ seconds: number; megabytes: number }> {
  const results = [];
  for (let round = 0; round < rounds; round++)
    results.push(
      await timeProcess(
        { ...bench, env: { ...bench.env, PROCTOR_CACHE: createBenchDirectory(bench) } },
        buildCommand(),
      ),
    );
  return {
    seconds: computeMedian(results.map(({ seconds }) => seconds)),
    megabytes: computeMedian(results.map(({ megabytes }) => megabytes)),
  };
}

/** Returns Proctor's fields of a `Measurement`, from `rounds` runs of a command. */
export async function timeProctor(
  bench: BenchContext,
  rounds: number,
  buildArguments: () => string[],
): Promise<Pick<Measurement, "unit" | "ours" | "megabytes">> {
  const { seconds, megabytes } = await timeRounds(bench, rounds, () => [
    process.execPath,
    PROCTOR,
    ...buildArguments(),
  ]);
  return { unit: "s", ours: seconds, megabytes };
}

/** Returns the row of a command that has no peer. */
export async function measureCommand(
  bench: BenchContext,
  label: string,
  rounds: number,
  buildArguments: () => string[],
): Promise<Measurement> {
  return { label, ...(await timeProctor(bench, rounds, buildArguments)), peers: {} };
}

/** Returns true, and prints a notice, if `suite` must be skipped because the reference data is missing. */
export function shouldSkipWithoutReferenceData(suite: string): boolean {
  if (process.env.PROCTOR_REFERENCE_DATA) return false;
  console.error(`Skipping ${suite}: set PROCTOR_REFERENCE_DATA to the directory of reference data.`);
  return true;
}
