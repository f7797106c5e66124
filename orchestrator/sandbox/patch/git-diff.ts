import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { structuredPatch } from "diff";

/** Beyond this many changed lines, a file's diff replaces all of its lines. The search takes quadratic time. */
const MAX_EDIT_LENGTH = 2000;
const BINARY_LINE_BYTES = 52;
const BASE85_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/** A file as git stores it. The content of a symlink is its target. */
export interface FileVersion {
  mode: "100644" | "100755" | "120000";
  content: Buffer;
}

/** Text that is not UTF-8 counts as binary, so that a patch survives being stored as a JSON string. */
export function isBinary(content: Buffer): boolean {
  return content.includes(0) || !isUtf8(content);
}

function quotePath(path: string): string {
  const escaped = Buffer.from(path)
    .toString("latin1")
    .replace(/[^ -~]|["\\]/g, (byte) =>
      /["\\]/.test(byte) ? `\\${byte}` : `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
    );
  return escaped === path ? path : `"${escaped}"`;
}

function computeBlobId(version: FileVersion | undefined): string {
  if (!version) return "0".repeat(40);
  return hash("sha1", Buffer.concat([Buffer.from(`blob ${version.content.length}\0`), version.content]));
}

function formatBinaryLiteral(content: Buffer): string {
  const compressed = deflateSync(content);
  let text = `GIT binary patch\nliteral ${content.length}\n`;
  for (let start = 0; start < compressed.length; start += BINARY_LINE_BYTES) {
    const line = Buffer.alloc(BINARY_LINE_BYTES);
    const length = compressed.copy(line, 0, start, start + BINARY_LINE_BYTES);
    // A to Z encode the lengths 1 to 26, and a to z the lengths 27 to 52.
    text += BASE85_DIGITS[9 + length];
    for (let offset = 0; offset < length; offset += 4) {
      for (let power = 4; power >= 0; power--)
        text += BASE85_DIGITS[Math.floor(line.readUInt32BE(offset) / 85 ** power) % 85];
    }
    text += "\n";
  }
  return `${text}\n`;
}

function formatHunk(oldStart: number, oldLines: number, newStart: number, newLines: number, body: string): string {
  const formatRange = (start: number, count: number): string => `${count === 0 ? start - 1 : start},${count}`;
  return `@@ -${formatRange(oldStart, oldLines)} +${formatRange(newStart, newLines)} @@\n${body}`;
}

function formatTextHunks(before: string, after: string): string {
  const options = { context: 3, maxEditLength: MAX_EDIT_LENGTH };
  const hunks = before && after && structuredPatch("", "", before, after, "", "", options)?.hunks;
  if (hunks) {
    return hunks
      .map((hunk) =>
        formatHunk(hunk.oldStart, hunk.oldLines, hunk.newStart, hunk.newLines, `${hunk.lines.join("\n")}\n`),
      )
      .join("");
  }
  const prefixLines = (text: string, sign: string): string[] =>
    (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map(
      (line) => sign + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`),
    );
  const removed = prefixLines(before, "-");
  const added = prefixLines(after, "+");
  return formatHunk(1, removed.length, 1, added.length, removed.join("") + added.join(""));
}

/** Returns one file's diff as `git diff --binary` formats it, or "" if the versions are equal. */
export function formatFileDiff(path: string, before: FileVersion | undefined, after: FileVersion | undefined): string {
  if (before && after && (before.mode === "120000") !== (after.mode === "120000"))
    return formatFileDiff(path, before, undefined) + formatFileDiff(path, undefined, after);
  const oldContent = before?.content ?? Buffer.alloc(0);
  const newContent = after?.content ?? Buffer.alloc(0);
  const hasSameContent = oldContent.equals(newContent);
  const hasSameMode = before?.mode === after?.mode;
  if (hasSameContent && hasSameMode) return "";

  const oldName = quotePath(`a/${path}`);
  const newName = quotePath(`b/${path}`);
  let header = `diff --git ${oldName} ${newName}\n`;
  if (!before) header += `new file mode ${after?.mode}\n`;
  else if (!after) header += `deleted file mode ${before.mode}\n`;
  else if (!hasSameMode) header += `old mode ${before.mode}\nnew mode ${after.mode}\n`;
  if (hasSameContent && before && after) return header;
  header += `index ${computeBlobId(before)}..${computeBlobId(after)}${hasSameMode ? ` ${before?.mode}` : ""}\n`;
  if (hasSameContent) return header;
  if (isBinary(oldContent) || isBinary(newContent)) return header + formatBinaryLiteral(newContent);
  // As in git, a tab ends a name that contains a space.
  const terminator = path.includes(" ") ? "\t\n" : "\n";
  header += `--- ${before ? oldName + terminator : "/dev/null\n"}+++ ${after ? newName + terminator : "/dev/null\n"}`;
  return header + formatTextHunks(oldContent.toString(), newContent.toString());
}
