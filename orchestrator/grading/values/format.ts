import { getIterableItems, isTaggedValue, type PythonValue } from "./value.ts";

const MAX_DISPLAY_LENGTH = 400;
/** Converting a longer integer to decimal is slow, and the result would be truncated. */
const MAX_DISPLAY_INT = 10n ** BigInt(MAX_DISPLAY_LENGTH);

function formatFloat(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  const magnitude = Math.abs(value);
  if (magnitude !== 0 && (magnitude < 1e-4 || magnitude >= 1e16))
    return value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
  return Number.isInteger(value) ? `${Object.is(value, -0) ? "-" : ""}${value}.0` : String(value);
}

function quoteString(text: string): string {
  const json = JSON.stringify(text);
  return text.includes("'") ? json : `'${json.slice(1, -1).replaceAll('\\"', '"')}'`;
}

/** Formats `value` as Python source. Sequences and strings are truncated shortly after `maxLength` characters. */
export function formatPythonLiteral(value: PythonValue, maxLength = Number.POSITIVE_INFINITY): string {
  const joinItems = <T>(items: T[], formatItem: (item: T, remainingLength: number) => string): string => {
    let text = "";
    for (let index = 0; index < items.length && text.length <= maxLength && maxLength >= 0; index++)
      text += (index > 0 ? ", " : "") + formatItem(items[index] as T, maxLength - text.length - 1);
    return text;
  };
  if (value === null || typeof value === "boolean") return value === null ? "None" : value ? "True" : "False";
  if (typeof value === "number") return formatFloat(value);
  if (typeof value === "string") return quoteString(value.slice(0, maxLength + 1));
  if (typeof value === "bigint") {
    const isTooLong = Number.isFinite(maxLength) && (value > MAX_DISPLAY_INT || -value > MAX_DISPLAY_INT);
    return isTooLong ? `<an int of ${value.toString(16).length} hexadecimal digits>` : String(value);
  }
  if (Buffer.isBuffer(value))
    return `bytes(${formatPythonLiteral([...value.subarray(0, maxLength)].map(BigInt), maxLength)})`;
  if (Array.isArray(value)) return `[${joinItems(value, formatPythonLiteral)}]`;
  switch (value.type) {
    case "tuple":
      return `(${joinItems(value.items, formatPythonLiteral)}${value.items.length === 1 ? "," : ""})`;
    case "set":
      return value.items.length > 0 ? `{${joinItems(value.items, formatPythonLiteral)}}` : "set()";
    case "dict":
      return `{${joinItems(value.entries, ([key, item], remainingLength) => `${formatPythonLiteral(key, remainingLength)}: ${formatPythonLiteral(item, remainingLength)}`)}}`;
    case "complex":
      return `complex(${formatFloat(value.real)}, ${formatFloat(value.imaginary)})`;
    case "large":
      return `<a value of ${value.bytes} bytes>`;
    case "object":
      return `<${value.name} object>`;
  }
}

/** Formats `value` as Python source, truncated to `MAX_DISPLAY_LENGTH` characters. */
export function formatTruncatedValue(value: PythonValue): string {
  const text = formatPythonLiteral(value, MAX_DISPLAY_LENGTH);
  return text.length > MAX_DISPLAY_LENGTH ? `${text.slice(0, MAX_DISPLAY_LENGTH)}...` : text;
}

/** The value as Python's `json` writes it, with every digit and with `1.0` kept. A set becomes a list. */
export function formatPythonJson(value: PythonValue): string {
  if (typeof value === "number") return Number.isFinite(value) ? formatFloat(value) : String(value);
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (isTaggedValue(value) && value.type === "dict") {
    const formatKey = (key: PythonValue): string =>
      JSON.stringify(typeof key === "string" ? key : formatPythonJson(key));
    return `{${value.entries.map(([key, item]) => `${formatKey(key)}: ${formatPythonJson(item)}`).join(", ")}}`;
  }
  const items = getIterableItems(value);
  return items ? `[${items.map(formatPythonJson).join(", ")}]` : JSON.stringify(formatPythonLiteral(value));
}
