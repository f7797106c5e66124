import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createTemporaryDirectory } from "./proctor.ts";
import { createEpisodeRecord, createShellStep } from "./records.ts";
import { writeJsonl } from "./repository.ts";

export function createSavedRecord(key, metrics, overrides = {}) {
  const base = { format_version: 1, sample: 0, status: "scored", stop_reason: "finished", attempts: 1, error: null };
  return { ...base, key, steps: 1, seconds: 1, usage: {}, metrics, ...overrides };
}

/** Writes a run directory with `records` and a manifest that includes `manifestOverrides`. */
export function writeSavedRun(records, manifestOverrides = {}) {
  const directory = createTemporaryDirectory();
  const manifest = {
    ...{ format_version: 1, proctor: { version: "0", commit: null }, created: "", benchmark: "b", split: "s" },
    ...{ agent: "a", model: "m", settings: {}, effective_model: null, repositories: {}, parent: null },
    ...{
      dataset_size: 0,
      planned: 0,
      metrics: [{ name: "success", description: "" }],
      groupings: [],
      ...manifestOverrides,
    },
  };
  writeFileSync(join(directory, "manifest.json"), JSON.stringify(manifest));
  writeJsonl(join(directory, "output.jsonl"), records);
  return directory;
}

export function createAtifTrajectory(steps, overrides = {}) {
  const numbered = steps.map((step, index) => ({ step_id: index + 1, source: "agent", message: "", ...step }));
  return { schema_version: "ATIF-v1.7", agent: { name: "bot", version: "1" }, steps: numbered, ...overrides };
}

/** Writes runs of two models on two benchmarks into one directory. The cost of "small" on "beta" is unknown. */
export function writeSavedMatrix() {
  const directory = createTemporaryDirectory();
  const runs = [
    ["large", "alpha", 3, 0.5],
    ["small", "alpha", 1, 0.1],
    ["large", "beta", 2, 0.25],
    ["small", "beta", 4, null],
  ];
  for (const [model, benchmark, passCount, cost] of runs) {
    const usage = {
      agent: { calls: 1, reused_calls: 0, prompt_tokens: 9, completion_tokens: 1, cost, abandoned_cost: 0 },
    };
    const records = [0, 1, 2, 3].map((index) => {
      const metrics = { success: Number(index < passCount), accumulated_cost: cost };
      return createEpisodeRecord({ key: `t${index}`, metrics, usage }, [
        createShellStep("ls", `${model} saw t${index}`),
      ]);
    });
    renameSync(writeSavedRun(records, { model, benchmark }), join(directory, `${model}-${benchmark}`));
  }
  return directory;
}
