const PARAMETER = /\s*<parameter=([\w.$-]+)>\n?(.*?)\n?<\/parameter>/gsy;
/** An opening tag inside a value, which means that the value's own closing tag is missing. A quoted tag is text. */
const NESTED_OPENING_TAG = /^[ \t]*<parameter\b|(?<!["'`])<parameter=\w+>/m;
/** Some chat templates wrap a function block in `<tool_call>` tags. */
const BLANK_REMAINDER = /^\s*(?:<\/tool_call>\s*)?$/;
const MAX_EXCERPT_LENGTH = 80;

/** Parses the body of a `<function=NAME>` block, which must consist of complete parameter tags with distinct keys. */
export function parseParameters(body: string): { parameters: Record<string, string> } | { problem: string } {
  const parameters = new Map<string, string>();
  let parsedLength = 0;
  for (const [tag, key = "", value = ""] of body.matchAll(PARAMETER)) {
    if (NESTED_OPENING_TAG.test(value)) return { problem: `"${key}" has no closing </parameter> tag` };
    if (parameters.has(key)) return { problem: `"${key}" is given more than once` };
    parameters.set(key, value);
    parsedLength += tag.length;
  }
  const remainder = body.slice(parsedLength);
  if (BLANK_REMAINDER.test(remainder)) return { parameters: Object.fromEntries(parameters) };
  const excerpt = JSON.stringify(remainder.trim().slice(0, MAX_EXCERPT_LENGTH));
  return { problem: `expected <parameter=KEY>VALUE</parameter>, got ${excerpt}` };
}
