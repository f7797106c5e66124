const ESCAPE = "\x1b";

/** The final character of each key whose prefix depends on the terminal's cursor key mode. */
const CURSOR_KEYS: Record<string, string> = { Up: "A", Down: "B", Right: "C", Left: "D", Home: "H", End: "F" };
const FUNCTION_KEYS = "OP OQ OR OS [15~ [17~ [18~ [19~ [20~ [21~ [23~ [24~".split(" ");
const FIXED_KEYS: Record<string, string> = {
  Enter: "\r",
  Return: "\r",
  CR: "\r",
  Tab: "\t",
  "S-Tab": `${ESCAPE}[Z`,
  Esc: ESCAPE,
  Escape: ESCAPE,
  Space: " ",
  Backspace: "\x7f",
  Insert: `${ESCAPE}[2~`,
  Delete: `${ESCAPE}[3~`,
  PageUp: `${ESCAPE}[5~`,
  PageDown: `${ESCAPE}[6~`,
  lt: "<",
  ...Object.fromEntries(FUNCTION_KEYS.map((sequence, index) => [`F${index + 1}`, ESCAPE + sequence])),
};

function encodeKeyName(name: string, isApplicationMode: boolean): string | undefined {
  if (Object.hasOwn(FIXED_KEYS, name)) return FIXED_KEYS[name];
  if (Object.hasOwn(CURSOR_KEYS, name)) return `${ESCAPE}${isApplicationMode ? "O" : "["}${CURSOR_KEYS[name]}`;
  const controlKey = /^(?:C|Ctrl)[-+]([@-_a-z])$/.exec(name)?.[1];
  if (controlKey) return String.fromCharCode(controlKey.charCodeAt(0) & 0x1f);
  const metaKey = /^(?:M|Alt)[-+](.)$/.exec(name)?.[1];
  return metaKey && ESCAPE + metaKey;
}

/**
 * Returns what a keyboard sends for `keys`: text in which a name such as `<Enter>` or `<C-c>` is one key. A part ends
 * after each Escape, which a program tells from the start of a sequence by the pause that follows it.
 */
export function encodeKeys(keys: string, isApplicationMode: boolean): string[] {
  return keys
    .replace(/\r?\n/g, "\r")
    .split(/(?<=<Esc(?:ape)?>)/)
    .map((part) => part.replace(/<([^<>]{2,9})>/g, (text, name) => encodeKeyName(name, isApplicationMode) ?? text));
}
