import { type Document, isMap, isScalar, isSeq, parseDocument } from "yaml";
import type { z } from "zod";
import { getErrorMessage, InputError } from "../platform/errors.ts";
import { assertMaxDepth, createSyntaxError, readConfigText } from "./config-text.ts";
import { createDepthLimitError } from "./limits.ts";
import { validateValue } from "./schema.ts";

/** Returns the source offset of the deepest key of `path` that exists in `document`. */
function findKeyOffset(document: Document, path: PropertyKey[]): number {
  if (path.length === 0) return 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const keys = isMap(parent) ? parent.items.map(({ key }) => key).filter(isScalar) : [];
  const node = isSeq(parent) ? parent.get(path.at(-1), true) : keys.find(({ value }) => `${value}` === path.at(-1));
  return node?.range?.[0] ?? findKeyOffset(document, path.slice(0, -1));
}

/** Throws `InputError` naming the file, the line and the cause. */
export async function readYaml<T>(path: string, schema: z.ZodType<T>): Promise<T> {
  const text = await readConfigText(path);
  let document: Document;
  let value: unknown;
  try {
    document = parseDocument(text, { merge: true, logLevel: "error" });
    if (document.errors[0]?.code === "MULTIPLE_DOCS")
      throw new Error('it has several YAML documents; remove the "---" between them');
    if (document.errors[0]) throw document.errors[0];
    value = document.toJS();
  } catch (error) {
    throw /call stack/.test(getErrorMessage(error))
      ? createDepthLimitError(path)
      : createSyntaxError(path, getErrorMessage(error), text);
  }
  assertMaxDepth(value, path);
  const result = validateValue(schema, value);
  if ("value" in result) return result.value;
  const line = text.slice(0, findKeyOffset(document, result.path)).split("\n").length;
  throw new InputError(`${path}, line ${line}: ${result.problem}`);
}
