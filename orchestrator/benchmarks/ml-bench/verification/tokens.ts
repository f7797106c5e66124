/**
 * A token spans letters, digits, `_`, `-` and a decimal point, so `32`, `0.3` and `run_3` do not contain the token `3`.
 */
const TOKEN = /(?:(?<![\p{L}\p{N}_.-])-?\.?(?=\d))?[\p{L}\p{N}_]+(?:(?:-|(?<=\d)\.(?=\d)|(?<=\de)\+)[\p{L}\p{N}_]+)*/gu;
const NUMBER = /^-?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?$/;

/** `whole` keeps `pose_256p` as one token; `parts` also splits it at `_` and `-`. */
export type TokenizationMode = "whole" | "parts";

function tokenizeText(text: string, mode: TokenizationMode): string[] {
  return (text.toLowerCase().match(TOKEN) ?? [])
    .flatMap((token) =>
      mode === "whole" || (NUMBER.test(token) && !token.includes("_")) ? token : token.split(/[-_]+/),
    )
    .filter(Boolean)
    .map((token) =>
      NUMBER.test(token) && !/\d_\d{1,2}(_|$)|\d{16}/.test(token) ? String(Number(token.replaceAll("_", ""))) : token,
    );
}

/** Whether `text` contains the tokens of `value` contiguously and in order, ignoring case and number formatting. */
export function hasTokenSequence(text: string, value: string, mode: TokenizationMode): boolean {
  const expectedTokens = tokenizeText(value, mode);
  return (
    expectedTokens.length > 0 && ` ${tokenizeText(text, mode).join(" ")} `.includes(` ${expectedTokens.join(" ")} `)
  );
}
