/** Recovers code that a reply wraps in a class, a Markdown blockquote or a JSON string. */
import { getDefinedName, getFirstWord, getIndentColumn, type LogicalLine, splitLogicalLines } from "./lines.ts";
import { type CodePassage, createStatement, type TopLevelStatement } from "./statements.ts";
import { hasReturnValue } from "./structure.ts";

/** Returns the `def` line of the method `name` of a class, if that method returns a value. */
function findMethod({ lines }: TopLevelStatement, name: string): LogicalLine | undefined {
  const classIndex = lines.findIndex((line) => getFirstWord(line) !== "@");
  const [header, ...body] = lines.slice(classIndex);
  if (!header || !body[0] || getFirstWord(header) !== "class") return undefined;
  const memberColumn = getIndentColumn(body[0]);
  const methodIndex = body.findLastIndex(
    (line) => getIndentColumn(line) === memberColumn && getDefinedName(line) === name,
  );
  const method = body[methodIndex];
  if (!method) return undefined;
  const following = body.slice(methodIndex + 1);
  const endIndex = following.findIndex((line) => getIndentColumn(line) <= memberColumn);
  const methodLines = [{ ...method, indent: "" }, ...(endIndex < 0 ? following : following.slice(0, endIndex))];
  return hasReturnValue(methodLines) ? method : undefined;
}

/** Returns a function `entryPoint` that calls the method of that name, or nothing if `statement` has no such method. */
function createMethodAdapter(statement: TopLevelStatement, entryPoint: string): TopLevelStatement[] {
  const method = findMethod(statement, entryPoint);
  if (!method) return [];
  // Each call gets a new instance, so that no state carries over between test inputs.
  const receiver = /^[^(]*\(\s*self\b/.test(method.code) ? `${statement.name}()` : statement.name;
  const source = `def ${entryPoint}(*args, **kwargs):\n    return ${receiver}.${entryPoint}(*args, **kwargs)\n`;
  const lines = splitLogicalLines(source).map((line) => ({ ...line, repairs: ["class_method"] }));
  return [createStatement(lines, statement.cut)];
}

/** Returns `passage` with an adapter function after each class that has `entryPoint` as a method. */
export function addMethodAdapters(passage: CodePassage, entryPoint: string): CodePassage {
  const runs = passage.runs.map((run) =>
    run.flatMap((statement) => [statement, ...createMethodAdapter(statement, entryPoint)]),
  );
  return { ...passage, runs };
}

/** One level of quoting. `>>> ` is a doctest prompt. */
const BLOCKQUOTE_PREFIX = /^[ \t]*(?!>>> )> ?/gm;
/** A string that starts a line or is a JSON value, with its key if it has one. */
const JSON_STRING = /(?:"(?<key>\w+)"\s*:\s*|^[ \t]*|[:[,]\s*)(?<literal>"(?:[^"\\]|\\.)*")(?!\s*:)/gms;
const CODE_KEY = /^(?:\w*code|imports?|solution|completion|answer|body|function|program)$/i;

/** Decodes a JSON string literal. Models also write raw newlines and tabs in one. */
function decodeJsonString(literal: string): string | undefined {
  try {
    return JSON.parse(literal.replace(/[\n\r\t]/g, (character) => JSON.stringify(character).slice(1, -1)));
  } catch {
    return undefined;
  }
}

/** Returns the concatenated JSON strings of `text` that define `entryPoint`, have a key for code, or are all of `text`. */
function extractJsonCode(text: string, entryPoint: string): string | undefined {
  const trimmedText = text.trim();
  const sources = [...text.matchAll(JSON_STRING)].flatMap(({ groups: { key = "", literal = "" } = {} }) => {
    const isCode = CODE_KEY.test(key) || literal.includes(`def ${entryPoint}`) || literal === trimmedText;
    return (isCode && decodeJsonString(literal)) || [];
  });
  return sources.length > 0 ? sources.join("\n") : undefined;
}

/** Returns each way of removing one wrapper from `text`, with the name of that repair. */
export function removeWrappers(text: string, entryPoint: string): { text: string; repair: string }[] {
  const unquotedText = text.replace(BLOCKQUOTE_PREFIX, "");
  const jsonCode = extractJsonCode(text, entryPoint);
  return [
    ...(unquotedText === text ? [] : [{ text: unquotedText, repair: "blockquote" }]),
    ...(jsonCode === undefined ? [] : [{ text: jsonCode, repair: "json_string" }]),
  ];
}
