import { AbstractInterpreter, unwrapDecorators } from "./abstract-interpreter.ts";
import { type AbstractValue, createInputExpression, filterByKind, getLiterals } from "./abstract-values.ts";
import { evaluateExpression, resolveName } from "./expressions.ts";
import { type BranchCondition, InputUsage } from "./input-usage.ts";
import { getChild, listDescendants, type PythonParameter, parseParameters, type SyntaxNode } from "./syntax-tree.ts";

/** A function that can be tested, or a method with its class. */
export interface EntryPoint {
  name: string;
  node: SyntaxNode;
  owner?: string;
}

export interface AnalyzedArgument extends PythonParameter {
  input: InputUsage;
  /** Whether the function body references the parameter. */
  isRead: boolean;
}

export interface EntryPointAnalysis {
  /** Callees with their arguments, to be joined by dots: a function, or a constructor and then a method. */
  calls: { name: string; args: AnalyzedArgument[] }[];
  goals: BranchCondition[];
  /** The condition for passing every early return and failing lookup. */
  throughout: BranchCondition;
  /** Returns the members of an enum that the program defines. */
  getEnumMembers(className: string): AbstractValue[];
}

function findDefinitions(block: SyntaxNode | undefined, owner?: string): EntryPoint[] {
  return (block?.children ?? []).map(unwrapDecorators).flatMap((node): EntryPoint[] => {
    const name = getChild(node, "name")?.text ?? "";
    if (node.type === "function_definition") return [{ name, node, owner }];
    if (node.type === "class_definition") return owner ? [] : findDefinitions(getChild(node, "body"), name);
    const left = getChild(node.children[0], "left");
    const right = getChild(node.children[0], "right");
    return left && right?.type === "lambda" ? [{ name: left.text, node: right, owner }] : [];
  });
}

export const getQualifiedName = ({ owner, name }: EntryPoint): string => (owner ? `${owner}.${name}` : name);

function collectIdentifiers(node: SyntaxNode): Set<string> {
  return new Set(
    listDescendants(getChild(node, "body")).flatMap(({ type, text }) => (type === "identifier" ? text : [])),
  );
}

/** Returns the free names of a function body. A local variable shadows a function of the same name. */
function collectFreeNames(node: SyntaxNode): Set<string> {
  const names = collectIdentifiers(node);
  const assigned = listDescendants(node).flatMap((descendant) =>
    descendant.type === "assignment" ? (getChild(descendant, "left")?.text ?? []) : [],
  );
  for (const name of [...assigned, ...parseParameters(node).map((parameter) => parameter.name)]) names.delete(name);
  return names;
}

/**
 * Returns the function named `requestedName`, or else those that no other function calls. Functions without parameters,
 * such as `main`, are treated as demonstration code. Methods are used only if there is no function to test.
 */
export function findEntryPoints(root: SyntaxNode, requestedName?: string): EntryPoint[] {
  const definitions = [...new Map(findDefinitions(root).map((entry) => [getQualifiedName(entry), entry])).values()];
  if (requestedName)
    return definitions.filter((entry) => entry.name === requestedName || getQualifiedName(entry) === requestedName);
  const parameterized = definitions.filter(
    ({ node, name }) => parseParameters(node).length > 0 && !/^__(?!call__)/.test(name),
  );
  const freeNames = new Map(parameterized.map((entry) => [entry, collectFreeNames(entry.node)]));
  const roots = parameterized.filter(
    (entry) => !parameterized.some((other) => other !== entry && freeNames.get(other)?.has(entry.name)),
  );
  const decorators = root.children.flatMap(({ children }) => children.filter(({ type }) => type === "decorator"));
  const candidates = roots.filter(({ name }) => !decorators.some(({ text }) => /\w+/.exec(text)?.[0] === name));
  const functions = candidates.filter(({ owner }) => !owner);
  return (
    [functions, candidates, parameterized.slice(-1), definitions.filter(({ owner }) => !owner).slice(-1)].find(
      (entryPoints) => entryPoints.length > 0,
    ) ?? []
  );
}

function createArguments(
  interpreter: AbstractInterpreter,
  parameters: PythonParameter[],
  node?: SyntaxNode,
): AnalyzedArgument[] {
  const names = node && collectIdentifiers(node);
  const hasDynamicAccess = !names || ["locals", "vars", "eval"].some((name) => names.has(name));
  return parameters
    .filter(({ name }, index) => index > 0 || !/^(self|cls)$/.test(name))
    .map((parameter) => {
      const input = new InputUsage(parameter.name);
      const defaultValues = evaluateExpression(interpreter, parameter.defaultValue, interpreter.globals);
      input.literals.push(...getLiterals(defaultValues).filter((value) => value !== null));
      return { ...parameter, input, isRead: hasDynamicAccess || names.has(parameter.name) };
    });
}

function interpretCall(
  interpreter: AbstractInterpreter,
  target: AbstractValue | undefined,
  args: AnalyzedArgument[],
): AbstractValue[] {
  const keywordArguments = new Map(args.map(({ name, input }) => [name, [createInputExpression(input)]]));
  return target ? interpreter.callFunction(target, [], keywordArguments) : [];
}

export function analyzeEntryPoint(root: SyntaxNode, entry: EntryPoint): EntryPointAnalysis {
  const interpreter = new AbstractInterpreter();
  for (const statement of root.children) interpreter.interpretStatement(statement, interpreter.globals);
  interpreter.branchConditions.length = 0;
  interpreter.pathConditions = [];
  const calls: EntryPointAnalysis["calls"] = [];
  const [owner] = filterByKind("class", resolveName(entry.owner ?? "", interpreter.globals));
  let self: AbstractValue | undefined;
  if (owner) {
    const [initializer] = filterByKind("function", owner.scope.names.get("__init__") ?? []);
    const fields = owner.fields.map(
      (field): PythonParameter => ({
        name: getChild(field, "left")?.text ?? "",
        passed: "name",
        defaultValue: getChild(field, "right"),
      }),
    );
    const args = createArguments(
      interpreter,
      initializer ? parseParameters(initializer.node) : fields,
      initializer?.node,
    );
    [self] = interpretCall(interpreter, owner, args);
    calls.push({ name: owner.name, args });
  }
  const args = createArguments(interpreter, parseParameters(entry.node), entry.node);
  interpretCall(interpreter, { is: "function", node: entry.node, scope: interpreter.globals, self }, args);
  const getEnumMembers = (name: string): AbstractValue[] =>
    filterByKind("class", resolveName(name, interpreter.globals)).flatMap(({ scope }) =>
      [...scope.names.values()].flat(),
    );
  return {
    calls: [...calls, { name: entry.name, args }],
    goals: interpreter.branchConditions,
    throughout: { all: interpreter.pathConditions },
    getEnumMembers,
  };
}
