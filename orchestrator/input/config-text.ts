import { InputError } from "../platform/errors.ts";
import { createDepthLimitError, MAX_CONFIG_BYTES, MAX_DEPTH } from "./limits.ts";
import { readText } from "./text.ts";

/** Reads a configuration file and normalizes its line endings to LF. Throws `InputError`. */
export async function readConfigText(path: string): Promise<string> {
  const text = await readText(path, MAX_CONFIG_BYTES);
  if (text.trim() === "") throw new InputError(`${path} is empty.`);
  return text.replace(/\r\n?/g, "\n");
}

/**
 * Wraps a parser's `message`. Only its first line is kept: later lines quote the file, which may contain an API key.
 */
export function createSyntaxError(location: string, message: string, text: string): InputError {
  const line = text.split("\n").findIndex((content) => content.includes("\u00a0")) + 1;
  const hint = line > 0 ? `. Line ${line} has a no-break space; type a plain one.` : "";
  return new InputError(`${location}: ${message.split("\n")[0]?.replace(/:$/, "")}${hint}`);
}

/**
 * Throws `InputError` if `value` nests deeper than `MAX_DEPTH`. This also catches circular references from YAML
 * aliases.
 */
export function assertMaxDepth(value: unknown, location: string, depth = 1): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > MAX_DEPTH) throw createDepthLimitError(location);
  for (const item of Object.values(value)) assertMaxDepth(item, location, depth + 1);
}
