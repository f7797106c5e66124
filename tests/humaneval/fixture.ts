import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "../support/proctor.ts";
import { writeJsonl } from "../support/repository.ts";

/** Returns one JSONL dataset line. `base` and `plus` are JSON text, so that number literals reach Python unchanged. */
export function createDatasetLine(id, signature, body, base, plus = "[]", extraFields = {}) {
  const fields = {
    task_id: id,
    prompt: `\n\ndef ${signature}:\n    """Do the task."""\n`,
    entry_point: signature.split("(")[0],
    canonical_solution: `    ${body}\n`,
    ...extraFields,
  };
  return `${JSON.stringify(fields).slice(0, -1)}, "base_input": ${base}, "plus_input": ${plus}}`;
}

export const DOUBLE = createDatasetLine("Small/0", "double(x)", "return 2 * x", "[[1], [2]]", "[[0], [-3], [4.5]]");
export const SECRET = createDatasetLine(
  "Small/1",
  "secret(x)",
  "return 'hidden-' + 'answer-' + str(x * 7919)",
  "[[1], [2]]",
  "[[3]]",
);

/**
 * Writes a dataset of `lines` to a temporary directory, and returns functions that run Proctor on it with results in
 * `out`.
 */
export function createFunctionFixture(lines, { backend = "bubblewrap", name = "humaneval" } = {}) {
  const cwd = createTemporaryDirectory();
  const dataset = join(cwd, "tasks.jsonl");
  const out = join(cwd, "out");
  writeFileSync(dataset, `${lines.join("\n")}\n`);
  const flags = ["--dataset", dataset, ...getBackendFlags(backend), "--out", out, "--json"];
  const scoreFile = (path, ...extraFlags) => runProctor(["score", name, path, ...flags, ...extraFlags], { cwd });
  /** Scores `[task_id, completion]` pairs without repair, and returns their records. */
  const gradeSamples = async (samples, ...extraFlags) => {
    const rows = samples.map(([task_id, completion]) => ({ task_id, completion }));
    const result = await scoreFile(writeJsonl(join(cwd, "samples.jsonl"), rows), "--raw", ...extraFlags);
    expect(result.exitCode, result.stderr).toBe(0);
    return readRunRecords(out);
  };
  const runWithServer = (server, ...extraFlags) =>
    runProctor(["run", name, "--model", "scripted", "--base-url", server.url, ...flags, ...extraFlags], { cwd });
  return { cwd, dataset, out, flags, scoreFile, grade: gradeSamples, run: runWithServer };
}

/** Returns the record's failure reason, or `pass`. */
export const getOutcome = (record) => record.failure_reason ?? "pass";
