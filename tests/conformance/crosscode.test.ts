import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { readRows } from "../../orchestrator/input/rows.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";

if (!process.env.PROCTOR_REFERENCE_DATA)
  throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");

const data = resolve(process.env.PROCTOR_REFERENCE_DATA, "completion/crosscodeeval");
const scores = JSON.parse(readFileSync(join(data, "../scores.json"), "utf8"));
const indexById = (rows) => Object.fromEntries(rows.map((row) => [row.task_id, row]));

test.each(readdirSync(join(data, "predictions")))("%s matches the official scorer on every row", async (name) => {
  const out = join(createTemporaryDirectory(), "run");
  const dataset = join(data, "rows", `${name.split(".")[0]}.jsonl.gz`);
  const result = await runProctor([
    "score",
    "crosscode",
    join(data, "predictions", name),
    "--dataset",
    dataset,
    "--out",
    out,
  ]);
  expect(result.exitCode, result.stderr).toBe(0);

  const reference = await readRows(join(data, "reference", name), z.looseObject({}));
  const actualRows = readRunRecords(out).map(({ task_id, pred, target, pred_ids, target_ids, metrics }) => {
    const { accumulated_cost, ...scored } = metrics;
    return { task_id, pred, target, pred_ids, target_ids, ...scored };
  });
  expect(indexById(actualRows)).toEqual(indexById(reference.map(({ value: { es_difflib, ...row } }) => row)));

  const { es_difflib, ...totals } = scores[`crosscodeeval/${name.replace(/\.jsonl(\.gz)?$/, "")}`];
  expect(JSON.parse(readFileSync(join(out, "results.json"), "utf8"))).toEqual(totals);
});
