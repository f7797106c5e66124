import { globSync, readFileSync } from "node:fs";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";

export const PAGES = ["README.md", "CHANGELOG.md", ...globSync("docs/*.md", { cwd: resolvePackagePath(".") }).sort()];

export const readPage = (page) => readFileSync(resolvePackagePath(page), "utf8");

/** Returns the fenced blocks of `markdown`. `fileName` is the comment on a block's first line, if it names a file. */
export function extractBlocks(markdown) {
  return [...markdown.matchAll(/^( *)```(.*)\n([\s\S]*?)^\1```$/gm)].map(([, indent, language, indentedCode]) => {
    const code = indentedCode.replace(new RegExp(`^${indent}`, "gm"), "");
    return { language, code, fileName: /^(?:#|\/\/) ([\w./-]+\.\w+)\n/.exec(code)?.[1] };
  });
}

/** Splits a shell block into commands, joining continued lines and dropping comments. */
export function splitCommands(code) {
  const lines = code.replace(/\\\n */g, "").split("\n");
  return lines.map((line) => line.replace(/(^| +)# .*/, "").trim()).filter(Boolean);
}
