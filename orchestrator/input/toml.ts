import { parse, TomlError } from "smol-toml";
import { assertMaxDepth, createSyntaxError, readConfigText } from "./config-text.ts";

/** Throws `InputError` naming the file and the cause. */
export async function readToml(path: string): Promise<Record<string, unknown>> {
  const source = await readConfigText(path);
  let document: Record<string, unknown>;
  try {
    document = parse(source);
  } catch (error) {
    const lineSuffix = error instanceof TomlError ? `, line ${error.line}` : "";
    throw createSyntaxError(path + lineSuffix, (error as Error).message, source);
  }
  assertMaxDepth(document, path);
  return document;
}
