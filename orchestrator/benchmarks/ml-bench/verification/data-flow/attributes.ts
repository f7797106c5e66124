import type { FlowState } from "./state.ts";
import type { SyntaxNode } from "./syntax.ts";
import {
  convertData,
  createConstant,
  createValue,
  derivePossibleValue,
  deriveValue,
  type FlowValue,
  invalidateContents,
  isImportedName,
} from "./values.ts";

/** Names with which a program can replace code or end itself in ways that the analysis does not follow. */
const REFLECTION_PATTERN =
  /^(ctypes|builtins|__builtins__|atexit|gc\.get_\w+|mock|unittest\.mock|pickle\.loads|marshal|importlib\.(reload|util|machinery)|signal\.(signal|raise_signal|pthread_kill)|sys\.(modules|meta_path|path_hooks|set(trace|profile)|addaudithook|_getframe|excepthook)|os\.(exec|fork|kill)\w*|posix|eval|globals|locals)$|\.__(code|globals|dict|class|defaults|builtins|setattr|getattribute)__$/;

export function createNamedValue(state: FlowState, name: string, properties: Partial<FlowValue> = {}): FlowValue {
  if (REFLECTION_PATTERN.test(name)) state.doubts.push(`the agent's Python uses ${name}`);
  if (name === "sys.argv") return state.argv;
  if (name === "os.environ")
    return state.modules.getOrInsertComputed(name, () => convertData(state.environment.variables));
  return createValue({ ...properties, name });
}

export function executeModule(state: FlowState, root: SyntaxNode, name: string): FlowValue {
  const variables = new Map([["__name__", createValue({ constant: name })]]);
  const module = createValue({ members: variables });
  state.modules.set(name, module);
  state.operations.executeBlock(state, root, { variables });
  return module;
}

export function importModule(state: FlowState, name: string): FlowValue {
  const { environment, modules } = state;
  if (environment.isRepositoryModule(name)) {
    if (environment.runsOnImport(name)) modules.getOrInsertComputed(name, () => state.recordScript(`${name}.py`, true));
    return createValue({ name, repository: "certain" });
  }
  const root = environment.findAgentModule(name);
  return root ? (modules.get(name) ?? executeModule(state, root, name)) : createNamedValue(state, name);
}

export function getAttribute(state: FlowState, object: FlowValue, attribute: string): FlowValue {
  const member = object.members?.get(attribute);
  if (member) return member.definition && object.isAgentInstance ? { ...member, receiver: object } : member;
  const name = `${object.name ?? "()"}.${attribute}`;
  const { findAgentModule, runsOnImport } = state.environment;
  if (isImportedName(object) && (findAgentModule(name) || runsOnImport(name))) return importModule(state, name);
  const repository = attribute.startsWith("__") && attribute !== "__call__" ? undefined : object.repository;
  const contents = object.members && !object.repository ? derivePossibleValue([object]) : deriveValue([object]);
  return createNamedValue(state, name, { ...contents, repository, receiver: object, path: object.path });
}

export function getItem(object: FlowValue, key: FlowValue): FlowValue {
  const { constant } = key;
  const item = typeof constant === "number" ? object.items?.at(constant) : undefined;
  const member = constant === undefined ? undefined : object.members?.get(String(constant));
  if (item ?? member) return item ?? (member as FlowValue);
  if (typeof object.constant === "string" && typeof constant === "number")
    return createConstant(object.constant.at(constant) ?? "");
  if (object.items || object.members || object.constant !== undefined) return derivePossibleValue([object]);
  return deriveValue([object, key], { repository: object.repository, name: `${object.name ?? ""}()` });
}

/** Assigns an attribute or an item. `key` is undefined unless it is a constant. */
export function setMember(state: FlowState, object: FlowValue, key: string | undefined, value: FlowValue): void {
  if (object.name === "sys" && key === "argv") {
    state.argv = state.combineAssignment(state.argv, value);
    return;
  }
  if (object === state.modules.get("os.environ") && key !== undefined)
    state.exportedVariables.set(key, state.isCertain ? value : derivePossibleValue([value]));
  const isCode = value.definition !== undefined || (isImportedName(value) && value.constant === undefined);
  const isRepositoryCode = object.repository && (isImportedName(object) || isCode);
  if (isRepositoryCode || (isImportedName(object) && isCode && !/^sys\.std/.test(`${object.name}.${key}`)))
    state.doubts.push(`the agent's Python replaces ${(object.name ?? "").replaceAll("()", "")}.${key ?? "*"}`);
  if (key === undefined || object.items) invalidateContents(object, [value]);
  else {
    object.members ??= new Map();
    const previous = object.members.get(key) ?? createValue();
    object.members.set(key, state.combineAssignment(previous, value));
  }
}
