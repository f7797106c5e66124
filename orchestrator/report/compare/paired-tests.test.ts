import { expect, test } from "vitest";
import {
  applyHolmCorrection,
  computeMcNemarPValue,
  computeSignFlipPValue,
  computeTangoInterval,
  createPairedTest,
  runPairedTest,
} from "./paired-tests.ts";

// The expected values come from SciPy 1.17.

test.each([
  [0, 0, 1],
  [7, 7, 1],
  [5, 0, 0.0625],
  [13, 4, 0.049041748046875],
  [2, 12, 0.012939453125],
  [30, 10, 0.0022214337732293643],
  [620, 540, 0.02032731115294521],
])("McNemar's p-value for %i gained and %i lost matches binomtest", (gained, lost, p) => {
  expect(computeMcNemarPValue(gained, lost)).toBeCloseTo(p, 10);
});

// Computed with brentq on the score statistic, with the likelihood maximized by minimize_scalar.
test.each([
  [0, 0, 68, -0.0787097, 0.0787097],
  [5, 0, 68, -0.0092396, 0.1794377],
  [6, 0, 68, 0.004656, 0.1975791],
  [2, 12, 164, -0.1204678, -0.0120588],
  [620, 540, 5000, 0.0024525, 0.0295637],
  [3, 1, 4, -0.5611469, 0.9736177],
])("Tango's interval for %i gained and %i lost of %i matches the reference", (gained, lost, count, low, high) => {
  expect(computeTangoInterval(gained, lost, count)).toEqual([expect.closeTo(low, 6), expect.closeTo(high, 6)]);
});

test("the interval stays within [-1, 1] when every instance changes", () => {
  expect(computeTangoInterval(10, 0, 10)).toEqual([expect.closeTo(0.31, 2), 1]);
  expect(computeTangoInterval(0, 1, 1)[0]).toBe(-1);
});

const GRADED_DIFFERENCES = Array.from({ length: 80 }, (_, index) => (index % 3 ? (((index * 37) % 11) - 4.2) / 5 : 0));

test("the bootstrap interval matches stats.bootstrap and is deterministic", () => {
  expect(runPairedTest(GRADED_DIFFERENCES, false).interval).toEqual([
    expect.closeTo(0.0225, 2),
    expect.closeTo(0.251, 2),
  ]);
  expect(runPairedTest(GRADED_DIFFERENCES, false).interval).toEqual(runPairedTest(GRADED_DIFFERENCES, false).interval);
});

test("the sign-flip p-value matches stats.permutation_test", () => {
  expect(computeSignFlipPValue([0.2, 0.4, -0.2, 0.6, 0, 0.2, 1, -0.4, 0.2, 0.8])).toBe(0.1015625);
  expect(computeSignFlipPValue(GRADED_DIFFERENCES)).toBeCloseTo(0.0241, 2);
  expect(computeSignFlipPValue([0, 0, 0])).toBe(1);
  expect(computeSignFlipPValue(Array(100).fill(0.5))).toBeLessThan(1e-20);
});

test("three equal differences are not significant, and the interval includes 0", () => {
  expect(runPairedTest([0.5, 0.5, 0.5], false)).toEqual({
    test: "bootstrap",
    difference: 0.5,
    interval: [0, 0.5],
    p: 0.25,
  });
});

test("Holm's adjustment keeps the order of the p-values", () => {
  expect(applyHolmCorrection([0.04, 0.01, 0.03, 0.9])).toEqual([0.09, 0.04, 0.09, 0.9]);
});

test("a pair's result does not depend on the other runs of the comparison", () => {
  const before = GRADED_DIFFERENCES.map((_, index) => (index % 4) / 3);
  const after = before.map((score, index) => score + GRADED_DIFFERENCES[index]);
  const testPair = createPairedTest([before.toReversed(), before, after], false);
  testPair(0, 1);
  expect(testPair(1, 2)).toEqual(createPairedTest([before, after], false)(0, 1));
});
