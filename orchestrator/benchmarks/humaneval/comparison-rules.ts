import type { ResultComparator } from "../../grading/cases.ts";
import { isPythonEqual, isSameSet, isWithinTolerance } from "../../grading/values/compare.ts";
import { decodeValue } from "../../grading/values/marshal.ts";
import { convertToFloat, getIterableItems, type PythonValue } from "../../grading/values/value.ts";
import type { HumanEvalProblem } from "./dataset.ts";
import type { ComparisonRuleName } from "./settings.ts";

type ComparisonRule = (actual: PythonValue, expected: PythonValue, args: PythonValue[], tolerance: number) => boolean;

/**
 * Rounds once, as C's `pow` almost always does. The error of JavaScript's `**` can be large enough to change a verdict.
 */
function computePower(base: number, exponent: number): number {
  if (!Number.isFinite(base) || base === 0) return base ** exponent;
  const scale = Math.floor(Math.log2(Math.abs(base))) - 53;
  if (Math.abs(scale) > 900) return base ** exponent;
  const exact = BigInt(base / 2 ** scale) ** BigInt(exponent);
  const droppedBits = Math.max(0, exact.toString(2).length - 128);
  return Number((exact >> BigInt(droppedBits)) | (droppedBits > 0 ? 1n : 0n)) * 2 ** (scale * exponent + droppedBits);
}

const convertToNumber = (value: PythonValue | undefined): number => convertToFloat(value ?? null) ?? Number.NaN;

function computeDigitDistance(a: string, b: string): number {
  const length = Math.max(a.length, b.length);
  const other = b.padStart(length, "0");
  return [...a.padStart(length, "0")].reduce(
    (sum, digit, index) => sum + Math.abs(Number(digit) - Number(other[index])),
    0,
  );
}

const RULES: Record<ComparisonRuleName, ComparisonRule> = {
  root: (actual, _, [coefficients = []], tolerance) => {
    const terms = getIterableItems(coefficients)?.map(
      (factor, degree) => convertToNumber(factor) * computePower(convertToNumber(actual), degree),
    );
    return Math.abs(terms?.reduce((sum, term) => sum + term, 0) ?? Number.NaN) <= tolerance;
  },
  same_set: (actual, expected) => {
    const left = getIterableItems(actual);
    const right = getIterableItems(expected);
    return left !== undefined && right !== undefined && isSameSet(left, right);
  },
  not_none: (actual, expected) => (typeof actual === "boolean" ? actual : actual !== null) === (expected !== null),
  padded_digits: (actual, expected, [a, b]) =>
    isPythonEqual(actual, expected) || isPythonEqual(actual, computeDigitDistance(String(a), String(b))),
  vertical_height: (actual, expected, args, tolerance) => {
    const edge = convertToNumber(args[0]);
    const height = convertToNumber(args[1]);
    const area = edge ** 2 + 2 * edge * Math.sqrt((edge / 2) ** 2 + height ** 2);
    const rounded = area % 1 === 0.5 ? 2 * Math.round(area / 2) : Math.round(area);
    return isPythonEqual(actual, expected) || Math.abs(convertToNumber(actual) - rounded) <= tolerance;
  },
};

/** Creates the result comparator that implements EvalPlus's rules for a problem. */
export function createComparator({
  prompt,
  solution,
  entryPoint,
  tolerance,
  rule,
}: HumanEvalProblem): ResultComparator {
  const comparesValues = rule !== "root" && rule !== "not_none";
  return {
    reference: prompt + solution,
    entryPoint,
    comparesValues,
    isAcceptable: (actual, expected, { input, converted }) =>
      (rule
        ? RULES[rule](actual, expected, decodeValue(input) as PythonValue[], tolerance)
        : isPythonEqual(actual, expected)) ||
      (comparesValues && !converted && isWithinTolerance(actual, expected, tolerance)),
  };
}
