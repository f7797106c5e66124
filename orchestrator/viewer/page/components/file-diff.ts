import { structuredPatch } from "diff";
import type { JsonObject } from "../../../trajectory/saved-run.ts";
import { toArray, toDisplayText, toJsonObject } from "../../../trajectory/saved-run.ts";

const MAX_CHANGED_LINES = 1000;
const CONTEXT_LINES = 3;

/** Returns the lines of a unified diff. Hunk headers are included only with `wholeFile`. */
function createUnifiedDiff(before: string, after: string, wholeFile: boolean): string {
  const [oldText = "", newText = ""] = [before, after].map((text) => text.replace(/(?<=[^\n])$/, "\n"));
  const options = { context: wholeFile ? CONTEXT_LINES : MAX_CHANGED_LINES, maxEditLength: MAX_CHANGED_LINES };
  const hunks = oldText && structuredPatch("", "", oldText, newText, "", "", options)?.hunks;
  const prefixLines = (text: string, sign: string): string[] =>
    text
      .split("\n")
      .slice(0, -1)
      .map((line) => sign + line);
  if (!hunks) return [...prefixLines(oldText, "-"), ...prefixLines(newText, "+")].join("\n");
  return hunks
    .flatMap(({ oldStart, oldLines, newStart, newLines, lines }) =>
      wholeFile ? [`@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`, ...lines] : lines,
    )
    .join("\n");
}

function createArgumentDiff(args: JsonObject): string {
  const after = args.file_text ?? args.new_str ?? args.new_string ?? args.content;
  return createUnifiedDiff(toDisplayText(args.old_str ?? args.old_string), toDisplayText(after), false);
}

/**
 * Returns the file diff of an action of any tool, from its `args` and its observation's `extras`. Empty if it changes
 * no file.
 */
export function getActionDiff(action: string, args: JsonObject, extras: JsonObject): string {
  const recordedHunks = /^@@ [\s\S]*/m.exec(toDisplayText(extras.diff))?.[0];
  if (recordedHunks) return recordedHunks;
  // OpenHands may store only the replaced fragment as the contents, whose line numbers are not those of the file.
  if (typeof extras.new_content === "string" && extras.new_content !== args.new_str)
    return createUnifiedDiff(toDisplayText(extras.old_content), extras.new_content, true);
  if (!/edit|write/i.test(action)) return "";
  const edits = toArray(args.edits).map((edit) => createArgumentDiff(toJsonObject(edit)));
  if (!edits.some(Boolean)) return createArgumentDiff(args);
  return edits.map((diff, index) => `@@ edit ${index + 1} of ${edits.length} @@\n${diff}`).join("\n");
}
