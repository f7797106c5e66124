import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { listSecretValues } from "../../platform/secrets.ts";

/** As in Harbor, only a template that is the entire value is expanded. */
const TEMPLATE = /^\$\{([^}:]+)(?::-(.*))?\}$/s;

/** The host environment variables that the user allows tasks to read. */
export type AllowedVariables = Map<string, string | undefined>;

export function parseAllowedVariables(names: string, { env }: Host): AllowedVariables {
  const variableNames = names.split(/[\s,]+/).filter(Boolean);
  if (!variableNames.every((name) => /^[A-Za-z_]\w*$/.test(name)))
    throw new InputError("--allow-env takes names alone, such as JUDGE_KEY,JUDGE_URL. Export their values first.");
  return new Map(variableNames.sort().map((name) => [name, env[name]]));
}

/** Returns the values that must be redacted from records. */
export function getSecretValues(allowed: AllowedVariables): string[] {
  return [...allowed.values()].flatMap((value) => listSecretValues(value ?? ""));
}

/**
 * Expands the templates in a table of task.toml. A variable that is not allowed counts as unset. Throws `InputError`.
 */
export function expandVariables(
  tableName: string,
  variables: Record<string, string>,
  allowed: AllowedVariables,
): Record<string, string> {
  const expanded = Object.entries(variables).map(([key, text]) => {
    const [, name, fallback] = TEMPLATE.exec(text) ?? [];
    if (name === undefined) return [key, text];
    const value = allowed.get(name) ?? fallback;
    if (value !== undefined) return [key, value];
    const hint = allowed.has(name)
      ? ", which is not set."
      : `. If you trust the task with it, pass --allow-env ${name}.`;
    throw new InputError(`"${tableName}.${key}" asks for your variable ${name}${hint}`);
  });
  return Object.fromEntries(expanded);
}
