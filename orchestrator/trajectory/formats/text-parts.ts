import { toArray, toDisplayText, toJsonObject } from "../saved-run.ts";

/** Joins a string or a list of content parts into text. An image or audio part is represented by its type and path. */
export function joinTextParts(content: unknown): string {
  if (!Array.isArray(content)) return toDisplayText(toJsonObject(content).text ?? content);
  return toArray(content)
    .map(toJsonObject)
    .map(({ text, thinking, type, source }) => text ?? thinking ?? `[${type}: ${toJsonObject(source).path ?? ""}]`)
    .join("\n");
}
