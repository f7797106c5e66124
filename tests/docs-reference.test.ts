import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { manifestSchema } from "../orchestrator/trajectory/manifest.ts";
import { recordSchema } from "../orchestrator/trajectory/record.ts";
import { recordDetailsSchema } from "../orchestrator/trajectory/record-details.ts";
import { FILE_GENERATORS } from "../scripts/docs/generated-files.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "./support/proctor.ts";

test.for(Object.entries(FILE_GENERATORS))(
  "%s is current; `make docs` regenerates it",
  async ([path, generateContent]) => {
    expect(readFileSync(resolvePackagePath(path), "utf8")).toBe(await generateContent());
  },
);

test("a run's manifest and records have the documented keys and types", async () => {
  const outputDirectory = join(createTemporaryDirectory(), "run");
  const flags = ["--split", "demo", "--model", "demo", "--sandbox", "bubblewrap", "--out", outputDirectory];
  const { exitCode, stderr } = await runProctor(["run", "ml-bench", ...flags]);
  expect(exitCode, stderr).toBe(0);
  const manifest = JSON.parse(readFileSync(join(outputDirectory, "manifest.json"), "utf8"));
  expect(manifestSchema.strict().parse(manifest)).toEqual(manifest);
  const records = readRunRecords(outputDirectory);
  expect(records).toHaveLength(5);
  // Parsing drops a nested key that the schema lacks. A benchmark adds top-level keys.
  const schema = recordSchema.extend(recordDetailsSchema.shape);
  expect(records.map((record) => schema.parse(record))).toEqual(records);
});
