import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startEngine } from "../tests/support/engine.ts";
import { biasSuites } from "./bias.ts";
import { commandSuites } from "./commands.ts";
import { compareSuites } from "./compare.ts";
import { crosscodeSuites } from "./crosscode.ts";
import { growthSuites } from "./growth.ts";
import { humanEvalSuites } from "./humaneval.ts";
import { humanEvalCommSuites } from "./humanevalcomm.ts";
import { installedAgentSuites } from "./installed-agents.ts";
import type { BenchContext, Measurement } from "./measure.ts";
import { mlBenchEvaluationSuites } from "./ml-bench-evaluation.ts";
import { mlBenchImageSuites } from "./ml-bench-images.ts";
import { networkSuites } from "./network.ts";
import { promptCacheSuites } from "./prompt-cache.ts";
import { runSuites } from "./runs.ts";
import { sandboxSuites } from "./sandbox.ts";
import { scaleSuites } from "./scale.ts";
import { summarizeSuites } from "./summarize.ts";
import { sweBenchSuites } from "./swe-bench.ts";
import { taskSuites } from "./tasks.ts";
import { viewerSuites } from "./viewer.ts";

const SUITES: Record<string, (bench: BenchContext) => Promise<Measurement[]>> = {
  ...sandboxSuites,
  ...runSuites,
  ...taskSuites,
  ...installedAgentSuites,
  ...scaleSuites,
  ...networkSuites,
  ...promptCacheSuites,
  ...mlBenchImageSuites,
  ...sweBenchSuites,
  ...mlBenchEvaluationSuites,
  ...humanEvalSuites,
  ...crosscodeSuites,
  ...humanEvalCommSuites,
  ...biasSuites,
  ...summarizeSuites,
  ...viewerSuites,
  ...commandSuites,
  ...compareSuites,
  ...growthSuites,
};

function formatRow({ label, unit, ours, peers, floor, megabytes }: Measurement): string {
  const formatValue = (value: number): string => `${Number(value.toPrecision(3))} ${unit}`;
  const peerCells = Object.entries(peers).map(
    ([name, value]) => `${name} ${formatValue(value)} (${(value / ours).toFixed(1)}x)`,
  );
  const memory = megabytes === undefined ? "" : `${Math.round(megabytes)} MB`;
  return `| ${[label, formatValue(ours), peerCells.join(", "), floor === undefined ? "" : formatValue(floor), memory].join(" | ")} |`;
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SUITES);
const unknown = names.find((name) => !SUITES[name]);
if (unknown) throw new Error(`There is no suite "${unknown}". Choose from: ${Object.keys(SUITES).join(", ")}.`);
const engine = await startEngine();
if (!engine) throw new Error("The benchmark starts a private Docker engine, which only root can.");
const temporaryDirectory = mkdtempSync(join(tmpdir(), "proctor-bench-"));
const env = {
  PATH: process.env.PATH ?? "",
  HOME: temporaryDirectory,
  DOCKER_HOST: engine.address,
  // Without these, the peers print a banner and block on downloading a price list.
  MSWEA_SILENT_STARTUP: "1",
  LITELLM_LOCAL_MODEL_COST_MAP: "True",
};
try {
  console.log("| work | Proctor | peers (their figure over ours) | floor | peak memory |\n|---|---|---|---|---|");
  for (const name of names) {
    for (const row of (await SUITES[name]?.({ engine: engine.address, temporaryDirectory, env })) ?? [])
      console.log(formatRow(row));
  }
} finally {
  await engine.stop();
  rmSync(temporaryDirectory, { recursive: true, force: true });
}
