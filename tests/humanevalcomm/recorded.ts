import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { z } from "zod";
import { readRows } from "../../orchestrator/input/rows.ts";
import { readRunRecords } from "../support/proctor.ts";
import { resolveReferencePath } from "../support/reference-data.ts";
import { createClarificationFixture } from "./fixture.ts";

export const resolveDataPath = (name) => resolveReferencePath(`conversation/clarification/${name}`);
export const getItemKey = ({ task_id, category }) => `${task_id}:${category}`;

export async function readRecordedRows(name) {
  return (await readRows(resolveDataPath(`${name}.jsonl.gz`), z.looseObject({}))).map(({ value }) => value);
}

/**
 * Scores `rows` against the published problems, each modified by `transformProblem`, and returns the records by key.
 */
export async function scoreRows(rows, transformProblem = (problem) => problem) {
  const { score, out } = createClarificationFixture((await readRecordedRows("problems-v1")).map(transformProblem));
  const { exitCode, stderr } = await score(rows, "--checks", resolveDataPath("humaneval.jsonl.gz"));
  expect(exitCode, stderr).toBe(0);
  const records = [out, join(out, "baseline")].filter((directory) => existsSync(directory)).flatMap(readRunRecords);
  return new Map(records.map((record) => [record.key, record]));
}
