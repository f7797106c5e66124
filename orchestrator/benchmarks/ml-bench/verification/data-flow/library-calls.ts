import { getOptionValue } from "../command-line.ts";
import { getAttribute, importModule, setMember } from "./attributes.ts";
import type { FlowState } from "./state.ts";
import {
  type CallArguments,
  convertData,
  createConstant,
  createValue,
  derivePossibleValue,
  deriveValue,
  type FlowValue,
  invalidateContents,
  packArguments,
} from "./values.ts";

/** Returns the call's result, or `undefined` to treat it as a call of an unknown library function. */
type CallModel = (state: FlowState, args: CallArguments, callee: FlowValue) => FlowValue | undefined;

function parseWords(text: string): FlowValue {
  const words = text.split(" ").map((word) => createConstant(word.trim() && !Number.isNaN(+word) ? +word : word));
  return words.length === 1 ? (words[0] as FlowValue) : createValue({ items: words });
}

/** The receiver's `items` are the arguments of its `add_argument` calls. */
const parseArguments: CallModel = (state, { positional: [explicit] }, { receiver, name }) => {
  const items = explicit?.items ?? state.argv.items?.slice(1);
  if (!items || items.some(({ constant }) => constant === undefined))
    return derivePossibleValue([explicit ?? state.argv]);
  const words = items.map(({ constant }) => String(constant));
  const operands = words.filter((word, index) => !/^-/.test(word) && !/^-[^=]*$/.test(words[index - 1] ?? ""));
  const members = new Map<string, FlowValue>();
  for (const { items: flagValues = [], members: keywords } of receiver?.items ?? []) {
    const flags = flagValues.map(({ constant }) => String(constant));
    const flag = flags.find((candidate) => candidate.startsWith("--")) ?? flags[0] ?? "";
    const given = flag.startsWith("-") ? getOptionValue(words, flags) : operands.shift();
    const fallback = keywords?.get("default") ?? createValue();
    const key = keywords?.get("dest")?.constant ?? flag.replace(/^-+/, "").replaceAll("-", "_");
    members.set(String(key), given === undefined ? fallback : given ? parseWords(given) : createValue());
  }
  const namespace = createValue({ members });
  return name?.endsWith("known_args") ? createValue({ items: [namespace, createValue()] }) : namespace;
};

const executeCode: CallModel = (state, { positional: [code], keywords }, { name }) => {
  const isMain = name === "exec" || keywords.get("run_name")?.constant === "__main__";
  const target = String((name === "exec" ? code?.path : code?.constant) ?? "");
  if (name === "runpy.run_module" && state.environment.isRepositoryModule(target))
    return state.recordScript(`${target}.py`, isMain);
  if (target && state.environment.isRepositoryScript(target)) return state.recordScript(target, isMain);
  state.doubts.push(`the agent's Python uses ${name}`);
  return createValue();
};

const exitProgram: CallModel = (state, { positional: [status] }) => {
  const { constant } = status ?? {};
  if (typeof constant === "string" || (typeof constant === "number" && constant % 256 !== 0)) state.raiseError();
  else state.leaveRegion("program");
  return createValue();
};

const createRange: CallModel = (_, args) => {
  const bounds = args.positional.map(({ constant }) => constant);
  const [start, end] = bounds.length === 1 ? [0, bounds[0]] : bounds;
  if (typeof start !== "number" || typeof end !== "number" || bounds.length > 2) return undefined;
  // One unknown element stands for all iterations.
  const counts = new Set([end, end - start].map(String));
  return createValue({ name: "range()", certain: counts, items: end > start ? [createValue()] : [] });
};

const convertScalar: CallModel = (_, { positional: [value] }, { name }) => {
  if (value?.constant === undefined || name === "str") return value;
  return createConstant(name === "int" ? Math.trunc(Number(value.constant)) : Number(value.constant));
};

const callContainerMethod: CallModel = (state, args, { name = "", receiver }) => {
  const method = name.split(".").at(-1) ?? "";
  const [first, second] = args.positional;
  if (typeof receiver?.constant === "string") {
    if (method === "split" && (first?.constant ?? " ") === " ")
      return convertData(receiver.constant.trim().split(/\s+/));
    const inputs = [receiver, packArguments(args)];
    return /^(format|join|strip|split)$/.test(method) ? deriveValue(inputs) : derivePossibleValue(inputs);
  }
  if (!(receiver?.items || receiver?.members) || receiver.name || receiver.repository) return undefined;
  if (method === "get") return receiver.members?.get(String(first?.constant)) ?? second ?? createValue();
  if (method === "copy")
    return { ...receiver, items: receiver.items?.slice(), members: receiver.members && new Map(receiver.members) };
  if (/^(items|keys|values|index|count)$/.test(method)) return derivePossibleValue([receiver]);
  const added = method === "extend" ? first?.items : method === "append" ? args.positional : undefined;
  if (added && receiver.items && state.isCertain) receiver.items.push(...added);
  else if (method === "update" && receiver.members && (!first || first.members))
    for (const [key, value] of [...(first?.members ?? []), ...args.keywords]) setMember(state, receiver, key, value);
  else invalidateContents(receiver, [packArguments(args)]);
  return derivePossibleValue([receiver]);
};

const CALL_MODELS: [name: RegExp, model: CallModel][] = [
  [/^(print|pprint\.pprint|sys\.std(out|err)\.write|warnings\.warn|logging\..*)$/, () => createValue()],
  [/^((sys\.|os\._)?exit|quit|SystemExit|argparse\..*\.exit)$/, exitProgram],
  [/^(exec|runpy\.run_(path|module))$/, executeCode],
  [/^(range|tqdm\.(auto\.)?trange)$/, createRange],
  [/^(int|float|str)$/, convertScalar],
  [
    /^(list|tuple|vars|compile|tqdm\.(auto\.)?tqdm|copy\.(deep)?copy|torch\.(compile|nn\.(parallel\.)?\w*DataParallel))$/,
    (_, { positional: [value] }) => value && { ...value },
  ],
  [
    /^(dict|types\.SimpleNamespace|argparse\.Namespace)$/,
    (_, { positional, keywords }) => (positional.length === 0 ? createValue({ members: keywords }) : undefined),
  ],
  [
    /^shlex\.split$/,
    (_, { positional: [text] }) =>
      typeof text?.constant === "string" ? convertData(text.constant.trim().split(/\s+/)) : undefined,
  ],
  [
    /^os\.getenv$/,
    (state, { positional: [name, fallback] }) => {
      const variables = getAttribute(state, createValue({ name: "os" }), "environ");
      return variables.members?.get(String(name?.constant)) ?? fallback;
    },
  ],
  [
    /^(__import__|importlib\.import_module)$/,
    (state, { positional: [name] }) => {
      if (typeof name?.constant === "string") return importModule(state, name.constant);
      state.doubts.push("the agent's Python imports a module by a computed name");
      return undefined;
    },
  ],
  [
    /^getattr$/,
    (state, { positional: [object = createValue(), name = createValue()] }) => {
      if (typeof name.constant === "string") return getAttribute(state, object, name.constant);
      if (!object.repository) state.doubts.push("the agent's Python uses getattr with a computed name");
      return derivePossibleValue([object, name]);
    },
  ],
  [
    /^setattr$/,
    (state, { positional: [object = createValue(), name, value = createValue()] }) => {
      setMember(state, object, name?.constant?.toString(), value);
      return createValue();
    },
  ],
  [
    /^(json\.loads?|yaml\.\w*load|toml(lib)?\.loads?)$/,
    (state, { positional: [file] }) => {
      const data = file?.path && state.environment.findConfiguration(file.path);
      return data ? convertData(data) : undefined;
    },
  ],
  [/^argparse\.ArgumentParser$/, () => createValue({ name: "argparse.ArgumentParser()", items: [] })],
  [/^argparse\..*\.add_(argument|mutually_exclusive)_group$/, (_state, _args, { receiver }) => receiver],
  [
    /^argparse\..*\.add_argument$/,
    (_, args, { receiver }) => {
      receiver?.items?.push(packArguments(args));
      return createValue();
    },
  ],
  [
    /^argparse\..*\.set_defaults$/,
    (_, args, { receiver = createValue() }) => {
      invalidateContents(receiver, [packArguments(args)]);
      return createValue();
    },
  ],
  [
    /^argparse\..*\.parse_(known_)?args$/,
    (state, args, callee) =>
      callee.receiver?.items ? parseArguments(state, args, callee) : derivePossibleValue([callee, state.argv]),
  ],
  [/\./, callContainerMethod],
];

/** Applies the model of a builtin or library function that affects control flow or copies values, if it has one. */
export function callModelledFunction(state: FlowState, callee: FlowValue, args: CallArguments): FlowValue | undefined {
  return CALL_MODELS.find(([pattern]) => pattern.test(callee.name ?? ""))?.[1](state, args, callee);
}
