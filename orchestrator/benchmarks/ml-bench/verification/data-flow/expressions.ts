import { createNamedValue, getAttribute, getItem } from "./attributes.ts";
import type { FlowState } from "./state.ts";
import { assignTarget, iterateValue } from "./statements.ts";
import { getField, type SyntaxNode } from "./syntax.ts";
import {
  type CallArguments,
  type Constant,
  createConstant,
  createValue,
  derivePossibleValue,
  deriveValue,
  type FlowValue,
  invalidateContents,
  mergeValues,
  type Scope,
} from "./values.ts";

const MAX_STEPS = 50_000;
const MAX_TEXT_LENGTH = 10_000;
const KEYWORD_CONSTANTS: Record<string, Constant> = { true: true, false: false, none: null };
const NUMERIC_OPERATIONS: Record<string, (a: number, b: number) => Constant> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "//": (a, b) => Math.floor(a / b),
  "**": (a, b) => a ** b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
};

function concatenateValues(parts: FlowValue[]): FlowValue {
  const text = parts.map(({ constant }) => constant).join("");
  const isConstant = parts.every(({ constant }) => constant !== undefined) && text.length <= MAX_TEXT_LENGTH;
  return isConstant ? createConstant(text) : deriveValue(parts);
}

function applyOperator(operator: string, left: FlowValue, right: FlowValue): FlowValue {
  const a = left.constant;
  const b = right.constant;
  if (a !== undefined && b !== undefined && /^(==|!=|is|is not)$/.test(operator))
    return createValue({ constant: (a === b) === /^(==|is)$/.test(operator) });
  const operation = NUMERIC_OPERATIONS[operator];
  if (typeof a === "number" && typeof b === "number" && operation) return createConstant(operation(a, b));
  if (operator === "+" && typeof a === "string") return concatenateValues([left, right]);
  if (operator === "+" && left.items && right.items) return createValue({ items: [...left.items, ...right.items] });
  if (a === 0 || b === 0 || /[<>=]|\b(in|is)\b/.test(operator)) return derivePossibleValue([left, right]);
  // Arithmetic changes a number, but the result still depends on a tensor or a string.
  return deriveValue(
    [left, right].map((side) => (typeof side.constant === "number" ? derivePossibleValue([side]) : side)),
  );
}

function resolveName(state: FlowState, name: string, scope: Scope): FlowValue {
  const variable = state.findVariable(name, scope);
  if (variable) return variable;
  for (let current: Scope | undefined = scope; current; current = current.parent) {
    const module = current.wildcardModules?.find(
      ({ members, repository, name: moduleName }) =>
        members?.has(name) || (repository && state.environment.isRepositoryDefinition(`${moduleName}.${name}`)),
    );
    if (module) return getAttribute(state, module, name);
  }
  return createNamedValue(state, name);
}

/** Evaluates the elements of an argument list, a sequence or a dictionary. */
function evaluateElements(state: FlowState, nodes: SyntaxNode[], scope: Scope): CallArguments {
  const result: CallArguments = { positional: [], keywords: new Map() };
  for (const node of nodes) {
    const hasKey = node.type === "keyword_argument" || node.type === "pair";
    const key =
      node.type === "pair" ? evaluateExpression(state, node.children[0], scope).constant : node.children[0]?.text;
    const value = evaluateExpression(state, hasKey || node.type.endsWith("splat") ? node.children.at(-1) : node, scope);
    if (hasKey && key !== undefined) result.keywords.set(String(key), value);
    else if (node.type === "list_splat" && value.items) result.positional.push(...value.items);
    else if (node.type === "dictionary_splat" && value.members)
      for (const [name, member] of value.members) result.keywords.set(name, member);
    else result.positional.push(value);
  }
  return result;
}

function evaluateComprehension(state: FlowState, node: SyntaxNode, scope: Scope): FlowValue {
  const [body, ...clauses] = node.children;
  const innerScope: Scope = { variables: new Map(), parent: scope };
  const results: FlowValue[] = [];
  const evaluateClauses = ([clause, ...rest]: SyntaxNode[]): void => {
    if (!clause) {
      const value = evaluateExpression(state, body, innerScope);
      results.push(state.isCertain ? value : derivePossibleValue([value]));
    } else if (clause.type === "if_clause") {
      evaluateExpression(state, clause.children[0], innerScope);
      state.runInRegion({ kind: "branch", isUncertain: true }, () => evaluateClauses(rest));
    } else {
      iterateValue(state, evaluateExpression(state, getField(clause, "right"), innerScope), (item) => {
        assignTarget(state, getField(clause, "left"), item, innerScope);
        evaluateClauses(rest);
      });
    }
  };
  // A generator expression runs only if something consumes it.
  state.runInRegion({ kind: "branch", isUncertain: node.type === "generator_expression" }, () =>
    evaluateClauses(clauses),
  );
  return deriveValue(results);
}

function evaluateConditionally(state: FlowState, node: SyntaxNode | undefined, scope: Scope): FlowValue {
  let value = createValue();
  state.runInRegion({ kind: "branch", isUncertain: true }, () => {
    value = evaluateExpression(state, node, scope);
  });
  return value;
}

export function evaluateExpression(state: FlowState, node: SyntaxNode | undefined, scope: Scope): FlowValue {
  if (++state.stepCount > MAX_STEPS) throw new RangeError("The analysis exceeded MAX_STEPS.");
  if (!node || state.isDead) return createValue({ constant: null });
  const evaluate = (child: SyntaxNode | undefined): FlowValue => evaluateExpression(state, child, scope);
  const { type, text, operator, children } = node;
  const [first, second, third] = children;
  if (type in KEYWORD_CONSTANTS) return createConstant(KEYWORD_CONSTANTS[type] ?? null);
  if (/comprehension$|^generator_expression$/.test(type)) return evaluateComprehension(state, node, scope);
  switch (type) {
    case "identifier":
      return resolveName(state, text, scope);
    case "integer":
    case "float":
      return createConstant(Number(text.replaceAll("_", "")));
    case "string_content":
      return createConstant(text.replace(/\\[nt]/g, " "));
    case "string":
      return concatenateValues(children.slice(1, -1).map(evaluate));
    case "concatenated_string":
      return concatenateValues(children.map(evaluate));
    case "interpolation":
    case "parenthesized_expression":
    case "await":
      return evaluate(first);
    case "list":
    case "tuple":
    case "set":
    case "expression_list":
      return createValue({ items: evaluateElements(state, children, scope).positional });
    case "dictionary": {
      const { positional, keywords } = evaluateElements(state, children, scope);
      const dictionary = createValue({ members: keywords });
      if (positional.length > 0) invalidateContents(dictionary, positional);
      return dictionary;
    }
    case "attribute":
      return getAttribute(state, evaluate(first), second?.text ?? "");
    case "subscript": {
      const object = evaluate(first);
      const start = /^(\d+) *:$/.exec(second?.text ?? "")?.[1];
      if (object.items && start) return createValue({ items: object.items.slice(Number(start)) });
      return getItem(object, third ? deriveValue(children.slice(1).map(evaluate)) : evaluate(second));
    }
    case "call": {
      const callee = evaluate(first);
      const nodes = second?.type === "argument_list" ? second.children : children.slice(1);
      const args = evaluateElements(state, nodes, scope);
      return state.isDead ? createValue() : state.operations.callValue(state, callee, args);
    }
    case "lambda":
      return createValue({ definition: { node, scope } });
    case "assignment":
    case "named_expression": {
      const right = getField(node, "right") ?? getField(node, "value");
      const value = evaluate(right);
      if (right) assignTarget(state, first, value, scope);
      return value;
    }
    case "augmented_assignment": {
      const value = applyOperator(operator.slice(0, -1), evaluate(first), evaluate(second));
      assignTarget(state, first, value, scope);
      return value;
    }
    case "binary_operator":
    case "comparison_operator":
      return third
        ? derivePossibleValue(children.map(evaluate))
        : applyOperator(operator, evaluate(first), evaluate(second));
    case "unary_operator":
    case "not_operator": {
      const operand = evaluate(first);
      if (operator === "not" && operand.constant !== undefined) return createValue({ constant: !operand.constant });
      const isNegation = operator === "-" && typeof operand.constant === "number";
      return isNegation ? createConstant(-Number(operand.constant)) : derivePossibleValue([operand]);
    }
    case "boolean_operator": {
      const left = evaluate(first);
      if (left.constant === undefined) return mergeValues(left, evaluateConditionally(state, second, scope));
      return Boolean(left.constant) === (operator === "and") ? evaluate(second) : left;
    }
    case "conditional_expression": {
      const { constant } = evaluate(second);
      if (constant !== undefined) return evaluate(constant ? first : third);
      return mergeValues(evaluateConditionally(state, first, scope), evaluateConditionally(state, third, scope));
    }
    default:
      return derivePossibleValue(children.map(evaluate));
  }
}
