import { getAttribute } from "./attributes.ts";
import { callModelledFunction } from "./library-calls.ts";
import type { FlowState, Region } from "./state.ts";
import { getField, walkTree } from "./syntax.ts";
import {
  type CallArguments,
  createValue,
  derivePossibleValue,
  deriveValue,
  type FlowValue,
  isImportedName,
  packArguments,
  type Scope,
} from "./values.ts";

const MAX_CALL_DEPTH = 12;
/** These call their first argument before they return, and raise its exceptions. */
const SYNCHRONOUS_RUNNER_PATTERN = /multiprocessing\.(spawn|.*Pool\(\)\.(map|starmap|apply))$/;
const CONCURRENT_RUNNER_PATTERN = /thread|process|concurrent|asyncio/i;
/** The repository's functions that usually parse `sys.argv`. */
const ENTRY_POINT_PATTERN = /(main|cli|run|parse\w*|_args|_opts?)$/i;
const FILE_ACCESS_PATTERN = /^((io\.)?open|pathlib\.Path)$/;
/** Builtins whose result contains their arguments. The others, such as `len` and `min`, compute a different value. */
const CONTAINER_BUILTIN_PATTERN = /^(open|sorted|set|dict|zip|enumerate)$/;

function bindParameters(state: FlowState, callee: Required<FlowValue>["definition"], args: CallArguments): Scope {
  const positional = [...args.positional];
  const keywords = new Map(args.keywords);
  const variables = new Map<string, FlowValue>();
  for (const parameter of getField(callee.node, "parameters")?.children ?? []) {
    const [, stars, name] = /^(\**)(\w*)/.exec(parameter.text) ?? [];
    if (!name) continue;
    if (stars === "*") variables.set(name, createValue({ items: positional.splice(0) }));
    else if (stars) variables.set(name, createValue({ members: new Map(keywords) }));
    else {
      const value = positional.shift() ?? keywords.get(name);
      const fallback = getField(parameter, "value");
      keywords.delete(name);
      const evaluateDefault = (): FlowValue =>
        fallback
          ? state.operations.evaluateExpression(state, fallback, callee.scope)
          : derivePossibleValue([packArguments(args)]);
      variables.set(name, value ?? evaluateDefault());
    }
  }
  return { variables, parent: callee.scope };
}

function instantiateClass(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue {
  const instance = createValue({
    members: new Map(callee.members),
    isAgentInstance: true,
    repository: callee.repository,
  });
  if (callee.repository) state.recordCall(callee, args);
  if (instance.members?.has("__init__")) callValue(state, getAttribute(state, instance, "__init__"), args);
  else {
    // A dataclass assigns its arguments to its fields.
    instance.possible = derivePossibleValue(args.positional).possible;
    for (const [name, value] of args.keywords) instance.members?.set(name, value);
  }
  return instance;
}

function callDefinition(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue {
  const { definition, receiver } = callee;
  if (!definition || state.regions.filter(({ kind }) => kind === "function").length >= MAX_CALL_DEPTH)
    throw new RangeError("The analysis exceeded MAX_CALL_DEPTH.");
  const { node, isWrapped } = definition;
  if (node.type === "class_definition") return instantiateClass(state, callee, args);
  // A decorator such as click's or hydra's passes the program's arguments.
  const isCommand = isWrapped && args.positional.length === 0;
  const positional = isCommand ? [derivePossibleValue([state.argv])] : args.positional;
  const scope = bindParameters(state, definition, {
    ...args,
    positional: receiver ? [receiver, ...positional] : positional,
  });
  const body = getField(node, "body");
  const isLazy =
    node.operator.startsWith("async") ||
    (/\byield\b/.test(node.text) && walkTree(node).some(({ type }) => type === "yield"));
  const region: Region = { kind: "function" };
  state.runInRegion({ kind: "branch", isUncertain: isLazy || isWrapped, isSwallowed: isWrapped }, () =>
    state.runInRegion(region, () => {
      if (node.type === "lambda") region.result = state.operations.evaluateExpression(state, body, scope);
      else state.operations.executeBlock(state, body, scope);
    }),
  );
  if (isLazy || isWrapped) return derivePossibleValue([...scope.variables.values(), region.result ?? createValue()]);
  // A function that may have returned early may also have reached its end.
  const result = region.result ?? createValue({ constant: null });
  return region.isUncertain && !region.isDead ? derivePossibleValue([result]) : result;
}

/** Analyzes the agent's and the repository's functions that are passed to a function whose code is unknown. */
function callCallbacks(state: FlowState, name: string, args: CallArguments): void {
  const values = [...args.positional, ...args.keywords.values()];
  const isSynchronous = SYNCHRONOUS_RUNNER_PATTERN.test(name) && values[1]?.items?.length !== 0;
  const isSwallowed = !isSynchronous && CONCURRENT_RUNNER_PATTERN.test(name);
  for (const callback of values.filter((value) => value.definition || (value.repository && isImportedName(value)))) {
    const input = derivePossibleValue(values.filter((value) => value !== callback));
    state.runInRegion({ kind: "branch", isUncertain: !isSynchronous, isSwallowed }, () =>
      callValue(state, callback, { positional: [input], keywords: new Map() }),
    );
  }
}

function callRepository(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue {
  const name = callee.name ?? "";
  const isLibraryAlias = isImportedName(callee) && !state.environment.isRepositoryDefinition(name);
  const repository = isLibraryAlias ? "possible" : callee.repository;
  const argv = deriveValue(state.getArguments());
  const implicitInput = ENTRY_POINT_PATTERN.test(name) ? argv : derivePossibleValue([argv]);
  const target = deriveValue([callee, implicitInput, createValue({ certain: new Set([name]) })], { name });
  state.recordCall(target, args, repository);
  return deriveValue([target, packArguments(args)], { name: `${name}()`, repository });
}

export function callValue(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue {
  if (callee.definition) return callDefinition(state, callee, args);
  const method = callee.isAgentInstance && ["__call__", "forward"].find((name) => callee.members?.has(name));
  if (method) return callValue(state, getAttribute(state, callee, method), args);
  const modelledResult = callee.repository ? undefined : callModelledFunction(state, callee, args);
  if (modelledResult) return modelledResult;
  const { name = "", receiver } = callee;
  if (callee.repository) {
    const result = callRepository(state, callee, args);
    const callbacks = [...args.positional, ...args.keywords.values()].filter(({ definition }) => definition);
    callCallbacks(state, "", { positional: callbacks, keywords: new Map() });
    return result;
  }

  state.recordCall(callee, args);
  callCallbacks(state, name, args);
  const inputs = [callee, packArguments(args), createValue({ certain: new Set([name]) })];
  // A method may store its arguments in its object.
  if (receiver && !isImportedName(receiver))
    receiver.possible = receiver.possible.union(derivePossibleValue(inputs).possible);
  const isComputed = !name.includes(".") && !CONTAINER_BUILTIN_PATTERN.test(name);
  const hasRepositoryInput = [...args.positional, ...args.keywords.values()].some(({ repository }) => repository);
  const path = FILE_ACCESS_PATTERN.test(name) ? args.positional[0]?.constant?.toString() : undefined;
  return {
    ...(isComputed ? derivePossibleValue(inputs) : deriveValue(inputs)),
    name: `${name}()`,
    repository: hasRepositoryInput ? "possible" : undefined,
    path: path ?? (/\.(open|read|read_text)$/.test(name) ? callee.path : undefined),
  };
}
