import { posix } from "node:path";
import { parse } from "yaml";
import { isJsonObject } from "../input/schema.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { quote } from "../sandbox/shell/quote.ts";
import type { Skill } from "../trajectory/toolset.ts";

/** The limit of the Agent Skills format. */
const MAX_DESCRIPTION_LENGTH = 1024;

/** Malformed front matter is read as lines of `key: value`, because descriptions often hold an unquoted colon. */
function parseFrontMatter(text: string): Record<string, unknown> {
  const source = /^\s*---[ \t]*\r?\n(.*?)\r?\n---/s.exec(text)?.[1] ?? "";
  try {
    const value = parse(source, { schema: "failsafe", logLevel: "error" });
    return isJsonObject(value) ? value : {};
  } catch {
    return Object.fromEntries(source.matchAll(/^(\w+):(.*)/gm).map(([, key, value]) => [key, value]));
  }
}

function parseSkill(path: string, text: string): Skill {
  const frontMatter = parseFrontMatter(text);
  const getField = (key: string): string =>
    typeof frontMatter[key] === "string" ? frontMatter[key].replace(/\s+/g, " ").trim() : "";
  return {
    name: getField("name") || posix.basename(posix.dirname(path)),
    description: getField("description").slice(0, MAX_DESCRIPTION_LENGTH),
    path,
  };
}

/** Returns the skill of each subdirectory of `directory` that has a readable SKILL.md, sorted by path. */
export async function listSkills(sandbox: Sandbox, directory: string): Promise<Skill[]> {
  const chunks: Buffer[] = [];
  const word = directory.replace(/^(~\/)?(.*)/s, (_, home = "", path) => home + quote(path));
  await sandbox.runClean(
    `CDPATH= cd -- ${word} 2>/dev/null && for file in "$PWD"/*/SKILL.md; do
       [[ -f $file && -r $file ]] && printf '%s\\0' "$file"
     done`,
    { onOutput: (chunk) => chunks.push(chunk) },
  );
  const skills: Skill[] = [];
  for (const path of String(Buffer.concat(chunks)).split("\0").slice(0, -1).sort())
    skills.push(parseSkill(path, new TextDecoder().decode(await sandbox.readFile(path))));
  return skills;
}
