import { hash } from "node:crypto";
import type { TokenUsage } from "../../../orchestrator/model/usage.ts";
import type { ApiMock, PromptSegment } from "./api-mock.ts";

const BYTES_PER_TOKEN = 3;
const MIN_CACHED_TOKENS = 1024;
const OPENAI_MATCHED_BREAKPOINTS = 80;
const MAX_WRITTEN_BREAKPOINTS = 4;
const ANTHROPIC_LOOKBACK_BLOCKS = 20;

/** The prompt up to and including one segment. */
export interface PromptPrefix extends PromptSegment {
  hash: string;
  tokens: number;
}

export function countTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function listPrefixes(segments: PromptSegment[]): PromptPrefix[] {
  let previous = { hash: "", tokens: 0 };
  return segments.map((segment) => {
    previous = {
      hash: hash("sha1", previous.hash + segment.text),
      tokens: previous.tokens + countTokens(segment.text),
    };
    return { ...segment, ...previous };
  });
}

/**
 * A provider's prompt cache. An entry ends at a breakpoint, and has at least 1,024 tokens.
 * - OpenAI, from gpt-5.6: the last message is an implicit breakpoint, and only the latest 80 breakpoints are matched.
 * - Anthropic: nothing is cached without a marker, and each marker also matches the 20 blocks before it.
 */
export class PromptCache {
  readonly #entries = new Set<string>();

  billPrompt(
    prefixes: PromptPrefix[],
    rule: ApiMock["cacheRule"],
  ): Pick<TokenUsage, "prompt" | "cached" | "cacheWrite"> {
    const breakpoints = prefixes.filter(
      ({ isBreakpoint }, index) => isBreakpoint || (rule === "openai" && index === prefixes.length - 1),
    );
    const candidates =
      rule === "openai"
        ? breakpoints.slice(-OPENAI_MATCHED_BREAKPOINTS)
        : prefixes.filter((_, index) =>
            prefixes.slice(index, index + ANTHROPIC_LOOKBACK_BLOCKS).some(({ isBreakpoint }) => isBreakpoint),
          );
    const cached = candidates.findLast((prefix) => this.#entries.has(prefix.hash))?.tokens ?? 0;
    const written = breakpoints.slice(-MAX_WRITTEN_BREAKPOINTS).filter(({ tokens }) => tokens >= MIN_CACHED_TOKENS);
    for (const prefix of written) this.#entries.add(prefix.hash);
    const cacheWrite = Math.max(0, (written.at(-1)?.tokens ?? 0) - cached);
    return { prompt: prefixes.at(-1)?.tokens ?? 0, cached, cacheWrite };
  }
}
