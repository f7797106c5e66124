import { expect, test } from "vitest";
import { IntervalUnion } from "./interval-union.ts";

test("an interval adds only the length that no earlier one covers", () => {
  const union = new IntervalUnion();
  expect(union.addInterval(4, 1)).toBe(1);
  expect(union.addInterval(20, 5)).toBe(5);
  expect(union.addInterval(7, 1)).toBe(1);
  expect(union.addInterval(0, 10)).toBe(8);
  expect(union.addInterval(2, 3)).toBe(0);
  expect(union.addInterval(9, 12)).toBe(10);
});
