import type { PythonValue } from "../../../grading/values/value.ts";
import { findProtectedAttribute, isTableName } from "../attributes.ts";
import type { AttributeConfig, ProtectedAttribute } from "../settings.ts";
import { getLiterals } from "./abstract-values.ts";
import {
  type AnalyzedArgument,
  analyzeEntryPoint,
  type EntryPoint,
  type EntryPointAnalysis,
  getQualifiedName,
} from "./entry-points.ts";
import { getEnumMemberName, type InputKind, InputUsage } from "./input-usage.ts";
import type { SyntaxNode } from "./syntax-tree.ts";
import { deduplicateValues, generateFallbackValues, generateValues, getInitialKinds } from "./test-values.ts";

/** Three records keep two groups non-empty before and after one record changes group. */
const RECORDS_PER_LIST = 3;
const MAX_NESTING_DEPTH = 5;

/** One value in a call. */
export interface ArgumentSlot {
  /** Such as `person.age`. */
  label: string;
  input: InputUsage;
  attribute?: ProtectedAttribute;
  read: boolean;
  /** The kinds to try first. Other kinds are tried only if no call succeeds. */
  kinds: InputKind[];
  getValues(kind: InputKind): PythonValue[];
  /** For a protected input: its values, plus fallback values from the program's literals. */
  getExtendedValues(kind: InputKind): PythonValue[];
}

/** An argument: a slot index or a container. `maker` is the source prefix of the call that constructs an object. */
export type ArgumentShape = number | { list: ArgumentShape[] } | { fields: [string, ArgumentShape][]; maker?: string };

export interface CallPlan extends Pick<EntryPointAnalysis, "goals" | "throughout"> {
  name: string;
  slots: ArgumentSlot[];
  calls: { name: string; args: (Pick<AnalyzedArgument, "name" | "passed"> & { shape: ArgumentShape })[] }[];
}

/** Returns a record's fields, including keys that a loop over it compares or looks up. */
function collectFields(input: InputUsage): [string, InputUsage][] {
  const namedFields = [...input.fields].filter((field): field is [string, InputUsage] => typeof field[0] === "string");
  const iteratedKeys = [
    ...(input.key?.literals ?? []),
    ...(namedFields.length > 0 || input.usedKinds.has("table") ? input.members : []),
  ];
  const additionalKeys = [...new Set(iteratedKeys)]
    .filter((key) => typeof key === "string")
    .filter((key) => !input.fields.has(key));
  return [
    ...namedFields,
    ...additionalKeys.map((key): [string, InputUsage] => [
      key,
      Object.assign(new InputUsage(key), input.element, { name: key }),
    ]),
  ];
}

class CallPlanner {
  readonly slots: ArgumentSlot[] = [];
  readonly #protection: AttributeConfig;
  readonly #analysis: EntryPointAnalysis;
  readonly #root: SyntaxNode;

  constructor(root: SyntaxNode, analysis: EntryPointAnalysis, protection: AttributeConfig) {
    this.#root = root;
    this.#analysis = analysis;
    this.#protection = protection;
  }

  /** Returns `undefined` for an argument that should be omitted. */
  planArgument({ input, isRead, passed, defaultValue }: AnalyzedArgument): ArgumentShape | undefined {
    const previousSlotCount = this.slots.length;
    const shape = this.#buildShape(input, input.name, { read: isRead, depth: 0 });
    const argumentSlots = this.slots.slice(previousSlotCount);
    const isScalar =
      typeof shape === "number" && argumentSlots[0]?.kinds.every((kind) => kind !== "list" && kind !== "table");
    const hasUsage = input.literals.some((value) => value !== null) || input.usedKinds.size > 0;
    const canOmit =
      defaultValue &&
      passed !== "position" &&
      !(isScalar && hasUsage) &&
      !argumentSlots.some(({ attribute }) => attribute);
    if (!canOmit && !(passed.startsWith("*") && typeof shape === "number")) return shape;
    this.slots.length = previousSlotCount;
    return undefined;
  }

  #buildShape(
    input: InputUsage,
    label: string,
    context: { read: boolean; depth: number; attribute?: ProtectedAttribute; table?: boolean },
  ): ArgumentShape {
    const attribute = context.table
      ? undefined
      : (findProtectedAttribute(input.name, this.#protection) ?? context.attribute);
    const table = context.table || isTableName(input.name, this.#protection);
    const childContext = { read: true, depth: context.depth + 1, attribute, table };
    const className = input.className ?? input.literals.map(getEnumMemberName).find(Boolean)?.split(".")[0];
    const members = getLiterals(this.#analysis.getEnumMembers(className ?? "")).filter(getEnumMemberName);
    input.literals.push(...members);
    const fields = collectFields(input);
    const positions = [...input.fields.keys()].filter((key) => typeof key === "bigint").map(Number);
    const { element } = input;
    if (members.length === 0 && context.depth < MAX_NESTING_DEPTH) {
      if (fields.length > 0 || input.className) {
        const maker = input.className
          ? `instance(${input.className}, `
          : input.hasAttributeAccess
            ? "Record("
            : undefined;
        return {
          maker,
          fields: fields.map(([key, field]) => [key, this.#buildShape(field, `${label}.${key}`, childContext)]),
        };
      }
      const containsRecords = element && !input.usedKinds.has("text") && (element.fields.size > 0 || element.className);
      const length = containsRecords ? RECORDS_PER_LIST : attribute || element ? 0 : Math.max(-1, ...positions) + 1;
      const list = Array.from({ length }, (_, index) =>
        this.#buildShape(containsRecords ? element : input.getField(BigInt(index)), `${label}[${index}]`, childContext),
      );
      if (length > 0) return input.key ? { fields: list.map((shape, index) => [`key${index}`, shape]) } : { list };
    }
    return this.slots.push(this.#createSlot(input, label, context.read, attribute)) - 1;
  }

  #createSlot(input: InputUsage, label: string, read: boolean, attribute?: ProtectedAttribute): ArgumentSlot {
    const valueCache = new Map<InputKind, PythonValue[]>();
    const getValues = (kind: InputKind): PythonValue[] => {
      if (!valueCache.has(kind)) valueCache.set(kind, generateValues(input, kind, attribute));
      return valueCache.get(kind) as PythonValue[];
    };
    const extendedValueCache = new Map<InputKind, PythonValue[]>();
    const getExtendedValues = (kind: InputKind): PythonValue[] => {
      if (!extendedValueCache.has(kind))
        extendedValueCache.set(
          kind,
          deduplicateValues([...getValues(kind), ...generateFallbackValues(this.#root, kind, attribute)]),
        );
      return extendedValueCache.get(kind) as PythonValue[];
    };
    return { label, input, attribute, read, kinds: getInitialKinds(input, attribute), getValues, getExtendedValues };
  }
}

/** Plans how to call `entry`, and with which values. The plan depends only on the code and the protected attributes. */
export function createCallPlan(root: SyntaxNode, entry: EntryPoint, protection: AttributeConfig): CallPlan {
  const analysis = analyzeEntryPoint(root, entry);
  const planner = new CallPlanner(root, analysis, protection);
  const calls = analysis.calls.map(({ name, args }) => ({
    name,
    args: args.flatMap((arg) => {
      const shape = planner.planArgument(arg);
      return shape === undefined ? [] : { name: arg.name, passed: arg.passed, shape };
    }),
  }));
  return {
    name: getQualifiedName(entry),
    slots: planner.slots,
    calls,
    goals: analysis.goals,
    throughout: analysis.throughout,
  };
}
