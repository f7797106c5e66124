import { isJsonObject } from "../../../input/schema.ts";
import { InputError } from "../../../platform/errors.ts";
import type { AllowedVariables } from "../variables.ts";

const EXPRESSION_PATTERN = /^([A-Za-z_]\w*)(?:(:?)([-+?])(.*))?$/s;

/** The variables of a Compose file. A host variable that the user has not allowed counts as unset. */
export class ComposeVariables {
  readonly #values: Map<string, string | undefined>;

  /** `defaults` come from a .env file, and `overrides` from the task and from Proctor. */
  constructor(defaults: NodeJS.Dict<string>, allowed: AllowedVariables, overrides: Record<string, string>) {
    const hostValues = allowed.entries().map(([name, value]) => [name, value ?? defaults[name]] as const);
    this.#values = new Map([...Object.entries(defaults), ...hostValues, ...Object.entries(overrides)]);
  }

  /** Returns `undefined` for an allowed variable that is not set. Throws `InputError` for any other host variable. */
  getValue(name: string, keyPath: string): string | undefined {
    if (this.#values.has(name)) return this.#values.get(name);
    throw new InputError(
      `"${keyPath}" asks for your variable ${name}. If you trust the task with it, pass --allow-env ${name}.`,
    );
  }

  /** Expands the variables in every string of `value`, and drops extension keys. Throws `InputError`. */
  interpolateValue(value: unknown, path: string[] = []): unknown {
    if (typeof value === "string") return this.#interpolateText(value, path.join("."));
    if (Array.isArray(value)) return value.map((item, index) => this.interpolateValue(item, [...path, `${index}`]));
    if (!isJsonObject(value)) return value;
    // The keys directly below a top-level key are names that the author chose.
    const entries = Object.entries(value).filter(([key]) => path.length === 1 || !key.startsWith("x-"));
    return Object.fromEntries(entries.map(([key, item]) => [key, this.interpolateValue(item, [...path, key])]));
  }

  #interpolateText(text: string, keyPath: string): string {
    const match = /\$(\$|\{|[A-Za-z_]\w*)/.exec(text);
    if (!match) return text;
    const [token, name = ""] = match;
    const start = match.index + token.length;
    const end = name === "{" ? findClosingBrace(text, start, keyPath) + 1 : start;
    const value =
      name === "$" ? "$" : this.#evaluateExpression(name === "{" ? text.slice(start, end - 1) : name, keyPath);
    return text.slice(0, match.index) + value + this.#interpolateText(text.slice(end), keyPath);
  }

  #evaluateExpression(expression: string, keyPath: string): string {
    const [, name, colon, operator, operand = ""] = EXPRESSION_PATTERN.exec(expression) ?? [];
    if (!name) throw new InputError(`"${keyPath}": \${${expression}} is not a variable. Write $$ for a dollar sign.`);
    const hasFallback = operator === "-" || operator === "+";
    const value = hasFallback ? this.#values.get(name) : this.getValue(name, keyPath);
    const isSet = colon ? Boolean(value) : value !== undefined;
    if (operator === "+") return isSet ? this.#interpolateText(operand, keyPath) : "";
    if (isSet || !operator) return value ?? "";
    if (operator === "-") return this.#interpolateText(operand, keyPath);
    throw new InputError(`"${keyPath}" requires the variable ${name}, which is not set. ${operand}`.trim());
  }
}

function findClosingBrace(text: string, start: number, keyPath: string): number {
  for (let index = start, depth = 1; index < text.length; index++) {
    if (text[index] === "{") depth++;
    else if (text[index] === "}" && --depth === 0) return index;
  }
  throw new InputError(`"${keyPath}" has a \${ without a closing brace. Write $$ for a dollar sign.`);
}
