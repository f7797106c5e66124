import { expect, test } from "vitest";
import { classifyScore } from "./failure-classifier.ts";

test("a rejected patch's evidence is the error of the first attempt to apply it", () => {
  const log = "Checking patch a.py...\nerror: cannot apply binary patch\nerror: a.py: patch does not apply\n";
  const { failure } = classifyScore({ status: "patch_rejected", log }, { verified: 0, reason: null });
  expect(failure.evidence).toBe("error: cannot apply binary patch");
});
