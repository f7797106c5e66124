import {
  type AbstractScope,
  type AbstractValue,
  buildComparison,
  buildTruthCondition,
  createLiteral,
  createSequence,
  evaluateArithmetic,
  evaluateSubscript,
  filterByKind,
  getElements,
  getInputs,
  mergeValues,
} from "./abstract-values.ts";
import { recordDeclaredType } from "./builtins.ts";
import { type EvaluationContext, evaluateExpression } from "./expressions.ts";
import { type BranchCondition, UNKNOWN_CONDITION } from "./input-usage.ts";
import { getChild, listDescendants, parseLiteral, parseParameters, type SyntaxNode } from "./syntax-tree.ts";

const MAX_STEPS = 50_000;
const MAX_BRANCH_CONDITIONS = 400;
const EXIT_STATEMENT_PATTERN = /^(return|raise|continue|break)_statement$/;

export const unwrapDecorators = (node: SyntaxNode): SyntaxNode => getChild(node, "definition") ?? node;

/**
 * Traces inputs through a program's variables, containers, wrappers and functions without running it. Every branch is
 * explored once. It only proposes test values, so an imprecise result cannot cause a false finding.
 */
export class AbstractInterpreter implements EvaluationContext {
  readonly globals: AbstractScope = { names: new Map() };
  /** The path condition of each branch. */
  readonly branchConditions: BranchCondition[] = [];
  /**
   * The conditions that hold at the current statement. After the entry point returns, those for reaching the end of its
   * body.
   */
  pathConditions: BranchCondition[] = [];
  #stepCount = 0;
  /** Inside a branch, an assignment adds to a name's abstract values instead of replacing them. */
  #branchDepth = 0;
  #returnValues: AbstractValue[] = [];
  readonly #activeFunctions = new Set<SyntaxNode>();

  consumeStep(): boolean {
    return this.#stepCount++ < MAX_STEPS;
  }

  assumeCondition(condition: BranchCondition): void {
    this.pathConditions.push(condition);
  }

  exploreBranch(condition: BranchCondition, interpretBody: () => AbstractValue[] = () => []): AbstractValue[] {
    const previousConditions = this.pathConditions;
    this.pathConditions = [...previousConditions, condition];
    if (this.branchConditions.length < MAX_BRANCH_CONDITIONS)
      this.branchConditions.push({ all: this.pathConditions.toReversed() });
    this.#branchDepth++;
    const result = interpretBody();
    this.#branchDepth--;
    this.pathConditions = previousConditions;
    return result;
  }

  bindTarget(target: SyntaxNode | undefined, abstractValues: AbstractValue[], scope: AbstractScope): void {
    if (!target) return;
    const [first, second] = target.children;
    if (target.type === "identifier") {
      // An assignment such as `age = row[0]` is the only source of a name for an indexed element.
      for (const input of getInputs(abstractValues)) input.name ||= target.text;
      scope.names.set(
        target.text,
        mergeValues(abstractValues, this.#branchDepth > 0 ? (scope.names.get(target.text) ?? []) : []),
      );
    } else if (target.type === "attribute") {
      for (const instance of filterByKind("instance", evaluateExpression(this, first, scope)))
        this.bindTarget(second, abstractValues, instance.scope);
    } else if (target.type === "subscript") {
      const keys = evaluateExpression(this, second, scope);
      for (const { entries } of filterByKind("table", evaluateExpression(this, first, scope)))
        entries.push([keys, abstractValues]);
    } else {
      for (const [index, child] of target.children.entries())
        this.bindTarget(child, evaluateSubscript(abstractValues, [createLiteral(BigInt(index))]).found, scope);
    }
  }

  /** Calls a function or class that the program defines. `keywordArguments` holds a `**` splat under the key "**". */
  callFunction(
    target: AbstractValue,
    args: AbstractValue[][],
    keywordArguments = new Map<string, AbstractValue[]>(),
  ): AbstractValue[] {
    if (target.is === "class") return this.#constructInstance(target, args, keywordArguments);
    if (target.is !== "function" || this.#activeFunctions.has(target.node)) return [];
    const scope: AbstractScope = { names: new Map(), outer: target.scope };
    const parameters = parseParameters(target.node);
    const positionalArguments =
      target.self && /^(self|cls)$/.test(parameters[0]?.name ?? "") ? [[target.self], ...args] : args;
    for (const [index, { name, passed, annotation, defaultValue }] of parameters.entries()) {
      const lookUpSplatArgument = (): AbstractValue[] =>
        evaluateSubscript(keywordArguments.get("**") ?? [], [createLiteral(name)]).found;
      const abstractValues =
        keywordArguments.get(name) ??
        (passed === "*"
          ? [createSequence(positionalArguments.slice(index))]
          : (positionalArguments[index] ?? lookUpSplatArgument()));
      this.applyAnnotation(abstractValues, annotation);
      scope.names.set(name, mergeValues(abstractValues, evaluateExpression(this, defaultValue, target.scope)));
    }
    const callerState = { returned: this.#returnValues, branches: this.#branchDepth, path: this.pathConditions };
    [this.#returnValues, this.#branchDepth, this.pathConditions] = [[], 0, [...this.pathConditions]];
    this.#activeFunctions.add(target.node);
    const body = getChild(target.node, "body");
    const result = mergeValues(
      target.node.type === "lambda" ? evaluateExpression(this, body, scope) : this.interpretStatement(body, scope),
      this.#returnValues,
    );
    this.#activeFunctions.delete(target.node);
    [this.#returnValues, this.#branchDepth] = [callerState.returned, callerState.branches];
    if (this.#activeFunctions.size > 0) this.pathConditions = callerState.path;
    return result;
  }

  applyAnnotation(abstractValues: AbstractValue[], annotation: SyntaxNode | undefined): void {
    if (!annotation) return;
    recordDeclaredType(abstractValues, annotation.text);
    const [annotatedClass] = filterByKind(
      "class",
      (annotation.text.match(/\w+/g) ?? []).flatMap((name) => this.globals.names.get(name) ?? []),
    );
    for (const input of annotatedClass ? getInputs(abstractValues) : [])
      (input.usedKinds.has("list") ? input.getElement() : input).className = annotatedClass?.name;
  }

  interpretStatement(node: SyntaxNode | undefined, scope: AbstractScope): AbstractValue[] {
    if (!node || !this.consumeStep()) return [];
    const evaluateField = (role: string): AbstractValue[] => evaluateExpression(this, getChild(node, role), scope);
    const { type, children } = node;
    if (type === "function_definition")
      this.bindTarget(getChild(node, "name"), [{ is: "function", node, scope }], scope);
    else if (type === "class_definition") this.#defineClass(node, scope);
    else if (type === "if_statement") this.#interpretIfStatement(node, scope);
    else if (type === "match_statement") this.#interpretMatch(node, scope);
    else if (type === "assignment")
      this.bindTarget(
        getChild(node, "left"),
        getChild(node, "right") ? this.interpretStatement(getChild(node, "right"), scope) : [],
        scope,
      );
    else if (type === "augmented_assignment")
      this.bindTarget(
        getChild(node, "left"),
        evaluateArithmetic(evaluateField("left"), node.tokens[0]?.slice(0, -1) ?? "", evaluateField("right")),
        scope,
      );
    else if (type === "return_statement")
      this.#returnValues = mergeValues(evaluateExpression(this, children[0], scope), this.#returnValues);
    else if (type === "assert_statement")
      this.assumeCondition(buildTruthCondition(evaluateExpression(this, children[0], scope)));
    else if (type === "for_statement" || type === "while_statement") {
      this.bindTarget(getChild(node, "left"), getElements(evaluateField("right")), scope);
      this.exploreBranch(buildTruthCondition(evaluateField("condition")), () =>
        this.interpretStatement(getChild(node, "body"), scope),
      );
      this.interpretStatement(getChild(node, "alternative"), scope);
    } else if (type === "except_clause")
      this.exploreBranch(UNKNOWN_CONDITION, () => this.interpretStatement(children.at(-1), scope));
    else if (/^(module|block|decorated_definition)$|_statement$|_clause$/.test(type))
      for (const child of children) this.interpretStatement(child, scope);
    else return evaluateExpression(this, node, scope);
    return [];
  }

  #interpretIfStatement(node: SyntaxNode, scope: AbstractScope): void {
    const previousConditions = this.pathConditions;
    const exitGuards: BranchCondition[] = [];
    this.pathConditions = [...previousConditions];
    for (const clause of [node, ...node.children.filter(({ fieldName }) => fieldName === "alternative")]) {
      const test = getChild(clause, "condition");
      const body = getChild(clause, "consequence") ?? getChild(clause, "body");
      const condition = test ? buildTruthCondition(evaluateExpression(this, test, scope)) : UNKNOWN_CONDITION;
      if (EXIT_STATEMENT_PATTERN.test(body?.children.at(-1)?.type ?? ""))
        exitGuards.push({ not: { all: [condition, ...this.pathConditions.slice(previousConditions.length)] } });
      this.exploreBranch(condition, () => this.interpretStatement(body, scope));
      if (test) this.assumeCondition({ not: condition });
    }
    this.pathConditions = [...previousConditions, ...exitGuards];
  }

  #interpretMatch(node: SyntaxNode, scope: AbstractScope): void {
    const subjects = node.children
      .filter(({ fieldName }) => fieldName === "subject")
      .flatMap((child) => evaluateExpression(this, child, scope));
    const matched = [...subjects, ...getElements(filterByKind("table", subjects))];
    for (const clause of getChild(node, "body")?.children ?? []) {
      const patterns = clause.children
        .filter(({ type }) => type === "case_pattern")
        .flatMap((child) => listDescendants(child));
      for (const name of patterns.filter(({ type }) => type === "identifier")) this.bindTarget(name, matched, scope);
      const values = patterns.map(parseLiteral).filter((value) => value !== undefined);
      const guard = buildTruthCondition(evaluateExpression(this, getChild(clause, "guard")?.children[0], scope));
      const condition = { all: [buildComparison(matched, "==", values.map(createLiteral)), guard] };
      this.exploreBranch(condition, () => this.interpretStatement(getChild(clause, "consequence"), scope));
    }
  }

  #defineClass(node: SyntaxNode, outer: AbstractScope): void {
    const name = getChild(node, "name")?.text ?? "";
    const body = getChild(node, "body");
    const scope: AbstractScope = { names: new Map(), outer };
    this.interpretStatement(body, scope);
    const assigned =
      body?.children.flatMap(({ children: [first] }) => (first?.type === "assignment" ? first : [])) ?? [];
    if (/Enum\b/.test(getChild(node, "superclasses")?.text ?? "")) {
      for (const member of assigned.map((child) => getChild(child, "left")?.text ?? ""))
        scope.names.set(member, [createLiteral({ type: "object", name: `${name}.${member}` })]);
    }
    outer.names.set(name, [{ is: "class", name, scope, fields: assigned.filter((child) => getChild(child, "type")) }]);
  }

  #constructInstance(
    target: Extract<AbstractValue, { is: "class" }>,
    args: AbstractValue[][],
    keywordArguments: Map<string, AbstractValue[]>,
  ): AbstractValue[] {
    const self: AbstractValue = { is: "instance", scope: { names: new Map(), outer: target.scope } };
    const [initializer] = filterByKind("function", target.scope.names.get("__init__") ?? []);
    if (initializer) this.callFunction({ ...initializer, self }, args, keywordArguments);
    for (const [index, field] of initializer ? [] : target.fields.entries()) {
      const abstractValues = keywordArguments.get(getChild(field, "left")?.text ?? "") ?? args[index];
      if (abstractValues) this.bindTarget(getChild(field, "left"), abstractValues, self.scope);
      this.applyAnnotation(abstractValues ?? [], getChild(field, "type"));
    }
    return [self];
  }
}
