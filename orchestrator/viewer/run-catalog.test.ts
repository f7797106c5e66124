import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../tests/support/proctor.ts";
import { createCrashFields, createEpisodeRecord } from "../../tests/support/records.ts";
import { createAtifTrajectory, writeSavedRun } from "../../tests/support/saved-runs.ts";
import { summarizeRun } from "../report/summary/summary.ts";
import { computeRunId } from "./catalog-entry.ts";
import { RunCatalog } from "./run-catalog.ts";

function createCatalogFixture(records) {
  const directory = writeSavedRun(records);
  const file = join(directory, "output.jsonl");
  return {
    directory,
    file,
    run: computeRunId({ file }),
    answers: new RunCatalog([directory], createTemporaryDirectory()).answers,
  };
}

test("a run with a superseded record and a truncated line has the same summary as summarizeRun", async () => {
  const replacement = createEpisodeRecord({ key: "a", metrics: { success: 1 } });
  const { directory, file, run, answers } = createCatalogFixture([
    createEpisodeRecord({ key: "a" }),
    createEpisodeRecord({ key: "b" }),
    replacement,
  ]);
  writeFileSync(file, `${readFileSync(file, "utf8").trimEnd()}\n{"key": "c`);
  const { summary, rows } = await answers.run({ run });
  expect(summary).toEqual(await summarizeRun(directory));
  expect(summary.torn_last_line).toBe(true);
  expect(rows.map(({ key, outcome }) => `${key} ${outcome}`)).toEqual(["a passed", "b failed"]);
  expect(await answers.record({ run, key: "a", sample: "0" })).toMatchObject({ metrics: { success: 1 } });
});

test("an analyst's saved verdict is shown only if the failure's evidence is unchanged", async () => {
  const { directory, run, answers } = createCatalogFixture(
    ["a", "b"].map((key) => createEpisodeRecord({ key, ...createCrashFields("KeyError: 'x'") })),
  );
  const { metric, failures } = await answers.analysis({ run });
  const [same, other] = failures.map((failure) => ({ ...failure, category: "E1", reason: "Invented.", step: 1 }));
  const saved = { metric, failures: [same, { ...other, evidence: "an earlier failure" }] };
  writeFileSync(join(directory, "output_analysis.json"), JSON.stringify(saved));
  expect((await answers.analysis({ run })).failures.map(({ category }) => category)).toEqual(["E1", null]);
});

test("a run that cannot be opened gives a notice, and its sibling runs are still listed", async () => {
  const outputs = createTemporaryDirectory();
  for (const name of ["damaged", "whole"])
    renameSync(writeSavedRun([createEpisodeRecord({ key: "a" })]), join(outputs, name));
  writeFileSync(join(outputs, "damaged/manifest.json"), "{");
  expect(await new RunCatalog([outputs], createTemporaryDirectory()).answers.runs({})).toMatchObject({
    runs: [{ path: join(outputs, "whole"), summary: { records: 1 } }],
    notices: [expect.stringContaining("damaged/manifest.json")],
  });
});

test("a reward file written later updates a Harbor job's score", async () => {
  const job = createTemporaryDirectory();
  for (const name of ["agent", "verifier"]) mkdirSync(join(job, "trial", name), { recursive: true });
  writeFileSync(join(job, "trial/agent/trajectory.json"), JSON.stringify(createAtifTrajectory([{}])));
  const { answers } = new RunCatalog([job], createTemporaryDirectory());
  expect((await answers.runs({})).runs).toMatchObject([{ summary: { scored: 0 } }]);
  writeFileSync(join(job, "trial/verifier/reward.txt"), "1");
  expect((await answers.runs({})).runs).toMatchObject([{ summary: { metrics: { reward: { value: 1 } } } }]);
});
