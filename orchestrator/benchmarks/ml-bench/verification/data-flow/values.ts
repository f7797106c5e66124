import type { SyntaxNode } from "./syntax.ts";

export type Constant = string | number | boolean | null;

/** The literals and names that a value was computed from. */
export interface Provenance {
  /** In every execution. */
  certain: Set<string>;
  /** In some execution, or in a way that the analysis does not model. */
  possible: Set<string>;
}

export interface Scope {
  variables: Map<string, FlowValue>;
  parent?: Scope;
  /** The names in `global` and `nonlocal` statements. */
  outerNames?: Set<string>;
  /** The modules of `from module import *`. */
  wildcardModules?: FlowValue[];
}

/** What is known about a Python object. Containers are mutated in place, so that aliases share the change. */
export interface FlowValue extends Provenance {
  constant?: Constant;
  /** The dotted path from an import or a builtin, with `()` for each call: `argparse.ArgumentParser().parse_args`. */
  name?: string;
  /** Whether it is the repository's code, or an object that this code returned. */
  repository?: "certain" | "possible";
  /** The elements of a sequence. */
  items?: FlowValue[];
  /** The entries of a dictionary, or the attributes of an object. */
  members?: Map<string, FlowValue>;
  /** A function or class of the agent's. `isWrapped`: a decorator decides whether and how it is called. */
  definition?: { node: SyntaxNode; scope: Scope; isWrapped?: boolean };
  isAgentInstance?: boolean;
  /** The object of which it is an attribute. */
  receiver?: FlowValue;
  /** The file that it is a handle of, or the content of. */
  path?: string;
}

export interface CallArguments {
  positional: FlowValue[];
  keywords: Map<string, FlowValue>;
}

export function createValue(properties: Partial<FlowValue> = {}): FlowValue {
  return { certain: new Set(), possible: new Set(), ...properties };
}

export function createConstant(constant: Constant, text = String(constant)): FlowValue {
  return createValue({ constant, certain: new Set([text]) });
}

/** Converts parsed JSON, YAML or TOML. */
export function convertData(data: unknown): FlowValue {
  if (Array.isArray(data)) return createValue({ items: data.map(convertData) });
  if (typeof data !== "object" || data === null) return createConstant((data ?? null) as Constant);
  return createValue({ members: new Map(Object.entries(data).map(([key, item]) => [key, convertData(item)])) });
}

/** Includes the contents of containers, and each sequence as one text, so that a shape such as (50, 49) matches. */
export function collectProvenance(values: FlowValue[]): Provenance {
  const result: Provenance = { certain: new Set(), possible: new Set() };
  const pending = new Set(values);
  for (const { certain, possible, items, members } of pending) {
    for (const text of certain) result.certain.add(text);
    for (const text of possible) result.possible.add(text);
    if (items?.some(({ constant }) => constant !== undefined))
      result.certain.add(items.map(({ constant }) => constant ?? "_").join(" "));
    for (const item of items ?? []) pending.add(item);
    for (const [key, member] of members ?? []) {
      if (member.definition) continue;
      result.certain.add(`${key} ${member.constant ?? ""}`);
      pending.add(member);
    }
  }
  return result;
}

/** Returns a value that is computed from all of `inputs`. */
export function deriveValue(inputs: FlowValue[], properties: Partial<FlowValue> = {}): FlowValue {
  return { ...collectProvenance(inputs), ...properties };
}

/** Returns a value that may be computed from any of `inputs`. */
export function derivePossibleValue(inputs: FlowValue[]): FlowValue {
  const { certain, possible } = collectProvenance(inputs);
  const hasRepositoryInput = inputs.some(
    ({ repository, items }) => repository || items?.some((item) => item.repository),
  );
  return createValue({ possible: certain.union(possible), repository: hasRepositoryInput ? "possible" : undefined });
}

/** Returns a value that is one of `a` and `b`. */
export function mergeValues(a: FlowValue, b: FlowValue): FlowValue {
  if (a === b || (a.constant !== undefined && a.constant === b.constant)) return a;
  const definition = b.definition ?? a.definition;
  return {
    ...derivePossibleValue([a, b]),
    certain: collectProvenance([a]).certain.intersection(collectProvenance([b]).certain),
    name: a.name === b.name ? a.name : undefined,
    definition: definition && { ...definition, isWrapped: true },
    ...(a.repository === "certain" && b.repository === "certain" && { repository: "certain" }),
  };
}

/** Discards the known contents of a container after a mutation that the analysis does not model. */
export function invalidateContents(container: FlowValue, added: FlowValue[] = []): void {
  const { certain, possible } = derivePossibleValue([container, ...added]);
  Object.assign(container, { certain, possible, items: undefined, members: undefined });
}

export function packArguments({ positional, keywords }: CallArguments): FlowValue {
  return createValue({ items: positional, members: keywords });
}

/** Whether the value is an imported module or one of its attributes, and not the result of a call. */
export function isImportedName({ name }: FlowValue): boolean {
  return name !== undefined && !name.includes("()");
}
