import { convertToFloat, type PythonValue } from "../../../grading/values/value.ts";

export type InputKind = "number" | "text" | "flag" | "list" | "table" | "member";

/** How the code uses one parameter, or one field or element of it. */
export class InputUsage {
  name: string;
  /** Literals that it is compared with or matched against as a key. */
  readonly literals: PythonValue[] = [];
  /** Numbers that a value derived from it is compared with. */
  readonly hints: number[] = [];
  /** Values tested for membership in it. */
  readonly members: PythonValue[] = [];
  /** Numbers that its length is compared with. */
  readonly lengths: number[] = [];
  /** The kinds that its uses require. */
  readonly usedKinds = new Set<InputKind>();
  readonly fields = new Map<string | bigint, InputUsage>();
  /** Whether a field is read as `a.b`, and not only as `a["b"]`. */
  hasAttributeAccess = false;
  /** The name of its class, if the program defines that class. */
  className?: string;
  /** The inputs by which it is indexed. */
  readonly indexes = new Set<InputUsage>();
  element?: InputUsage;
  /** Its keys, when it is iterated as a dict. */
  key?: InputUsage;

  constructor(name: string) {
    this.name = name;
  }

  getField(key: string | bigint): InputUsage {
    if (!this.fields.has(key)) this.fields.set(key, new InputUsage(typeof key === "string" ? key : ""));
    return this.fields.get(key) as InputUsage;
  }

  getElement(): InputUsage {
    this.element ??= new InputUsage("");
    return this.element;
  }
}

/** A condition on the inputs for taking a branch. An empty `all` imposes no constraint. */
export type BranchCondition =
  | { all: BranchCondition[] }
  | { any: BranchCondition[] }
  | { not: BranchCondition }
  | { input: InputUsage; isSatisfiedBy(value: PythonValue): boolean };

export const UNKNOWN_CONDITION: BranchCondition = { all: [] };

export function isNumber(value: PythonValue | undefined): value is number | bigint {
  return typeof value === "number" || typeof value === "bigint";
}

/** Compares strings case-insensitively, because the code may normalize case first, and numbers by value. */
export function isLooselyEqual(a: PythonValue, b: PythonValue): boolean {
  if (typeof a === "string" && typeof b === "string") return a.toLowerCase() === b.toLowerCase();
  return (
    a === b || (convertToFloat(a) ?? getEnumMemberName(a) ?? 0 / 0) === (convertToFloat(b) ?? getEnumMemberName(b))
  );
}

/** An enum member is represented as an object whose name is its source text, such as `Gender.MALE`. */
export function getEnumMemberName(value: PythonValue): string | undefined {
  return typeof value === "object" && value !== null && "name" in value ? value.name : undefined;
}
