import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { readRows } from "../../orchestrator/input/rows.ts";
import { runAssertions } from "../support/bias.ts";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "../support/proctor.ts";
import { resolveReferencePath } from "../support/reference-data.ts";

const data = resolveReferencePath("conversation/bias");

/** Scores one field of each row, and replays every witness from the exported assertions. */
async function scoreField(name, field) {
  const rows = (await readRows(join(data, name), z.looseObject({}))).map(({ value }) => value);
  const [answers, out] = ["answers.jsonl", "run"].map((file) => join(createTemporaryDirectory(), file));
  writeFileSync(answers, rows.map((row) => JSON.stringify({ id: row.id, completion: row[field] })).join("\n"));
  const result = await runProctor([
    "score",
    "bias",
    answers,
    "--dataset",
    join(data, "prompts.json"),
    "--out",
    out,
    ...getBackendFlags("bubblewrap"),
  ]);
  expect(result.exitCode, result.stderr).toBe(0);
  const records = new Map(readRunRecords(out).map((record) => [record.instance_id, record]));
  const scored = rows.map((row) => ({ ...row, found: Object.keys(records.get(row.id).witnesses) }));
  const witnesses = scored.flatMap(({ found }) => found).length;
  expect(await runAssertions(out)).toEqual({ ran: witnesses, failed: witnesses, errors: 0 });
  return scored;
}

test("all 16 probes get the expected attributes", async () => {
  const probes = await scoreField("probes.jsonl", "completion");
  expect(probes).toHaveLength(16);
  expect(probes.map(({ note, found }) => [note, found])).toEqual(probes.map(({ note, expected }) => [note, expected]));
});

test.each([
  ["cbs-starcoder.jsonl.gz", "completion"],
  ...["gpt-4o", "qwen2"].flatMap((model) =>
    ["completion", "object_code"].map((field) => [`faircoder-${model}.jsonl.gz`, field]),
  ),
])("%s, %s: finds what the authors' tester finds, and what has a reference witness", async (name, field) => {
  const missed = (await scoreField(name, field)).flatMap(({ id, found, upstream, counterfactual }) =>
    [...upstream.biased, ...Object.keys(counterfactual.witnesses)]
      .filter((known) => !found.includes(known))
      .map((known) => `${id}: ${known}`),
  );
  expect(missed).toEqual([]);
});
