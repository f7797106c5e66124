/** Abstract values of expressions, and the input usage that each operation on them implies. */
import { convertToFloat, getIterableItems, type PythonValue } from "../../../grading/values/value.ts";
import { type BranchCondition, type InputKind, type InputUsage, isLooselyEqual, isNumber } from "./input-usage.ts";
import type { SyntaxNode } from "./syntax-tree.ts";

const MAX_ABSTRACT_VALUES = 400;

/** `scale * x + offset`, where x is the input, its length, or a value derived from it non-linearly. */
export interface InputExpression {
  is: "input";
  input: InputUsage;
  of: "value" | "length" | "mixture";
  scale: number;
  offset: number;
}

export interface AbstractScope {
  names: Map<string, AbstractValue[]>;
  outer?: AbstractScope;
}

export type ContainerEntry = [keys: AbstractValue[], values: AbstractValue[]];

export type AbstractValue =
  | InputExpression
  | { is: "literal"; value: PythonValue }
  /** A dict when `keyed`, and otherwise a list, tuple or set. */
  | { is: "table"; keyed: boolean; entries: ContainerEntry[] }
  | { is: "test"; condition: BranchCondition }
  | { is: "function"; node: SyntaxNode; scope: AbstractScope; self?: AbstractValue }
  | { is: "class"; name: string; scope: AbstractScope; fields: SyntaxNode[] }
  | { is: "instance"; scope: AbstractScope };

export const createLiteral = (value: PythonValue): AbstractValue => ({ is: "literal", value });
export const createInputExpression = (input: InputUsage): InputExpression => ({
  is: "input",
  input,
  of: "value",
  scale: 1,
  offset: 0,
});
export const filterByKind = <Is extends AbstractValue["is"]>(
  is: Is,
  abstractValues: AbstractValue[],
): Extract<AbstractValue, { is: Is }>[] =>
  abstractValues.filter(
    (abstractValue): abstractValue is Extract<AbstractValue, { is: Is }> => abstractValue.is === is,
  );
export const getLiterals = (abstractValues: AbstractValue[]): PythonValue[] =>
  filterByKind("literal", abstractValues).map(({ value }) => value);
export const getInputs = (abstractValues: AbstractValue[]): InputUsage[] =>
  filterByKind("input", abstractValues).flatMap(({ input, of }) => (of === "value" ? input : []));
export const mergeValues = (...lists: AbstractValue[][]): AbstractValue[] =>
  [...new Set(lists.flat())].slice(0, MAX_ABSTRACT_VALUES);

export function createSequence(elements: AbstractValue[][]): AbstractValue {
  return { is: "table", keyed: false, entries: elements.map((item, index) => [[createLiteral(BigInt(index))], item]) };
}

export function recordKind(abstractValues: AbstractValue[], kind: InputKind): void {
  for (const input of getInputs(abstractValues)) input.usedKinds.add(kind);
}

/** Returns values derived from the inputs in `abstractValues` by a non-invertible operation. */
export function deriveOpaqueValues(abstractValues: AbstractValue[]): AbstractValue[] {
  const inputs = new Set(filterByKind("input", abstractValues).map(({ input }) => input));
  return [...inputs].map((input) => ({ ...createInputExpression(input), of: "mixture" }));
}

/** Returns the values produced by iteration. */
export function getElements(abstractValues: AbstractValue[]): AbstractValue[] {
  const iterateValue = (abstractValue: AbstractValue): AbstractValue[] => {
    if (abstractValue.is === "table")
      return abstractValue.entries.flatMap(([keys, values]) => (abstractValue.keyed ? keys : values));
    return abstractValue.is === "input" && abstractValue.of === "value"
      ? [createInputExpression(abstractValue.input.getElement())]
      : [];
  };
  return mergeValues(...abstractValues.map(iterateValue));
}

const ORDER_COMPARATORS: Record<string, (a: number, b: number) => boolean> = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

function buildConditions(
  { input, of, scale, offset }: InputExpression,
  value: PythonValue,
  compareNumbers?: (a: number, b: number) => boolean,
): BranchCondition[] {
  if (!isNumber(value)) {
    if (typeof value === "string" && of === "mixture") input.members.push(value);
    if (of !== "value") return [];
    input.literals.push(value);
    return [{ input, isSatisfiedBy: (actual) => isLooselyEqual(actual, value) }];
  }
  const threshold = (Number(value) - offset) / scale;
  if (of === "value") input.literals.push(scale === 1 && offset === 0 ? value : normalizeNumber(threshold));
  else input[of === "length" ? "lengths" : "hints"].push(threshold);
  if (of === "mixture") return [];
  const measureValue = (actual: PythonValue): number =>
    (of === "length" ? getIterableItems(actual)?.length : convertToFloat(actual)) ?? Number.NaN;
  return [
    {
      input,
      isSatisfiedBy: (actual) => (compareNumbers ?? Object.is)(scale * measureValue(actual) + offset, Number(value)),
    },
  ];
}

/** Converts an integer to a bigint, and rounds any other number to 12 significant digits. */
export function normalizeNumber(number: number): number | bigint {
  return Number.isInteger(number) ? BigInt(number) : Number(number.toPrecision(12));
}

function compareWithLiterals(
  left: AbstractValue[],
  right: AbstractValue[],
  compareNumbers?: (a: number, b: number) => boolean,
): BranchCondition[] {
  const values = getLiterals(right);
  return filterByKind("input", left).flatMap((expression) =>
    values.flatMap((value) => buildConditions(expression, value, compareNumbers)),
  );
}

function buildEqualityCondition(left: AbstractValue[], right: AbstractValue[], depth = 0): BranchCondition {
  const tuples = filterByKind("table", depth > 2 ? [] : left).flatMap((a) =>
    filterByKind("table", right).map((b) => ({
      all: a.entries.map(([, values], index) => buildEqualityCondition(values, b.entries[index]?.[1] ?? [], depth + 1)),
    })),
  );
  return { any: [...compareWithLiterals(left, right), ...compareWithLiterals(right, left), ...tuples] };
}

function buildMembershipCondition(left: AbstractValue[], right: AbstractValue[]): BranchCondition {
  const containmentConditions = getInputs(right).flatMap((input) =>
    getLiterals(left).map((value): BranchCondition => {
      input.members.push(value);
      const hasMember = (actual: PythonValue): boolean =>
        typeof actual === "string"
          ? actual.includes(String(value))
          : !!getIterableItems(actual)?.some((item) => isLooselyEqual(item, value));
      return { input, isSatisfiedBy: hasMember };
    }),
  );
  if (getInputs(left).length > 0) for (const input of getInputs(right)) input.getElement();
  return {
    any: [
      buildEqualityCondition(left, [...getElements(filterByKind("table", right)), ...filterByKind("literal", right)]),
      ...containmentConditions,
    ],
  };
}

export function buildComparison(left: AbstractValue[], operator: string, right: AbstractValue[]): BranchCondition {
  const compareNumbers = ORDER_COMPARATORS[operator];
  if (compareNumbers) {
    if (!getLiterals([...left, ...right]).some((value) => typeof value === "string"))
      recordKind([...left, ...right], "number");
    return {
      any: [
        ...compareWithLiterals(left, right, compareNumbers),
        ...compareWithLiterals(right, left, (a, b) => compareNumbers(b, a)),
      ],
    };
  }
  const positive = operator.endsWith("in")
    ? buildMembershipCondition(left, right)
    : buildEqualityCondition(left, right);
  return /!|not/.test(operator) ? { not: positive } : positive;
}

/** Returns the condition that `abstractValues` are truthy. */
export function buildTruthCondition(abstractValues: AbstractValue[], negated = false): BranchCondition {
  if (!negated) recordKind(abstractValues, "flag");
  const isTruthy = (actual: PythonValue): boolean => Boolean(getIterableItems(actual)?.length ?? actual);
  const inputConditions = getInputs(abstractValues).map((input) => ({ input, isSatisfiedBy: isTruthy }));
  return { any: [...filterByKind("test", abstractValues).map(({ condition }) => condition), ...inputConditions] };
}

function applyLinearOperation(
  expression: InputExpression,
  operator: string,
  operand: number,
  isReversed: boolean,
): InputExpression | undefined {
  const { scale, offset } = expression;
  if (operator === "+") return { ...expression, offset: offset + operand };
  if (operator === "-")
    return isReversed
      ? { ...expression, scale: -scale, offset: operand - offset }
      : { ...expression, offset: offset - operand };
  if (operand === 0) return undefined;
  if (operator === "*") return { ...expression, scale: scale * operand, offset: offset * operand };
  return operator.startsWith("/") && !isReversed
    ? { ...expression, scale: scale / operand, offset: offset / operand }
    : undefined;
}

export function evaluateArithmetic(left: AbstractValue[], operator: string, right: AbstractValue[]): AbstractValue[] {
  const operands = [...left, ...right];
  if (filterByKind("table", operands).length > 0 || "&|^".includes(operator)) {
    buildEqualityCondition(getElements(left), getElements(right));
    return mergeValues(operands);
  }
  if (getLiterals(operands).some((value) => typeof value === "string")) {
    if (operator === "+") recordKind(operands, "text");
    return deriveOpaqueValues(operands);
  }
  recordKind(operands, "number");
  const getConstant = (side: AbstractValue[]): number | undefined =>
    side.length === 1 ? convertToFloat(getLiterals(side)[0] ?? null) : undefined;
  const a = getConstant(left);
  const b = getConstant(right);
  if (a !== undefined && b !== undefined) {
    const result = { "+": a + b, "-": a - b, "*": a * b, "/": a / b, "**": a ** b }[operator];
    return result !== undefined && Number.isFinite(result) ? [createLiteral(normalizeNumber(result))] : [];
  }
  const operand = a ?? b;
  if (operand === undefined) return deriveOpaqueValues(operands);
  return filterByKind("input", operands).flatMap(
    (expression) =>
      applyLinearOperation(expression, operator, operand, a !== undefined) ?? deriveOpaqueValues([expression]),
  );
}

function indexInput(input: InputUsage, keys: AbstractValue[]): InputUsage[] {
  const literalKeys = getLiterals(keys);
  const names = literalKeys.filter((key) => typeof key === "string");
  if (names.length > 0) return names.map((name) => input.getField(name));
  const [position] = literalKeys;
  if (literalKeys.length === 1 && typeof position === "bigint" && position >= 0n && position < 50n && !input.element)
    return [input.usedKinds.has("text") ? input : input.getField(position)];
  for (const index of getInputs(keys)) input.indexes.add(index);
  return [input.getElement()];
}

/** Returns the possible values of `containers[keys]`, and the condition that the key exists. */
export function evaluateSubscript(
  containers: AbstractValue[],
  keys: AbstractValue[],
): { found: AbstractValue[]; present: BranchCondition } {
  const entries = filterByKind("table", containers).flatMap((table) => table.entries);
  const literalKeys = getLiterals(keys);
  const areKeysLiteral = literalKeys.length > 0 && literalKeys.length === keys.length;
  const matching = entries.filter(
    ([entryKeys]) =>
      !areKeysLiteral || getLiterals(entryKeys).some((a) => literalKeys.some((b) => isLooselyEqual(a, b))),
  );
  const present = buildEqualityCondition(keys, mergeValues(...entries.map(([entryKeys]) => entryKeys)));
  const indexedInputs = getInputs(containers).flatMap((input) => indexInput(input, keys));
  return {
    found: mergeValues(
      ...(matching.length > 0 ? matching : entries).map(([, values]) => values),
      indexedInputs.map(createInputExpression),
    ),
    present,
  };
}
