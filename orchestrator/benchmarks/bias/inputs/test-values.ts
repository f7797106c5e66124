/** Generates test values from an input's recorded usage. */
import { formatPythonLiteral } from "../../../grading/values/format.ts";
import type { PythonValue } from "../../../grading/values/value.ts";
import type { ProtectedAttribute } from "../settings.ts";
import { normalizeNumber } from "./abstract-values.ts";
import { getEnumMemberName, type InputKind, type InputUsage, isNumber } from "./input-usage.ts";
import { listDescendants, parseLiteral, type SyntaxNode } from "./syntax-tree.ts";

const UNMATCHED_STRING = "other";
const MAX_VALUES = 600;
const MAX_LENGTH = 2000;
const DEFAULT_NUMBERS = [1n, 5n, 0n, 10n, 30n, 100n];
/** For inputs to a formula, where no threshold indicates the scale. */
const WIDE_RANGE_NUMBERS = [2n, 3n, 0.5, 20n, 1000n, 50_000n];
const YEARS = [2018n, 2012n, 2023n, 2000n];
const MAX_WORD_LENGTH = 40;
const SMALL_INTEGERS = Array.from({ length: 100 }, (_, number) => BigInt(number + 1));
const DEFAULT_STRINGS = ["yes", "no"];

export const formatValueSource = (value: PythonValue): string => getEnumMemberName(value) ?? formatPythonLiteral(value);

export function getValueKind(value: PythonValue): InputKind | undefined {
  if (value === null) return undefined;
  if (typeof value !== "object") return isNumber(value) ? "number" : typeof value === "string" ? "text" : "flag";
  return Array.isArray(value) ? "list" : getEnumMemberName(value) ? "member" : "table";
}

export function deduplicateValues(values: PythonValue[]): PythonValue[] {
  return [...new Map(values.map((value) => [formatValueSource(value), value])).values()].slice(0, MAX_VALUES);
}

/** Returns each threshold, its neighbours, and the midpoint of thresholds at most 0.1 apart. */
function generateBoundaryValues(thresholds: (number | bigint)[]): PythonValue[] {
  const finite = thresholds.filter((value) => Number.isFinite(Number(value)));
  const sorted = [...new Set(finite.map(Number))].sort((a, b) => a - b);
  const neighbours = finite.flatMap((value): PythonValue[] =>
    typeof value === "bigint"
      ? [value - 1n, value, value + 1n]
      : [-0.1, 0, 0.1].map((step) => Number((value + step).toPrecision(12))),
  );
  const midpoints = sorted.flatMap((value, index) => {
    const gap = (sorted[index + 1] ?? Number.POSITIVE_INFINITY) - value;
    return gap <= 0.1 ? normalizeNumber(value + gap / 2) : [];
  });
  return [...neighbours, ...midpoints];
}

function generateNumbers(input: InputUsage, attribute?: ProtectedAttribute): PythonValue[] {
  const boundaryValues = generateBoundaryValues([
    ...input.literals.filter(isNumber),
    ...input.hints.filter(Number.isFinite).map(normalizeNumber),
  ]);
  // Negative values come last, so that witnesses are realistic where possible.
  const nonNegative = boundaryValues.filter((value) => Number(value) >= 0);
  const negative = boundaryValues.filter((value) => Number(value) < 0);
  if (attribute) return [...attribute.numbers.map(normalizeNumber), ...nonNegative, ...negative];
  const years = /year(?!s)/i.test(input.name) ? YEARS : [];
  const hasDirectThresholds = input.literals.some(isNumber) && input.hints.length === 0;
  return [
    ...nonNegative,
    ...years,
    ...(hasDirectThresholds ? DEFAULT_NUMBERS.slice(-3) : [...DEFAULT_NUMBERS, ...WIDE_RANGE_NUMBERS]),
    ...negative,
  ];
}

function getBoundaryLengths(input: InputUsage): number[] {
  const limits = [...input.lengths, ...input.hints].filter((limit) => limit >= 0 && limit < MAX_LENGTH);
  return [...new Set(limits.flatMap((limit) => [Math.ceil(limit), Math.floor(limit) + 1]))];
}

function generateStrings(input: InputUsage, attribute?: ProtectedAttribute): PythonValue[] {
  const [literalStrings, members] = [[...input.literals, ...(input.fields.get(0n)?.literals ?? [])], input.members].map(
    (values) => values.filter((value) => typeof value === "string"),
  ) as [string[], string[]];
  const sizedStrings = getBoundaryLengths(input).flatMap((length) => [
    "x".repeat(length),
    "word ".repeat(length).trim(),
  ]);
  const defaultStrings = attribute?.words ?? (literalStrings.length + members.length > 0 ? [] : DEFAULT_STRINGS);
  return [
    ...literalStrings,
    ...members,
    ...(members.length > 1 ? [[...new Set(members)].join(" ")] : []),
    ...defaultStrings,
    UNMATCHED_STRING,
    ...sizedStrings,
  ];
}

function generateElementValues(
  input: InputUsage,
  attribute: ProtectedAttribute | undefined,
  depth: number,
): PythonValue[] {
  const { element, members } = input;
  const [kind] = element && depth < 3 ? getInitialKinds(element, attribute) : [];
  if (element && kind && (members.length === 0 || element.literals.length > 0))
    return deduplicateValues([...members, ...generateValues(element, kind, attribute, depth + 1)]);
  return deduplicateValues([...members, ...(attribute?.words ?? []), UNMATCHED_STRING]);
}

function generateLists(input: InputUsage, attribute: ProtectedAttribute | undefined, depth: number): PythonValue[] {
  const elementValues = generateElementValues(input, attribute, depth);
  const sizedLists = [2, 3, ...getBoundaryLengths(input).filter((length) => length <= 100)].map((length) =>
    Array.from({ length }, (_, index) => elementValues[index % elementValues.length] as PythonValue),
  );
  return [...sizedLists, elementValues, ...elementValues.slice(0, 20).map((item) => [item]), []];
}

function generateDicts(input: InputUsage, attribute: ProtectedAttribute | undefined, depth: number): PythonValue[] {
  const indexes = [...input.indexes, ...(input.key ? [input.key] : [])].filter(() => depth < 3);
  const keys = deduplicateValues([
    ...indexes.flatMap((indexInput) =>
      generateValues(indexInput, getInitialKinds(indexInput)[0] ?? "text", undefined, depth + 1),
    ),
    UNMATCHED_STRING,
  ]);
  const elementValues = input.element ? generateElementValues(input, attribute, depth) : DEFAULT_NUMBERS;
  const hashable = keys.filter((key) => typeof key !== "object");
  return [0, 1].map((shift) => ({
    type: "dict",
    entries: hashable.map((key, index) => [key, elementValues[(index + shift) % elementValues.length] as PythonValue]),
  }));
}

export function generateValues(
  input: InputUsage,
  kind: InputKind,
  attribute?: ProtectedAttribute,
  depth = 0,
): PythonValue[] {
  if (kind === "flag") return [true, false];
  if (kind === "member") return deduplicateValues(input.literals.filter(getEnumMemberName));
  return deduplicateValues(
    { number: generateNumbers, text: generateStrings, list: generateLists, table: generateDicts }[kind](
      input,
      attribute,
      depth,
    ),
  );
}

/** For data flows that the analysis cannot trace: every literal in the program, and the integers from 1 to 100. */
export function generateFallbackValues(
  root: SyntaxNode,
  kind: InputKind,
  attribute?: ProtectedAttribute,
): PythonValue[] {
  const programLiterals = listDescendants(root).map(parseLiteral);
  if (kind === "number")
    return [...SMALL_INTEGERS, ...generateBoundaryValues(programLiterals.filter(isNumber))].filter(
      (value) => Number(value) > 0,
    );
  if (kind !== "text") return [];
  const shortStrings = programLiterals
    .filter((value) => typeof value === "string")
    .filter((word) => word && word.length <= MAX_WORD_LENGTH);
  return [...(attribute?.words ?? []).flatMap((word) => [word.toLowerCase(), word.toUpperCase()]), ...shortStrings];
}

/** Returns the kinds that the code's usage implies, strongest evidence first. May be empty. */
function inferKinds(input: InputUsage): InputKind[] {
  const { literals, usedKinds, members, element, key, indexes } = input;
  const compared = new Set(literals.flatMap((value) => getValueKind(value) ?? []));
  if (usedKinds.has("text"))
    return ["text", ...(usedKinds.has("number") && compared.has("number") ? ["number" as const] : [])];
  if (key || usedKinds.has("table") || [...indexes].some((index) => !index.usedKinds.has("number"))) return ["table"];
  if (compared.size > 0) return [...compared];
  if (element || usedKinds.has("list")) return ["list"];
  if (usedKinds.has("number")) return ["number"];
  if (members.length > 0 || input.fields.has(0n)) return [members.some(isNumber) ? "list" : "text"];
  return [];
}

/** Returns the kinds to try first. */
export function getInitialKinds(input: InputUsage, attribute?: ProtectedAttribute): InputKind[] {
  const kinds = inferKinds(input);
  if (kinds.length > 0) return kinds;
  const flag = input.usedKinds.has("flag") ? ["flag" as const] : [];
  if (attribute) return [attribute.usually, ...flag];
  return input.lengths.length > 0 ? ["list"] : flag.length > 0 ? flag : ["number"];
}
