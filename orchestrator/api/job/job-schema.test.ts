import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { BUILTIN_REGISTRY } from "../builtin-registry.ts";
import { expandJob } from "./job-file.ts";

function expandText(text, overrides = {}) {
  const file = join(createTemporaryDirectory(), "study.yaml");
  writeFileSync(file, text);
  return expandJob(file, overrides, BUILTIN_REGISTRY);
}

test("a matrix value is an option's value or a map that overrides the top level", async () => {
  const { combinations, outputDirectory } = await expandText(
    "max_cost: 5\ntop_p: 1\nmatrix:\n  price: [{input: 1, output: 2}]\n  benchmark: [mbpp, {benchmark: tasks, top_p: 0.5}]",
    { maxCost: 9 },
  );
  expect(outputDirectory).toBe("outputs/study");
  expect(combinations.map(({ options }) => options)).toMatchObject([
    { benchmark: "mbpp", topP: 1, maxCost: 9, price: { input: 1, output: 2 } },
    { benchmark: "tasks", topP: 0.5, maxCost: 9, price: { input: 1, output: 2 } },
  ]);
});

test("a path that starts with ~/ is in the home directory", async () => {
  const { combinations, outputDirectory } = await expandText(
    "out: ~/runs\nmatrix:\n  benchmark: [{benchmark: mbpp, dataset: ~/rows.jsonl}]",
  );
  expect(outputDirectory).toBe(join(homedir(), "runs"));
  expect(combinations[0].options.dataset).toBe(join(homedir(), "rows.jsonl"));
});

test.each([
  ["benchmark: mbpp\n---\nmodel: a", /several YAML documents/],
  ["benchmark: mbpp\nmax_cots: 1", /line 2: unknown key "max_cots" \(did you mean "max_cost"\?\)/],
  ["benchmark: mbpp\nmatrix:\n  samples:\n  - 1\n  - none", /line 5: .*"samples": expected a whole number/],
  ["matrix:\n  benchmark: [{benchmark: mbpp, limt: 1}]", /line 2: .*did you mean "limit"/],
  ["matrix:\n  benchmark: mbpp", /expected a list/],
  ["matrix:\n  benchmark: []", /at least one value/],
  ["benchmark: mbpp\nmatrix:\n  max_cost: [1, 2]", /applies to the whole job/],
  ["matrix:\n  model: [a]\n  benchmark: [{benchmark: mbpp, model: b}]", /"model" is also set by "matrix.model"/],
  ["matrix:\n  model: [a]", /"benchmark" is missing/],
])("%j is refused", async (text, message) => {
  await expect(expandText(text)).rejects.toThrow(message);
});
