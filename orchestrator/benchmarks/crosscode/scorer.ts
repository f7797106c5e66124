/** The official scorer's rules, including its quirks, because published scores depend on them. */
import type { Metric } from "../../trajectory/manifest.ts";
import type { CrossCodeLanguage } from "./language.ts";
import { extractFirstPythonStatement } from "./python-statement.ts";

export const METRICS = [
  { name: "em", description: "exact match" },
  { name: "es", description: "edit similarity", max: 100 },
  { name: "id_em", description: "identifiers match exactly" },
  { name: "id_precision", description: "identifier precision", max: 1 },
  { name: "id_recall", description: "identifier recall", max: 1 },
  { name: "id_f1", description: "identifier F1", max: 1 },
] as const satisfies Metric[];
export type CrossCodeMetrics = Record<(typeof METRICS)[number]["name"], number>;

export interface PredictionScore {
  /** The texts and identifiers that were compared. */
  details: { pred: string; target: string; pred_ids: string[]; target_ids: string[] };
  metrics: CrossCodeMetrics;
  /** Whether the prediction continues after its first statement, so that more tokens could not change the score. */
  hasSurplusText: boolean;
}

/** Python's whitespace characters, which differ from JavaScript's. */
const PYTHON_WHITESPACE = new Set(
  "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000",
);
const COMMENT = /(?:#|\/\/)[^\n]*/g;
const STRING = /"[^"\\]*(?:\\[^\n][^"\\]*)*"|'[^'\\]*(?:\\[^\n][^'\\]*)*'/g;
const WORD = /[\p{L}\p{N}_]+/gu;

function stripTrailingWhitespace(text: string): string {
  let end = text.length;
  while (PYTHON_WHITESPACE.has(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

function stripWhitespace(text: string): string {
  let start = 0;
  while (PYTHON_WHITESPACE.has(text.charAt(start))) start++;
  return stripTrailingWhitespace(text.slice(start));
}

/** Rounds half to even, as Python does. */
export function roundHalfToEven(value: number, digits = 0): number {
  // Only an odd multiple of this power of two lies exactly halfway.
  const halfway = (value * 2 ** (digits + 1)) % 2 === 1;
  return halfway ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : Number(value.toFixed(digits));
}

async function extractFirstStatement(prompt: string, prediction: string, language: CrossCodeLanguage): Promise<string> {
  if (language === "python") {
    const statement = await extractFirstPythonStatement(prompt, prediction);
    return statement === undefined ? prediction : stripTrailingWhitespace(statement);
  }
  const end = prediction.search(/[;{}]/);
  return end > 0 ? prediction.slice(0, end + 1) : prediction;
}

function computeLcsLength(a: string[], b: string[]): number {
  const lengths = new Uint32Array(b.length);
  for (const character of a) {
    for (let index = 0, diagonal = 0, left = 0; index < b.length; index++) {
      const above = lengths[index] ?? 0;
      left = character === b[index] ? diagonal + 1 : Math.max(left, above);
      lengths[index] = left;
      diagonal = above;
    }
  }
  return lengths.at(-1) ?? 0;
}

/**
 * Returns a similarity from 0 to 100 based on insertions and deletions of code points. The order of the arithmetic
 * operations affects how ties round.
 */
export function computeEditSimilarity(first: string, second: string): number {
  const a = [...stripWhitespace(first)];
  const b = [...stripWhitespace(second)];
  const total = a.length + b.length;
  return total === 0 ? 100 : roundHalfToEven(100 * (1 - (total - 2 * computeLcsLength(a, b)) / total));
}

function extractIdentifiers(code: string, keywords: ReadonlySet<string>): string[] {
  return (code.replace(STRING, "").match(WORD) ?? []).filter((word) => /^[A-Za-z_]/.test(word) && !keywords.has(word));
}

function normalizeLines(code: string): string {
  return code.split("\n").map(stripWhitespace).filter(Boolean).join("\n");
}

export async function scorePrediction(
  prediction: string,
  { prompt, groundtruth }: { prompt: string; groundtruth: string },
  language: CrossCodeLanguage,
  keywords: ReadonlySet<string>,
): Promise<PredictionScore> {
  const statement = await extractFirstStatement(prompt, prediction, language);
  const pred = statement.replace(COMMENT, "");
  const target = groundtruth.replace(COMMENT, "");
  const pred_ids = extractIdentifiers(pred, keywords);
  const target_ids = extractIdentifiers(target, keywords);
  const predicted = new Set(pred_ids);
  const expected = new Set(target_ids);
  const sharedCount = [...predicted].filter((name) => expected.has(name)).length;
  return {
    details: { pred, target, pred_ids, target_ids },
    hasSurplusText: statement !== prediction,
    metrics: {
      em: Number(normalizeLines(pred) === normalizeLines(target)),
      es: computeEditSimilarity(pred, target),
      id_em: Number(pred_ids.join() === target_ids.join()),
      id_precision: sharedCount && sharedCount / predicted.size,
      id_recall: sharedCount && sharedCount / expected.size,
      id_f1: sharedCount && (2 * sharedCount) / (predicted.size + expected.size),
    },
  };
}
