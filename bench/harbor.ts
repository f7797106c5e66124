import assert from "node:assert/strict";
import { globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { type BenchContext, createBenchDirectory, timeProcess } from "./measure.ts";

const HARBOR_BIN = resolvePackagePath(".cache/harbor/bin");

export interface HarborRun {
  dataset: string;
  taskCount: number;
  workers: number;
  agentFlags: string[];
  /** Removes the 10 s that Harbor waits for each container to stop. */
  isTuned: boolean;
  /** Compose settings of the task's container. */
  service?: object;
}

/** Returns the seconds that Harbor takes for a run in which every task must get the reward 1. */
export async function timeHarbor(bench: BenchContext, run: HarborRun): Promise<number> {
  await execa("make", ["--silent", ".cache/harbor/.installed"], { cwd: resolvePackagePath("."), stderr: "inherit" });
  const directory = createBenchDirectory(bench);
  mkdirSync(join(directory, "cli-plugins"));
  symlinkSync(join(HARBOR_BIN, "docker-compose"), join(directory, "cli-plugins/docker-compose"));
  // The private engine has no bridge network.
  const main = { network_mode: "none", ...(run.isTuned && { stop_grace_period: "0s" }), ...run.service };
  const composeFile = join(directory, "compose.json");
  writeFileSync(composeFile, JSON.stringify({ services: { main } }));
  const env = {
    ...bench.env,
    PATH: `${bench.env.PATH}:${HARBOR_BIN}`,
    DOCKER_CONFIG: directory,
    HARBOR_TELEMETRY: "0",
    OPENAI_API_KEY: "made-up-key",
  };
  const { seconds } = await timeProcess({ ...bench, env }, [
    join(HARBOR_BIN, "harbor"),
    ...["run", "--path", run.dataset, "--n-concurrent", `${run.workers}`, "--yes", "--jobs-dir", directory],
    ...["--job-name", "job", "--extra-docker-compose", composeFile, ...run.agentFlags],
  ]);
  const results = globSync(join(directory, "job/*/result.json")).map((path) => JSON.parse(readFileSync(path, "utf8")));
  assert.deepEqual(
    results.map(({ verifier_result, exception_info }) => verifier_result?.rewards.reward ?? exception_info),
    Array(run.taskCount).fill(1),
  );
  return seconds;
}
