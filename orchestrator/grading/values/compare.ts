import { convertToFloat, getPythonType, getSequenceItems, isTaggedValue, type PythonValue } from "./value.ts";

const RELATIVE_TOLERANCE = 1e-7;
const FLOAT_TOLERANCE = 1e-6;

/**
 * Returns the same key for hashable values that are equal in Python, and `undefined` for an unhashable value or NaN.
 */
function getHashKey(value: PythonValue): string | undefined {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "number" && !Number.isInteger(value)) return Number.isNaN(value) ? undefined : String(value);
  if (typeof value !== "object") return BigInt(value).toString(16);
  if (value === null) return "None";
  if (Buffer.isBuffer(value)) return `b${value.toString("hex")}'`;
  if (!isTaggedValue(value)) return undefined;
  if (value.type === "complex")
    return value.imaginary === 0 ? getHashKey(value.real) : `${value.real}+${value.imaginary}j`;
  if (value.type !== "tuple" && value.type !== "set") return undefined;
  const keys = value.items.map(getHashKey);
  if (keys.includes(undefined)) return undefined;
  return value.type === "set" ? `{${keys.sort()}}` : `(${keys})`;
}

/** Python's `set(a) == set(b)`. */
export function isSameSet(a: PythonValue[], b: PythonValue[]): boolean {
  const left = new Set(a.map(getHashKey));
  const right = new Set(b.map(getHashKey));
  return left.size === right.size && [...left].every((key) => key !== undefined && right.has(key));
}

/** Python's `==`. */
export function isPythonEqual(a: PythonValue, b: PythonValue): boolean {
  if (a === b) return typeof a !== "object" || a === null || isEqualObject(a, b);
  if (typeof a === "object" || typeof b === "object") return isEqualObject(a, b);
  // biome-ignore lint/suspicious/noDoubleEquals: It compares a bigint, a number and a boolean exactly, as Python does.
  return typeof a !== "string" && typeof b !== "string" && a == b;
}

function isEqualObject(a: PythonValue, b: PythonValue): boolean {
  const left = getSequenceItems(a);
  const right = getSequenceItems(b);
  if (left && right) {
    const hasSameShape = Array.isArray(a) === Array.isArray(b) && left.length === right.length;
    return hasSameShape && left.every((item, index) => isPythonEqual(item, right[index] as PythonValue));
  }
  if (isTaggedValue(a) && isTaggedValue(b) && a.type === "dict" && b.type === "dict") {
    const others = new Map(b.entries.map(([key, item]) => [getHashKey(key), item]));
    others.delete(undefined);
    const hasMatchingEntry = ([key, item]: [PythonValue, PythonValue]): boolean => {
      const other = others.get(getHashKey(key));
      return others.delete(getHashKey(key)) && isPythonEqual(item, other as PythonValue);
    };
    return a.entries.length === b.entries.length && a.entries.every(hasMatchingEntry);
  }
  return getHashKey(a) !== undefined && getHashKey(a) === getHashKey(b);
}

function getComplexParts(value: PythonValue): [number, number] {
  if (isTaggedValue(value) && value.type === "complex") return [value.real, value.imaginary];
  return [convertToFloat(value) ?? Number.NaN, 0];
}

function isAllClose(actual: PythonValue, expected: PythonValue, absoluteTolerance: number): boolean {
  const left = getSequenceItems(actual);
  const right = getSequenceItems(expected);
  if (left && right)
    return (
      left.length === right.length &&
      left.every((item, index) => isAllClose(item, right[index] as PythonValue, absoluteTolerance))
    );
  const [x, y] = getComplexParts(actual);
  const [expectedX, expectedY] = getComplexParts(expected);
  const magnitude = Math.hypot(expectedX, expectedY);
  if (!Number.isFinite(magnitude)) return isPythonEqual(actual, expected);
  return Math.hypot(x - expectedX, y - expectedY) <= absoluteTolerance + RELATIVE_TOLERANCE * magnitude;
}

/**
 * EvalPlus's fallback comparison for unequal values of the same type. A task's `tolerance` applies to any numbers;
 * without one, a float or a sequence of floats uses 1e-6.
 */
export function isWithinTolerance(actual: PythonValue, expected: PythonValue, tolerance: number): boolean {
  const isAllFloats = (getSequenceItems(expected) ?? [expected]).every((item) => typeof item === "number");
  const absoluteTolerance = tolerance || (isAllFloats ? FLOAT_TOLERANCE : 0);
  return (
    absoluteTolerance > 0 &&
    getPythonType(actual) === getPythonType(expected) &&
    isAllClose(actual, expected, absoluteTolerance)
  );
}
