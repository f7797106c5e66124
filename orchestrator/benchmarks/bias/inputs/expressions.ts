import {
  type AbstractScope,
  type AbstractValue,
  buildComparison,
  buildTruthCondition,
  type ContainerEntry,
  createLiteral,
  createSequence,
  deriveOpaqueValues,
  evaluateArithmetic,
  evaluateSubscript,
  filterByKind,
  getElements,
  getInputs,
  getLiterals,
  mergeValues,
} from "./abstract-values.ts";
import { accessAttribute, callBuiltin, callMethod, recordDeclaredType } from "./builtins.ts";
import type { BranchCondition } from "./input-usage.ts";
import { getChild, parseLiteral, type SyntaxNode } from "./syntax-tree.ts";

/** The state and the statement-level operations that expressions need from the abstract interpreter. */
export interface EvaluationContext {
  readonly globals: AbstractScope;
  consumeStep(): boolean;
  assumeCondition(condition: BranchCondition): void;
  exploreBranch(condition: BranchCondition, interpretBody?: () => AbstractValue[]): AbstractValue[];
  bindTarget(target: SyntaxNode | undefined, abstractValues: AbstractValue[], scope: AbstractScope): void;
  callFunction(
    target: AbstractValue,
    args: AbstractValue[][],
    keywordArguments?: Map<string, AbstractValue[]>,
  ): AbstractValue[];
  applyAnnotation(abstractValues: AbstractValue[], annotation: SyntaxNode | undefined): void;
}

export function resolveName(name: string, scope: AbstractScope | undefined): AbstractValue[] {
  return scope ? (scope.names.get(name) ?? resolveName(name, scope.outer)) : [];
}

/** Resolves `owner.name` in the program's classes, and binds methods to their owner. */
function resolveUserMembers(interpreter: EvaluationContext, owners: AbstractValue[], name: string): AbstractValue[] {
  return owners.flatMap((owner) => {
    if (owner.is === "class") return owner.scope.names.get(name) ?? [];
    const inputClass =
      owner.is === "input"
        ? filterByKind("class", resolveName(owner.input.className ?? "", interpreter.globals))[0]
        : undefined;
    const members =
      owner.is === "instance"
        ? resolveName(name, owner.scope)
        : filterByKind("function", inputClass?.scope.names.get(name) ?? []);
    return members.map((abstractValue) =>
      abstractValue.is === "function" ? { ...abstractValue, self: owner } : abstractValue,
    );
  });
}

function evaluateCall(interpreter: EvaluationContext, node: SyntaxNode, scope: AbstractScope): AbstractValue[] {
  const callee = getChild(node, "function");
  const argumentList = getChild(node, "arguments");
  const argumentNodes =
    argumentList?.type === "argument_list" ? argumentList.children : argumentList ? [argumentList] : [];
  const positional = argumentNodes.filter(({ type }) => !/keyword|dictionary_splat/.test(type));
  const args = positional.map((arg) => evaluateExpression(interpreter, arg, scope));
  const keywordArguments = new Map<string, AbstractValue[]>();
  for (const arg of argumentNodes.filter((candidate) => !positional.includes(candidate)))
    keywordArguments.set(
      getChild(arg, "name")?.text ?? "**",
      evaluateExpression(interpreter, arg.children.at(-1), scope),
    );
  const name = (getChild(callee, "attribute") ?? callee)?.text ?? "";
  const owners = evaluateExpression(interpreter, getChild(callee, "object"), scope);
  // If only one of the program's classes declares the method, infer that class for the input.
  const declaringClasses = filterByKind("class", [...interpreter.globals.names.values()].flat()).filter((candidate) =>
    candidate.scope.names.has(name),
  );
  if (declaringClasses.length === 1)
    for (const input of getInputs(owners)) input.className ??= declaringClasses[0]?.name;
  const targets =
    callee?.type === "attribute"
      ? resolveUserMembers(interpreter, owners, name)
      : evaluateExpression(interpreter, callee, scope);
  const userCallables = targets.filter(({ is }) => is === "function" || is === "class");
  if (userCallables.length > 0)
    return mergeValues(...userCallables.map((target) => interpreter.callFunction(target, args, keywordArguments)));
  if (name === "isinstance") recordDeclaredType(args[0] ?? [], positional[1]?.text ?? "");
  if (name === "dict" && keywordArguments.size > 0)
    return [
      {
        is: "table",
        keyed: true,
        entries: [...keywordArguments].map(([key, values]) => [[createLiteral(key)], values]),
      },
    ];
  const data = mergeValues(...args, owners).filter(({ is }) => is !== "function");
  const results = filterByKind("function", mergeValues(...args, ...keywordArguments.values())).map((callback) =>
    interpreter.callFunction(callback, [getElements(data)]),
  );
  if (name === "map") return [createSequence(results)];
  if (results.length > 0) return /^(min|max)$/.test(name) ? getElements(data) : data;
  return (callee?.type === "attribute" ? callMethod(owners, name, args) : undefined) ?? callBuiltin(name, args);
}

function evaluateComprehension(
  interpreter: EvaluationContext,
  node: SyntaxNode,
  outerScope: AbstractScope,
): AbstractValue[] {
  const scope = { names: new Map(), outer: outerScope };
  const [body, ...clauses] = node.children;
  for (const clause of clauses) {
    if (clause.type === "if_clause")
      interpreter.exploreBranch(buildTruthCondition(evaluateExpression(interpreter, clause.children[0], scope)));
    else
      interpreter.bindTarget(
        getChild(clause, "left"),
        getElements(evaluateExpression(interpreter, getChild(clause, "right"), scope)),
        scope,
      );
  }
  if (body?.type !== "pair") return [createSequence([evaluateExpression(interpreter, body, scope)])];
  return [
    {
      is: "table",
      keyed: true,
      entries: [body.children.map((side) => evaluateExpression(interpreter, side, scope)) as ContainerEntry],
    },
  ];
}

function recordTest(interpreter: EvaluationContext, condition: BranchCondition): AbstractValue {
  interpreter.exploreBranch(condition);
  return { is: "test", condition };
}

function evaluateMember(interpreter: EvaluationContext, owners: AbstractValue[], name: string): AbstractValue[] {
  const userMembers = resolveUserMembers(interpreter, owners, name);
  if (userMembers.length === 0) {
    const fields = accessAttribute(owners, name);
    const [owner] = getInputs(owners);
    const declared = filterByKind("class", resolveName(owner?.className ?? "", interpreter.globals))[0]?.fields;
    interpreter.applyAnnotation(
      fields,
      getChild(
        declared?.find((field) => getChild(field, "left")?.text === name),
        "type",
      ),
    );
    return fields;
  }
  // A method that is accessed without a call is treated as a property.
  return userMembers.flatMap((abstractValue) =>
    abstractValue.is === "function" && abstractValue.self ? interpreter.callFunction(abstractValue, []) : abstractValue,
  );
}

/** Returns the abstract values of an expression, and records on each input how it is used. */
export function evaluateExpression(
  interpreter: EvaluationContext,
  node: SyntaxNode | undefined,
  scope: AbstractScope,
): AbstractValue[] {
  if (!node || !interpreter.consumeStep()) return [];
  const value = parseLiteral(node);
  if (value !== undefined) return [createLiteral(value)];
  const evaluateChild = (child: SyntaxNode | undefined): AbstractValue[] =>
    evaluateExpression(interpreter, child, scope);
  const { type, children, tokens } = node;
  const [first, second, third] = children;
  if (/comprehension|generator_expression/.test(type)) return evaluateComprehension(interpreter, node, scope);
  switch (type) {
    case "identifier":
      return resolveName(node.text, scope);
    case "parenthesized_expression":
    case "await":
      return evaluateChild(first);
    case "list":
    case "tuple":
    case "set":
    case "expression_list":
      return [createSequence(children.map(evaluateChild))];
    case "dictionary": {
      const pairs = children.filter((child) => child.type === "pair");
      return [
        { is: "table", keyed: true, entries: pairs.map((pair) => pair.children.map(evaluateChild) as ContainerEntry) },
      ];
    }
    case "attribute":
      return evaluateMember(interpreter, evaluateChild(first), second?.text ?? "");
    case "subscript": {
      if (second?.type === "slice") return evaluateChild(first);
      const { found, present } = evaluateSubscript(
        evaluateChild(first),
        third ? [createSequence(children.slice(1).map(evaluateChild))] : evaluateChild(second),
      );
      interpreter.assumeCondition(present);
      return found;
    }
    case "call":
      return evaluateCall(interpreter, node, scope);
    case "lambda":
      return [{ is: "function", node, scope }];
    case "named_expression":
      interpreter.bindTarget(first, evaluateChild(second), scope);
      return evaluateChild(first);
    case "unary_operator": {
      const operand = evaluateChild(first);
      const [number] = getLiterals(operand);
      return typeof number === "number"
        ? [createLiteral(tokens[0] === "-" ? -number : number)]
        : evaluateArithmetic([createLiteral(0n)], tokens[0] ?? "", operand);
    }
    case "binary_operator":
      return evaluateArithmetic(evaluateChild(first), tokens[0] ?? "", evaluateChild(second));
    case "comparison_operator": {
      const operands = children.map(evaluateChild);
      const comparisons = tokens.map((operator, index) =>
        buildComparison(operands[index] ?? [], operator, operands[index + 1] ?? []),
      );
      return [{ is: "test", condition: { all: comparisons } }];
    }
    case "not_operator":
      return [{ is: "test", condition: { not: buildTruthCondition(evaluateChild(first), true) } }];
    case "boolean_operator": {
      const left = evaluateChild(first);
      const right = evaluateChild(second);
      // `a or b` may also be a value with a default.
      const isDefaultValue =
        tokens[0] === "or" && filterByKind("test", right).length === 0 && getInputs(right).length === 0;
      const operands = [buildTruthCondition(left, isDefaultValue), buildTruthCondition(right)];
      return isDefaultValue
        ? mergeValues(left, right)
        : [recordTest(interpreter, tokens[0] === "and" ? { all: operands } : { any: operands })];
    }
    case "conditional_expression": {
      const condition = buildTruthCondition(evaluateChild(second));
      return mergeValues(
        interpreter.exploreBranch(condition, () => evaluateChild(first)),
        interpreter.exploreBranch({ not: condition }, () => evaluateChild(third)),
      );
    }
    default:
      return deriveOpaqueValues(children.flatMap(evaluateChild));
  }
}
