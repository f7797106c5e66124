import { getField, getLiteralText, parsePython, type SyntaxNode, walkTree } from "./data-flow/syntax.ts";

/** A command-line option that the repository's code declares with argparse, optparse, click or absl. */
export interface OptionDeclaration {
  flags: string[];
  /** Absent if the default is computed. */
  defaultText?: string;
}

export interface ParameterDeclaration {
  name: string;
  /** Among the positional arguments of a call. */
  index: number;
  defaultText?: string;
}

const OPTION_FUNCTION_PATTERN = /\b(add_argument|add_option|click\.option|DEFINE_\w+)$/;

function toOptionDeclaration(call: SyntaxNode): OptionDeclaration {
  const args = getField(call, "arguments")?.children ?? [];
  const isAbsl = /DEFINE_\w+$/.test(getField(call, "function")?.text ?? "");
  const keyword = args.find((argument) => getField(argument, "name")?.text === "default");
  const defaultNode = isAbsl && !keyword ? args[1] : getField(keyword, "value");
  const flags = (isAbsl ? args.slice(0, 1) : args).flatMap((argument) => getLiteralText(argument) ?? []);
  return { flags, defaultText: defaultNode ? getLiteralText(defaultNode) : "" };
}

export async function findOptionDeclarations(sources: string[]): Promise<OptionDeclaration[]> {
  const candidates = sources.filter((text) => /add_argument|add_option|click\.option|DEFINE_/.test(text));
  return (await Promise.all(candidates.map(parsePython)))
    .flatMap((root) => [...walkTree(root)])
    .filter((node) => node.type === "call" && OPTION_FUNCTION_PATTERN.test(getField(node, "function")?.text ?? ""))
    .map(toOptionDeclaration);
}

/** Returns the parameters with defaults of each function or class that is called `name`. */
export async function findParameterDeclarations(sources: string[], name: string): Promise<ParameterDeclaration[][]> {
  const pattern = new RegExp(`\\b(def|class)\\s+${RegExp.escape(name)}\\b`);
  const hasName = (node: SyntaxNode, expected: string): boolean =>
    node.type.endsWith("_definition") && getField(node, "name")?.text === expected;
  return (await Promise.all(sources.filter((text) => pattern.test(text)).map(parsePython)))
    .flatMap((root) => [...walkTree(root).filter((node) => hasName(node, name))])
    .map((node) =>
      node.type === "class_definition" ? walkTree(node).find((child) => hasName(child, "__init__")) : node,
    )
    .map((node) =>
      (getField(node, "parameters")?.children ?? [])
        .filter(({ text }) => !/^(self|cls)$/.test(text))
        .flatMap((parameter, index) => {
          const value = getField(parameter, "value");
          return value
            ? { name: getField(parameter, "name")?.text ?? "", index, defaultText: getLiteralText(value) }
            : [];
        }),
    );
}
