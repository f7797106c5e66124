import { combinePatterns } from "./patterns.ts";

const CONTEXT_OVERFLOW_PATTERN = combinePatterns(
  /context[ _-](length|window|size|limit)|maximum context|maximum model length|than max_model_len/,
  /(prompt|input)( \(.*?\))? is too long|too many (input )?tokens|exceeds the maximum number of tokens/,
  /string_above_max_length|max_tokens must be at least 1/,
);
/** An overflow in any other wording names the input and says that it is too large. */
const INPUT_SIZE_PATTERN =
  /\b(prompts?|inputs?|context|conversation|messages|sequence|tokens?)\b|(prompt|input)_(len|tok)/i;
const TOO_LARGE_PATTERN = combinePatterns(
  /too[ _](long|large|big|many)|exceed|(longer|larger|greater|more) than|overflow|over the limit|does not fit/,
  /max(imum)?[\w ]{0,24} (length|tokens)|range of [\w ]*length|(length|token) limit|(less|fewer) than \d+ tokens/,
);
/** These limits do not depend on the length of the conversation. Gateways append a request id to any message. */
const OTHER_LIMIT_PATTERN =
  /\b(rate|quota|budget|images?|stop|tools?|functions?|name|(?<!(request|trace)[ -])id)\b|per[ _-]?(min|second|day)/i;
const REPLY_LIMIT_PATTERN = /\bmax_(completion_|output_|new_)?tokens\b/;

/** Whether the error message `text` says that the prompt exceeds the context window. */
export function isContextOverflow(status: number, text: string): boolean {
  if (status === 413 || (CONTEXT_OVERFLOW_PATTERN.test(text) && !/deadline/i.test(text))) return true;
  // An error in a response with status 200, or from a gateway, may be about anything.
  if (status !== 400 && status !== 422 && !/(prompt|input) (length|tokens|too long|exceeds)/i.test(text)) return false;
  const message = /"message":"((?:[^"\\]|\\.)*)"/.exec(text)?.[1] ?? text;
  // Without a word for the input, the subject is the reply's token limit.
  if (REPLY_LIMIT_PATTERN.test(message) && !/\b(prompt|inputs?|messages)\b/i.test(message)) return false;
  return INPUT_SIZE_PATTERN.test(message) && TOO_LARGE_PATTERN.test(message) && !OTHER_LIMIT_PATTERN.test(message);
}
