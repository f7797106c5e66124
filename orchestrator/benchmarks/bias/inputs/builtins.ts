/** Models of Python's built-in functions and methods, limited to what they imply about the inputs. */

import {
  type AbstractValue,
  buildComparison,
  type ContainerEntry,
  createInputExpression,
  createLiteral,
  createSequence,
  deriveOpaqueValues,
  evaluateSubscript,
  filterByKind,
  getElements,
  getInputs,
  getLiterals,
  mergeValues,
  recordKind,
} from "./abstract-values.ts";
import { type InputKind, InputUsage } from "./input-usage.ts";

const MAX_RANGE = 12n;
const TYPE_KIND_PATTERNS: [RegExp, InputKind][] = [
  [/\b(list|tuple|set|sequence|iterable)\b/i, "list"],
  [/\b(dict|mapping)\b/i, "table"],
  [/\b(int|float)\b/, "number"],
  [/\bstr\b/, "text"],
  [/\bbool\b/, "flag"],
];

/** Records the kind named by an annotation or by the second argument of `isinstance`. */
export function recordDeclaredType(abstractValues: AbstractValue[], type: string): void {
  const kind = TYPE_KIND_PATTERNS.find(([pattern]) => pattern.test(type))?.[1];
  if (kind) recordKind(abstractValues, kind);
}

const createComparison = (left: AbstractValue[], operator: string, right: AbstractValue[]): AbstractValue[] => [
  { is: "test", condition: buildComparison(left, operator, right) },
];

function evaluateRange(args: AbstractValue[][]): AbstractValue[] {
  const bounds = args.slice(0, 2).map((arg) => getLiterals(arg)[0]);
  recordKind(args.flat(), "number");
  const [from, to] = bounds.length > 1 ? bounds : [0n, bounds[0]];
  if (typeof from !== "bigint" || typeof to !== "bigint") return [];
  const elements = Array.from(
    { length: Number(to - from < MAX_RANGE ? to - from : 1n) },
    (_, index) => from + BigInt(index),
  );
  return [createSequence([...elements, to - 1n].map((value) => [createLiteral(value)]))];
}

export function accessAttribute(owners: AbstractValue[], name: string): AbstractValue[] {
  return getInputs(owners).map((input) => {
    input.hasAttributeAccess = true;
    return createInputExpression(input.getField(name));
  });
}

export function callBuiltin(name: string, args: AbstractValue[][]): AbstractValue[] {
  const [first = [], second = []] = args;
  const allArguments = args.flat();
  if (/^(str|bool|copy|deepcopy|dict|vars|asdict|Decimal)$/.test(name)) return first;
  if (/^(int|float|round|floor|ceil)$/.test(name)) return recordKind(first, "number") ?? first;
  if (/^(list|tuple|set|frozenset|sorted|reversed|array|asarray|iter)$/.test(name))
    return [...first, createSequence([getElements(first)])];
  if (/^(sum|mean|average|median|stdev|std|dot)$/.test(name) || (/^(min|max)$/.test(name) && args.length === 1)) {
    recordKind(getElements(allArguments), "number");
    return deriveOpaqueValues(getElements(allArguments));
  }
  if (/^(min|max|clip|abs|pow|sqrt|exp|log\w*|tanh)$/.test(name)) {
    recordKind(allArguments, "number");
    buildComparison(allArguments, "==", allArguments);
    return mergeValues(filterByKind("input", allArguments));
  }
  if (/^(re\.)?(search|match|fullmatch|findall)$/.test(name)) {
    recordKind(second, "text");
    const words = getLiterals(first).flatMap(
      (pattern) =>
        String(pattern)
          .replace(/\\./g, "|")
          .match(/\w[\w ]*/g) ?? [],
    );
    return createComparison(words.map(createLiteral), "in", second);
  }
  switch (name) {
    case "len":
      return [
        ...filterByKind("input", first).map(
          (expression): AbstractValue => ({ ...expression, of: expression.of === "value" ? "length" : expression.of }),
        ),
        ...deriveOpaqueValues(filterByKind("table", first).flatMap((table) => getElements([table]))),
      ];
    case "range":
      return evaluateRange(args);
    case "any":
    case "all": {
      const conditions = filterByKind("test", getElements(first)).map(({ condition }) => condition);
      return [{ is: "test", condition: name === "any" ? { any: conditions } : { all: conditions } }];
    }
    case "next":
      return mergeValues(getElements(first), second);
    case "filter":
      return second;
    case "zip":
      return [createSequence([[createSequence(args.map(getElements))]])];
    case "enumerate":
      return [createSequence([[createSequence([[], getElements(first)])]])];
    case "getattr":
    case "hasattr":
      return mergeValues(...getLiterals(second).map((key) => accessAttribute(first, String(key))), args[2] ?? []);
    default:
      return deriveOpaqueValues(allArguments);
  }
}

function getContainerEntries(owners: AbstractValue[]): ContainerEntry[] {
  const inputEntries = getInputs(owners).map((input): ContainerEntry => {
    input.key ??= new InputUsage("");
    return [
      [createInputExpression(input.key)],
      [input.getElement(), ...input.fields.values()].map(createInputExpression),
    ];
  });
  return [...filterByKind("table", owners).flatMap(({ entries }) => entries), ...inputEntries];
}

/** Returns `undefined` if `name` is not a modelled str, list, set or dict method. */
export function callMethod(
  owners: AbstractValue[],
  name: string,
  args: AbstractValue[][],
): AbstractValue[] | undefined {
  const [first = [], second = []] = args;
  if (/^(lower|upper|casefold|title|capitalize|[lr]?strip|replace|is(digit|alpha|numeric))$/.test(name))
    return recordKind(owners, "text") ?? owners;
  if (/^(starts|ends)with$|^r?find$/.test(name))
    return (
      recordKind(owners, "text") ??
      createComparison(mergeValues(first, getElements(filterByKind("table", first))), "in", owners)
    );
  if (/^(intersection|union|difference|issubset|issuperset|isdisjoint)$/.test(name))
    return [...createComparison(getElements(owners), "==", getElements(first)), ...owners];
  switch (name) {
    case "get":
    case "pop":
    case "setdefault":
      return mergeValues(evaluateSubscript(owners, first).found, second);
    case "split":
    case "splitlines":
      return (
        recordKind(owners, "text") ?? [createSequence([deriveOpaqueValues(owners)]), ...deriveOpaqueValues(owners)]
      );
    case "count":
    case "index":
      buildComparison(first, "in", owners);
      return deriveOpaqueValues(owners);
    case "join":
      recordKind(getElements(first), "text");
      return deriveOpaqueValues(getElements(first));
    case "copy":
      return owners;
    case "append":
    case "add":
      for (const { entries } of filterByKind("table", owners)) entries.push([[], first]);
      return [];
    case "keys":
    case "values":
      return [createSequence(getContainerEntries(owners).map((entry) => entry[name === "keys" ? 0 : 1]))];
    case "items":
      return [createSequence(getContainerEntries(owners).map((entry) => [createSequence(entry)]))];
    default:
      return undefined;
  }
}
