import { posix } from "node:path";
import { FileError, MAX_FILE_BYTES, type Sandbox } from "../../sandbox/sandbox.ts";
import { MAX_OUTPUT_BYTES, truncateText } from "../../sandbox/shell/output.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import type { ActionByKind, ObservedImage } from "../../trajectory/events.ts";
import { encodeImageFile } from "./image-file.ts";

const CONTEXT_LINES = 3;
const MAX_LINE_BYTES = MAX_OUTPUT_BYTES / 2;
/** When the undo stack exceeds this size, its oldest entries are discarded. */
const MAX_UNDO_BYTES = MAX_FILE_BYTES;

type EditArguments = ActionByKind<"edit">["args"];

// A file may have millions of lines, so these functions do not split it into an array.

function countLines(text: string): number {
  let count = text === "" || text.endsWith("\n") ? 0 : 1;
  for (let offset = text.indexOf("\n"); offset >= 0; offset = text.indexOf("\n", offset + 1)) count++;
  return count;
}

/** Returns the offset in `text` that is `count` lines after the offset `start`. */
function skipLines(text: string, count: number, start = 0): number {
  let offset = start;
  for (let remaining = count; remaining > 0 && offset < text.length; remaining--)
    offset = text.indexOf("\n", offset) + 1 || text.length;
  return offset;
}

function formatNumberedLines(text: string, firstLine: number, lastLine: number): string {
  let line = Math.max(1, firstLine);
  let offset = skipLines(text, line - 1);
  let listing = "";
  for (; line <= lastLine && offset < text.length; line++) {
    const end = skipLines(text, 1, offset);
    const content = truncateText(text.slice(offset, end).replace(/\n$/, ""), MAX_LINE_BYTES);
    if (listing.length + content.length > MAX_OUTPUT_BYTES)
      return `${listing}[... lines ${line} to ${lastLine} left out; see view_range ...]\n`;
    listing += `${String(line).padStart(6)}\t${content}\n`;
    offset = end;
  }
  return listing;
}

function getRequiredArgument<Key extends keyof EditArguments>(
  edit: EditArguments,
  key: Key,
): NonNullable<EditArguments[Key]> {
  const value = edit[key];
  if (value === undefined) throw new FileError(`${edit.command} needs the parameter ${key}.`);
  return value;
}

/** Converts the line endings of `part` to CRLF if `text` uses CRLF, which a model cannot detect. */
function matchLineEndings(part: string, text: string): string {
  return text.includes("\r\n") ? part.replace(/\r?\n/g, "\r\n") : part;
}

/** Returns the modified text and the number of its first modified line. */
function replaceUniqueText(text: string, edit: EditArguments): { after: string; line: number } {
  const argument = getRequiredArgument(edit, "old_str");
  const oldText = text.includes(matchLineEndings(argument, text)) ? matchLineEndings(argument, text) : argument;
  const offset = text.indexOf(oldText);
  if (oldText === "" || offset < 0) throw new FileError(`old_str does not occur in ${edit.path}. Nothing was changed.`);
  if (text.includes(oldText, offset + 1))
    throw new FileError(`old_str occurs more than once in ${edit.path}. Give more of the lines around it.`);
  const before = text.slice(0, offset);
  return {
    after: before + matchLineEndings(edit.new_str ?? "", text) + text.slice(offset + oldText.length),
    line: countLines(`${before}.`),
  };
}

function insertLines(text: string, edit: EditArguments): { after: string; line: number } {
  const count = countLines(text);
  const line = getRequiredArgument(edit, "insert_line");
  if (line < 0 || line > count) throw new FileError(`insert_line must be from 0 to ${count}.`);
  const insertedText = getRequiredArgument(edit, "new_str").replace(/\n?$/, "\n");
  const offset = skipLines(text, line);
  const separator = offset > 0 && text[offset - 1] !== "\n" ? "\n" : "";
  return {
    after: text.slice(0, offset) + matchLineEndings(separator + insertedText, text) + text.slice(offset),
    line: line + 1,
  };
}

/** Views and edits the files of one sandbox. Methods return the observation's content, or throw `FileError`. */
export class FileEditor {
  readonly #sandbox: Sandbox;
  /** The content before each edit, oldest first; `undefined` if the file did not exist. */
  readonly #undoStack: { path: string; previous: Buffer | undefined }[] = [];

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  async viewPath({
    path: argument,
    view_range,
  }: ActionByKind<"read">["args"]): Promise<{ content: string; image?: ObservedImage }> {
    const path = await this.#resolvePath(argument);
    const listing = await this.#sandbox.runClean(
      `cd -- ${quote(path)} 2>/dev/null || exit; find . -mindepth 1 -maxdepth 2 -name '.*' -prune -o -print | sort`,
    );
    if (listing.exitCode === 0)
      return { content: `${path}, two levels deep, without hidden files:\n${listing.output}` };
    const bytes = await this.#sandbox.readFile(path);
    const image = encodeImageFile(path, bytes);
    if (image) return { content: `${path} is an image (${image.media_type}, ${bytes.length} bytes).`, image };
    const text = bytes.toString();
    const count = countLines(text);
    const [firstLine, lastLine] = view_range ?? [1, -1];
    if (view_range && (firstLine < 1 || firstLine > count || (lastLine !== -1 && lastLine < firstLine))) {
      throw new FileError(`view_range must lie within lines 1 to ${count}, in order.`);
    }
    return { content: formatNumberedLines(text, firstLine, lastLine === -1 ? count : lastLine) };
  }

  async applyEdit(applyEdit: EditArguments): Promise<string> {
    const path = await this.#resolvePath(applyEdit.path);
    if (applyEdit.command === "undo_edit") return this.#undoLastEdit(path);
    if (applyEdit.command === "create") {
      const previous = await this.#sandbox
        .readFile(path)
        .catch((error) => (error instanceof FileError ? undefined : Promise.reject(error)));
      await this.#writeWithUndo(path, getRequiredArgument(applyEdit, "file_text"), previous);
      return `Wrote ${path}.`;
    }
    const previous = await this.#sandbox.readFile(path);
    const text = previous.toString();
    if (!Buffer.from(text).equals(previous))
      throw new FileError(`${path} is not UTF-8 text. Change it from the shell.`);
    const { after, line } =
      applyEdit.command === "insert" ? insertLines(text, applyEdit) : replaceUniqueText(text, applyEdit);
    await this.#writeWithUndo(path, after, previous);
    const end = line + countLines(applyEdit.new_str ?? "");
    return `Changed ${path}. It now reads:\n${formatNumberedLines(after, line - CONTEXT_LINES, end + CONTEXT_LINES)}`;
  }

  async #writeWithUndo(path: string, text: string, previous: Buffer | undefined): Promise<void> {
    await this.#sandbox.writeFile(path, text);
    this.#undoStack.push({ path, previous });
    while (this.#undoStack.reduce((sum, edit) => sum + (edit.previous?.length ?? 0), 0) > MAX_UNDO_BYTES)
      this.#undoStack.shift();
  }

  async #undoLastEdit(path: string): Promise<string> {
    const index = this.#undoStack.findLastIndex((edit) => edit.path === path);
    if (index < 0) throw new FileError(`There is no edit of ${path} to undo.`);
    const previous = this.#undoStack[index]?.previous;
    await (previous ? this.#sandbox.writeFile(path, previous) : this.#sandbox.runClean(`rm -f -- ${quote(path)}`));
    this.#undoStack.splice(index, 1);
    return `Undid the last edit of ${path}.`;
  }

  /** Resolves a relative `path` against the shell's working directory. */
  async #resolvePath(path: string): Promise<string> {
    if (posix.isAbsolute(path)) return posix.normalize(path);
    const { output } = await this.#sandbox.run("\\builtin pwd");
    return posix.resolve("/", output.trimEnd().split("\n").at(-1) ?? "", path);
  }
}
