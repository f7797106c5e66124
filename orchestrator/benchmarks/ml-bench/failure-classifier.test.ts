import { expect, test } from "vitest";
import { classifyEvaluation } from "./failure-classifier.ts";

test.each([
  ["FileNotFoundError: ./model/base/config.json; No such file or directory", "no_network"],
  ["FileNotFoundError: ./data/train.csv; No such file or directory", "missing_file"],
  ["ModuleNotFoundError: No module named 'nets.absent'", "bad_import"],
  ["ModuleNotFoundError: No module named 'torch._six'", "missing_module"],
  ["ModuleNotFoundError: No module named 'einops'", "missing_module"],
])("classifies %s as %s", (output, kind) => {
  const checkout = { paths: ["nets/attention.py"], missingPaths: ["model/base"] };
  const evaluation = { script: "python train.py", exitCode: 1, output };
  expect(classifyEvaluation(evaluation, { verified: 0, reason: "" }, checkout).failure.kind).toBe(kind);
});
