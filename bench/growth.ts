import { join } from "node:path";
import { WORKLOADS } from "../tests/faults/workloads.ts";
import { startModelServer } from "../tests/support/model-server.ts";
import { type BenchContext, createBenchDirectory, type Measurement, PROCTOR, timeProcess } from "./measure.ts";

/** PROCTOR_GROWTH_INSTANCES sets the smaller size. */
const SMALL_INSTANCE_COUNT = Number(process.env.PROCTOR_GROWTH_INSTANCES || 1000);
const GROWTH_FACTOR = 10;

/** These commands run in order on one run directory, each with this fraction of the instances as its --limit. */
const STEPS = { "run the first half": 0.5, "resume to the end": 1, "resume with nothing left": 1 };

async function timeSteps(bench: BenchContext, name: keyof typeof WORKLOADS, count: number) {
  const directory = createBenchDirectory(bench);
  const { writeDataset, respondToRequest } = WORKLOADS[name];
  using server = await startModelServer(respondToRequest);
  const flags = [
    "--base-url",
    server.url,
    "--dataset",
    writeDataset(directory, count),
    "--out",
    join(directory, "out"),
    "--json",
  ];
  const command = [process.execPath, PROCTOR, "run", name, "--model", "m", "--sandbox", "bubblewrap", "--workers", "8"];
  // Each size starts with an empty cache.
  const isolatedBench = { ...bench, env: { ...bench.env, PROCTOR_CACHE: join(directory, "cache") } };
  const results = [];
  for (const [step, fraction] of Object.entries(STEPS)) {
    const limit = Math.ceil(count * fraction);
    const result = await timeProcess(isolatedBench, [...command, ...flags, "--limit", `${limit}`]);
    const { records } = JSON.parse(result.stdout);
    if (records !== limit) throw new Error(`${name} has ${records} records of ${limit}.`);
    results.push({ step, ...result });
  }
  return results;
}

async function measureGrowth(bench: BenchContext): Promise<Measurement[]> {
  const rows: Measurement[] = [];
  for (const name of ["ml-bench", "humaneval"] as const) {
    const small = await timeSteps(bench, name, SMALL_INSTANCE_COUNT);
    const large = await timeSteps(bench, name, SMALL_INSTANCE_COUNT * GROWTH_FACTOR);
    for (const [index, before] of small.entries()) {
      const after = large[index] ?? before;
      const formatRatio = (key: "seconds" | "megabytes"): string => `${(after[key] / before[key]).toFixed(1)}x`;
      const createMeasurement = (size: string, { step, seconds, megabytes }: typeof before): Measurement => ({
        label: `Growth, ${name}: ${step}, ${size}`,
        unit: "s",
        ours: seconds,
        peers: {},
        megabytes,
      });
      const growthDescription = `${formatRatio("seconds")} the time, ${formatRatio("megabytes")} the memory`;
      rows.push(
        createMeasurement(`${SMALL_INSTANCE_COUNT} instances`, before),
        createMeasurement(`${SMALL_INSTANCE_COUNT * GROWTH_FACTOR} instances (${growthDescription})`, after),
      );
    }
  }
  return rows;
}

export const growthSuites = { growth: measureGrowth };
