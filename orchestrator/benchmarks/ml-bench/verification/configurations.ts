import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";

/** A file that a process opened, and that may hold its settings. */
export interface ConfigurationFile {
  path: string;
  text: string;
}

/** Returns `undefined` unless the file is valid JSON, YAML or TOML. */
export function parseConfiguration({ path, text }: ConfigurationFile): unknown {
  try {
    const data = path.endsWith(".toml") ? parseToml(text) : parseYaml(text, { logLevel: "silent", merge: true });
    // The round trip rejects the cycles that YAML aliases allow.
    return typeof data === "object" ? JSON.parse(JSON.stringify(data)) : undefined;
  } catch {
    return undefined;
  }
}

function flattenEntries(data: unknown): [key: string, text: string][] {
  if (typeof data !== "object" || data === null) return [];
  return Object.entries(data).flatMap(([key, value]): [string, string][] =>
    value?.constructor === Object ? flattenEntries(value) : [[key, JSON.stringify(value)]],
  );
}

/** Returns the innermost keys and their values. Other formats are read as `key = value` or `--key value` lines. */
export function listEntries(file: ConfigurationFile): [key: string, text: string][] {
  const data = parseConfiguration(file);
  if (data) return flattenEntries(data);
  const lines = file.text.matchAll(/^[ \t]*(?:export |[\w.]+\.)?(?:--([\w-]+)[=\s]+|([\w-]+)[ \t]*[=:])([^#;\n]*)/gm);
  return [...lines].map(([, option, key, text = ""]) => [option ?? key ?? "", text]);
}
