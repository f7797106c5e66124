import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { sumNullableValues } from "../../model/cost/price.ts";
import type { Model, ModelReply, ModelRequest } from "../../model/model.ts";
import { getRequestIdentity } from "../../model/request-identity.ts";
import { ContextOverflowError, CostLimitError, HaltError, SuspectedOverflowError } from "../../platform/errors.ts";
import { IntervalUnion } from "../../platform/interval-union.ts";
import { sumTokenDetails } from "../../trajectory/journals.ts";
import { readJsonl } from "../../trajectory/jsonl/jsonl.ts";
import type { RoleUsage } from "../../trajectory/record.ts";

/** A request that the server rejected for its length, after which the agent shortened it. */
interface Overflow {
  request_hash: string;
  message: string;
  suspected: boolean;
}

export interface JournalEntry {
  /** The zero-based index of the request within its attempt. */
  call: number;
  request_hash: string;
  reply: ModelReply;
  /** The rejections at this index. A later attempt repeats them, so that the agent arrives at the same request. */
  overflows?: Overflow[];
  /** The part of the reply's latency that an earlier entry, of a concurrent request, already counts. */
  overlap_ms?: number;
}

/** Provides and persists the replies that are not in the journal. */
export interface ReplySource {
  requestReply(request: ModelRequest, call: number, signal: AbortSignal): Promise<ModelReply>;
  storeReply?(entry: JournalEntry): void;
}

export async function readJournal(path: string): Promise<JournalEntry[]> {
  const entries: JournalEntry[] = [];
  if (existsSync(path)) for await (const { value } of readJsonl(path)) entries.push(value as JournalEntry);
  return entries;
}

/**
 * Wraps a model for one attempt. Each reply is journaled before the agent receives it, and a later attempt reuses it
 * for the same request at the same index, so that no reply is paid for twice. A proxied request matches at any index,
 * because an installed agent's subagents send theirs concurrently.
 */
export class JournaledModel implements Model {
  readonly name: string;
  readonly settings: Record<string, unknown>;
  readonly nativeTools: boolean;
  /** Time spent on rate limits and retries, minus the original latency of reused replies. */
  waitedMs = 0;
  /** The cost limit or halt that rejected a request. It ends the attempt even if the agent catches the error. */
  refusal?: HaltError | CostLimitError;
  readonly #model: Model;
  readonly #source: ReplySource;
  /** Journal entries of earlier attempts that this attempt has not reused. */
  readonly #unusedEntries: Set<JournalEntry>;
  readonly #replies: ModelReply[] = [];
  readonly #overflowsByCall = new Map<number, Overflow[]>();
  /** Time that concurrent proxied requests share is counted once. */
  readonly #waitIntervals = new IntervalUnion();
  readonly #latencyIntervals = new IntervalUnion();
  #reusedCount = 0;
  /** Concurrent identical requests each get their own call index. */
  #inFlightCount = 0;

  constructor(model: Model, priorEntries: JournalEntry[], source: ReplySource) {
    this.name = model.name;
    this.settings = model.settings;
    this.nativeTools = model.nativeTools;
    this.#model = model;
    this.#unusedEntries = new Set(priorEntries);
    this.#source = source;
  }

  getEffectiveSettings(): Record<string, unknown> {
    return this.#model.getEffectiveSettings();
  }

  async generate(request: ModelRequest, signal: AbortSignal): Promise<ModelReply> {
    const call = this.#replies.length + this.#inFlightCount;
    const request_hash = hash("sha256", JSON.stringify(getRequestIdentity(request)));
    const priorEntry = [...this.#unusedEntries].findLast(
      (entry) => (request.proxied || entry.call === call) && entry.request_hash === request_hash,
    );
    const startTime = performance.now();
    const reply = priorEntry?.reply ?? (await this.#requestReply(request, { call, request_hash }, signal));
    const { tookMs = 0, cached } = reply;
    if (priorEntry) {
      this.#unusedEntries.delete(priorEntry);
      this.#reusedCount++;
    } else {
      const newMs = this.#latencyIntervals.addInterval(performance.now() - tookMs, tookMs);
      const overlap_ms = (request.proxied && !cached && Math.round(tookMs - newMs)) || undefined;
      this.#source.storeReply?.({ call, request_hash, reply, overflows: this.#overflowsByCall.get(call), overlap_ms });
    }
    // A reused reply counts with its original latency, so that the agent gains no time.
    if (priorEntry || cached) this.waitedMs -= tookMs - (priorEntry?.overlap_ms ?? 0);
    else this.#addWait(request, startTime, reply.waitedMs);
    this.#replies.push(reply);
    return reply;
  }

  get usage(): RoleUsage {
    const cached_calls = this.#replies.filter((reply) => reply.cached).length;
    return {
      calls: this.#replies.length,
      reused_calls: this.#reusedCount,
      ...(cached_calls > 0 && { cached_calls }),
      prompt_tokens: sumNullableValues(this.#replies.map((reply) => reply.promptTokens)),
      completion_tokens: sumNullableValues(this.#replies.map((reply) => reply.completionTokens)),
      ...sumTokenDetails(this.#replies),
      cost: sumNullableValues(this.#replies.map((reply) => reply.cost)),
      abandoned_cost: sumNullableValues([...this.#unusedEntries].map(({ reply }) => reply.cost)),
    };
  }

  #addWait({ proxied }: ModelRequest, startTime: number, durationMs: number): void {
    this.waitedMs += proxied ? this.#waitIntervals.addInterval(startTime, durationMs) : durationMs;
  }

  /** Throws the error with which the server rejected this request in an earlier attempt, if it did. */
  #repeatOverflow(call: number, requestHash: string): void {
    const overflow = [...this.#unusedEntries]
      .flatMap((entry) => (entry.call === call && entry.overflows) || [])
      .find(({ request_hash }) => request_hash === requestHash);
    if (overflow) throw new (overflow.suspected ? SuspectedOverflowError : ContextOverflowError)(overflow.message);
  }

  async #requestReply(
    request: ModelRequest,
    { call, request_hash }: Pick<JournalEntry, "call" | "request_hash">,
    signal: AbortSignal,
  ): Promise<ModelReply> {
    const startTime = performance.now();
    this.#inFlightCount++;
    try {
      this.#repeatOverflow(call, request_hash);
      return await this.#source.requestReply(request, call, signal);
    } catch (error) {
      // The agent may retry after an error.
      this.#addWait(request, startTime, performance.now() - startTime);
      if (error instanceof HaltError || error instanceof CostLimitError) this.refusal ??= error;
      const suspected = error instanceof SuspectedOverflowError;
      if (suspected || error instanceof ContextOverflowError)
        this.#overflowsByCall.getOrInsert(call, []).push({ request_hash, message: error.message, suspected });
      throw error;
    } finally {
      this.#inFlightCount--;
    }
  }
}
