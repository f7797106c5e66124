import { getAttribute, importModule, setMember } from "./attributes.ts";
import type { FlowState, Region } from "./state.ts";
import { getField, type SyntaxNode } from "./syntax.ts";
import {
  createValue,
  derivePossibleValue,
  deriveValue,
  type FlowValue,
  invalidateContents,
  type Scope,
} from "./values.ts";

const TRANSPARENT_DECORATOR_PATTERN = /^@(torch\.|(functools\.)?(lru_)?cache|(dataclasses\.)?dataclass|classmethod)/;
const SUPPRESSING_MANAGER_PATTERN = /\b(suppress|raises|ExitStack)\(\)$/;
const FAILING_STATEMENT_PATTERN = /^raise\b|^(sys\.)?exit\(/;
const MAX_UNROLLED_ITEMS = 16;

export function assignTarget(state: FlowState, target: SyntaxNode | undefined, value: FlowValue, scope: Scope): void {
  if (!target) return;
  const evaluateField = (field: string): FlowValue =>
    state.operations.evaluateExpression(state, getField(target, field), scope);
  if (target.type === "identifier") state.assignVariable(target.text, value, scope);
  else if (target.type === "attribute")
    setMember(state, evaluateField("object"), getField(target, "attribute")?.text, value);
  else if (target.type === "subscript") {
    const object = evaluateField("value");
    // `sys.argv[1:] = ...` and `sys.argv[0] = ...` leave the program's arguments known.
    const index = getField(target, "subscript")?.text ?? "";
    if (object === state.argv && state.isCertain && /^1? *:$/.test(index))
      state.argv = value.items && index !== ":" ? createValue({ items: [createValue(), ...value.items] }) : value;
    else if (object !== state.argv || index !== "0")
      setMember(state, object, evaluateField("subscript").constant?.toString(), value);
  } else if (target.type === "as_pattern_target") assignTarget(state, target.children[0], value, scope);
  else {
    const items = value.items?.length === target.children.length ? value.items : undefined;
    const createItem = (): FlowValue =>
      value.items ? derivePossibleValue([value]) : deriveValue([value], { repository: value.repository });
    for (const [index, child] of target.children.entries())
      assignTarget(state, child, items?.[index] ?? createItem(), scope);
  }
}

function executeImport(state: FlowState, node: SyntaxNode, scope: Scope): void {
  const sourceName = getField(node, "module_name")?.text.replace(/^\.+/, "");
  const source = sourceName === undefined ? undefined : importModule(state, sourceName);
  for (const child of node.children.filter(({ field }) => field !== "module_name")) {
    const path = getField(child, "name")?.text ?? child.text;
    const alias = getField(child, "alias")?.text;
    if (source && child.type === "wildcard_import") scope.wildcardModules = [source, ...(scope.wildcardModules ?? [])];
    else if (source) state.assignVariable(alias ?? path, getAttribute(state, source, path), scope);
    else {
      const [packageName = ""] = path.split(".");
      const module = importModule(state, path);
      state.assignVariable(alias ?? packageName, alias ? module : importModule(state, packageName), scope);
    }
  }
}

function executeDefinition(state: FlowState, node: SyntaxNode, scope: Scope, isWrapped = false): void {
  const value = createValue({ definition: { node, scope, isWrapped } });
  if (node.type === "class_definition") {
    const bases = getField(node, "superclasses")?.children ?? [];
    const inherited = bases.map((base) => state.operations.evaluateExpression(state, base, scope));
    value.members = new Map(inherited.flatMap(({ members }) => [...(members ?? [])]));
    if (inherited.some(({ repository }) => repository)) value.repository = "possible";
    state.operations.executeBlock(state, getField(node, "body"), { variables: value.members, parent: scope });
    if (value.members.has("__del__")) state.doubts.push("the agent's Python defines __del__");
  }
  state.assignVariable(getField(node, "name")?.text ?? "", value, scope);
}

/** Executes the branches of an `if` statement, starting with the first. */
function executeBranches(state: FlowState, [branch, ...rest]: SyntaxNode[], scope: Scope): void {
  if (!branch) return;
  const body = getField(branch, "consequence") ?? getField(branch, "body");
  const condition = getField(branch, "condition");
  const constant = condition ? state.operations.evaluateExpression(state, condition, scope).constant : true;
  if (constant) executeBlock(state, body, scope);
  else if (constant !== undefined) executeBranches(state, rest, scope);
  else {
    state.runInRegion({ kind: "branch", isUncertain: true }, () => executeBlock(state, body, scope));
    state.runInRegion({ kind: "branch", isUncertain: true }, () => executeBranches(state, rest, scope));
  }
}

/** Calls `executeBody` for each known element of `iterable`, or once for an unknown one. */
export function iterateValue(state: FlowState, iterable: FlowValue, executeBody: (item: FlowValue) => void): void {
  const { items, name, repository } = iterable;
  const isUnrolled = items && items.length <= MAX_UNROLLED_ITEMS;
  const control = name === "range()" ? createValue({ certain: iterable.certain }) : undefined;
  const item = { ...derivePossibleValue([iterable]), repository: repository && ("possible" as const) };
  const loop: Region = { kind: "loop", control, isUncertain: !items };
  state.runInRegion(loop, () => {
    for (const element of isUnrolled ? items : [item]) {
      // `break` and `continue` are not told apart, so later iterations may or may not run.
      if (loop.isDead) Object.assign(loop, { isDead: false, isUncertain: true });
      if (!state.isDead) executeBody(element);
    }
  });
}

function executeTry(state: FlowState, node: SyntaxNode, scope: Scope): void {
  const handlers = node.children.filter(
    (child) => child.type.startsWith("except") && !/^KeyboardInterrupt\b/.test(getField(child, "value")?.text ?? ""),
  );
  const isUncertain = handlers.some(
    ({ children }) => !FAILING_STATEMENT_PATTERN.test(children.at(-1)?.children.at(-1)?.text ?? ""),
  );
  const firstCall = state.calls.length;
  const executeClause = (type: string): void =>
    executeBlock(state, node.children.find((child) => child.type === type)?.children.at(-1), scope);
  const executeBody = (): void => executeBlock(state, getField(node, "body"), scope);
  state.runInRegion({ kind: "branch", isUncertain }, executeBody);
  const bodyCalls = state.calls.slice(firstCall);

  // The handlers and `finally` also run if the body has returned or exited.
  const deadRegions = state.regions.filter(({ isDead }) => isDead);
  for (const region of deadRegions) region.isDead = false;
  const { jumpCount } = state;
  for (const handler of handlers)
    assignTarget(state, getField(getField(handler, "value"), "alias"), createValue({ name: "Exception()" }), scope);
  const handlerRegions = handlers.map(({ children }) =>
    state.runInRegion({ kind: "branch", isUncertain: true }, () => executeBlock(state, children.at(-1), scope)),
  );
  let isSwallowed = state.jumpCount > jumpCount || handlerRegions.some(({ hasFailed }) => !hasFailed);
  if (deadRegions.length === 0) state.runInRegion({ kind: "branch", isUncertain }, () => executeClause("else_clause"));
  const jumpCountBeforeFinally = state.jumpCount;
  executeClause("finally_clause");
  isSwallowed ||= state.jumpCount > jumpCountBeforeFinally;
  for (const region of deadRegions) region.isDead = true;
  if (isSwallowed) for (const call of bodyCalls) call.isSwallowed = true;
}

function executeWith(state: FlowState, node: SyntaxNode, scope: Scope): void {
  let isSwallowed = false;
  for (const item of node.children[0]?.children ?? []) {
    const expression = item.children[0];
    const alias = getField(expression, "alias");
    const manager = state.operations.evaluateExpression(state, alias ? expression?.children[0] : expression, scope);
    assignTarget(state, alias, manager, scope);
    isSwallowed ||= !manager.name || SUPPRESSING_MANAGER_PATTERN.test(manager.name);
  }
  const region: Region = { kind: "branch", isSwallowed, isUncertain: isSwallowed };
  state.runInRegion(region, () => executeBlock(state, getField(node, "body"), scope));
}

function executeStatement(state: FlowState, node: SyntaxNode, scope: Scope): void {
  const evaluate = (child: SyntaxNode | undefined): FlowValue =>
    state.operations.evaluateExpression(state, child, scope);
  const executeBody = (): void => executeBlock(state, getField(node, "body"), scope);
  const executeElse = (): unknown =>
    state.runInRegion({ kind: "branch", isUncertain: true }, () =>
      executeBlock(state, getField(getField(node, "alternative"), "body"), scope),
    );
  switch (node.type) {
    case "import_statement":
    case "import_from_statement":
      executeImport(state, node, scope);
      break;
    case "function_definition":
    case "class_definition":
      executeDefinition(state, node, scope);
      break;
    case "decorated_definition": {
      const isWrapped = node.children.slice(0, -1).some(({ text }) => !TRANSPARENT_DECORATOR_PATTERN.test(text));
      for (const decorator of node.children.slice(0, -1)) evaluate(decorator.children[0]);
      executeDefinition(state, node.children.at(-1) as SyntaxNode, scope, isWrapped);
      break;
    }
    case "if_statement":
      executeBranches(state, [node, ...node.children.filter(({ field }) => field === "alternative")], scope);
      break;
    case "for_statement":
      iterateValue(state, evaluate(getField(node, "right")), (item) => {
        assignTarget(state, getField(node, "left"), item, scope);
        executeBody();
      });
      executeElse();
      break;
    case "while_statement": {
      const { constant } = evaluate(getField(node, "condition"));
      if (constant || constant === undefined) state.runInRegion({ kind: "loop", isUncertain: !constant }, executeBody);
      executeElse();
      break;
    }
    case "try_statement":
      executeTry(state, node, scope);
      break;
    case "with_statement":
      executeWith(state, node, scope);
      break;
    case "return_statement": {
      const value = evaluate(node.children[0]);
      const region = state.regions.findLast(({ kind }) => kind === "function");
      if (region) region.result = state.combineAssignment(region.result, value);
      state.leaveRegion("function");
      break;
    }
    case "break_statement":
    case "continue_statement":
      state.leaveRegion("loop");
      break;
    case "raise_statement": {
      const exception = node.children[0] && evaluate(node.children[0]);
      // An exception of unknown class may be a SystemExit. A call of SystemExit has already been handled.
      if (
        !exception ||
        /(Error|Exception|Interrupt)(\(\))?$/.test(
          exception.name ?? (exception.isAgentInstance ? node.text.replace(/\(.*/s, "") : ""),
        )
      )
        state.raiseError();
      else if (!state.isDead) state.leaveRegion("program");
      break;
    }
    case "global_statement":
    case "nonlocal_statement":
      scope.outerNames = new Set([...(scope.outerNames ?? []), ...node.children.map(({ text }) => text)]);
      break;
    case "delete_statement":
      for (const target of node.children[0]?.type === "expression_list" ? node.children[0].children : node.children) {
        if (target.type === "identifier") assignTarget(state, target, createValue(), scope);
        else invalidateContents(evaluate(target.children[0]));
      }
      break;
    case "match_statement":
      for (const clause of getField(node, "body")?.children ?? [])
        state.runInRegion({ kind: "branch", isUncertain: true }, () =>
          executeBlock(state, clause.children.at(-1), scope),
        );
      break;
    default:
      for (const child of node.children) evaluate(child);
  }
}

export function executeBlock(state: FlowState, block: SyntaxNode | undefined, scope: Scope): void {
  for (const statement of block?.children ?? []) if (!state.isDead) executeStatement(state, statement, scope);
}
