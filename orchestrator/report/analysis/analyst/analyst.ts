import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { parseInput } from "../../../input/schema.ts";
import { renderTemplate } from "../../../input/template.ts";
import { CostController } from "../../../model/cost/cost-controller.ts";
import { createReportedCost } from "../../../model/cost/format-cost.ts";
import { sumNullableValues } from "../../../model/cost/price.ts";
import { RequestJournal } from "../../../model/cost/request-journal.ts";
import type { UsageEstimator } from "../../../model/cost/usage-estimator.ts";
import type { Model, ModelReply, ModelRequest } from "../../../model/model.ts";
import { computeDigest } from "../../../platform/digest.ts";
import { ContextOverflowError } from "../../../platform/errors.ts";
import { FileSyncer } from "../../../platform/file-syncer.ts";
import { type ReplyUsage, replyUsageSchema } from "../../../trajectory/journals.ts";
import { JsonlWriter, readJsonl } from "../../../trajectory/jsonl/jsonl.ts";
import { countUnpricedRequests, REQUEST_JOURNAL_FILE } from "../../../trajectory/lost-requests.ts";
import type { SavedRecord } from "../../../trajectory/saved-run.ts";
import type { AnalystUsage } from "../results.ts";
import type { AnalysisSettings } from "../settings.ts";
import { extractSteps } from "../steps.ts";
import { buildTranscript } from "./transcript.ts";
import { type AnalystVerdict, parseVerdict } from "./verdict.ts";

/** After a context overflow, the transcript is not shortened below this: it would be too uninformative to pay for. */
const MIN_TRANSCRIPT_CHARS = 1000;
/** A reply without a category is retried once. */
const MAX_REPLIES = 2;

const journalEntrySchema = z.object({
  analyst: z.object({ model: z.string(), settings_hash: z.string(), max_chars: z.number() }),
  /** Hash of the analyst's settings and the first request for a failure, before any shortening or reminder. */
  request_hash: z.string(),
  reply: replyUsageSchema.extend({ text: z.string() }),
});
type AnalystJournalEntry = z.infer<typeof journalEntrySchema>;

export interface AnalystOptions {
  /** If absent, the verdicts of the journal's last model are used. */
  model?: Model;
  costController?: CostController;
  journal: string;
  prompts: AnalysisSettings["prompts"];
  /** The name of the metric on which the records failed. */
  metric: string;
  maxChars: number;
}

/** Classifies failures with a model. Each reply is journaled before it is used, so no request is paid for twice. */
export class Analyst implements AsyncDisposable {
  readonly #replyUsage: AnalystUsage = { calls: 0, earlier_calls: 0, prompt_tokens: 0, completion_tokens: 0, cost: 0 };
  readonly #options: AnalystOptions;
  readonly #writer: JsonlWriter;
  readonly #syncer = new FileSyncer();
  readonly #requests: RequestJournal;
  readonly #verdictsByHash = new Map<string, (AnalystVerdict | undefined)[]>();
  /** Deduplicates in-flight requests: samples with identical transcripts share one. */
  readonly #pendingRequests = new Map<string, Promise<void>>();
  readonly #usageByHash = new Map<string, ReplyUsage[]>();
  readonly #estimatedHashes = new Set<string>();
  readonly #costController: CostController;
  #identity?: AnalystJournalEntry["analyst"];

  static async openJournal(options: AnalystOptions): Promise<Analyst> {
    const { journal, model, maxChars } = options;
    const analyst = new Analyst(options);
    const requests = analyst.#requests;
    await requests.loadFile();
    if (existsSync(journal))
      for await (const { value, location } of readJsonl(journal))
        analyst.#recordEntry(parseInput(journalEntrySchema, value, location));
    analyst.#replyUsage.earlier_calls = analyst.#replyUsage.calls;
    if (model) {
      await analyst.#costController.addPriorCost(
        journal,
        model,
        [...analyst.#usageByHash.values()].flat(),
        requests.listLostRequests(),
      );
      const settings_hash = computeDigest([model.settings, model.getEffectiveSettings().base_url]).slice(0, 16);
      analyst.#identity = { model: model.name, settings_hash, max_chars: maxChars };
    }
    return analyst;
  }

  private constructor(options: AnalystOptions) {
    this.#options = options;
    this.#costController = options.costController ?? new CostController();
    this.#writer = new JsonlWriter(options.journal, this.#syncer);
    this.#requests = new RequestJournal(join(dirname(options.journal), REQUEST_JOURNAL_FILE), this.#syncer);
  }

  get usage(): AnalystUsage {
    const lostRequests = this.#requests.listLostRequests();
    const lost_requests = countUnpricedRequests(lostRequests);
    const billedCosts = lostRequests.flatMap(({ billed, charge }) => (billed ? charge.cost : []));
    const cost = createReportedCost(sumNullableValues([this.#replyUsage.cost, ...billedCosts]), lost_requests > 0);
    return { ...this.#replyUsage, ...cost, ...(lost_requests > 0 && { lost_requests }) };
  }

  /** The model's name, or `undefined` if no model was given and the journal is empty. */
  get name(): string | undefined {
    return this.#identity?.model;
  }

  /** Returns the journaled verdict without sending a request, or `unreadable` if no reply named a category. */
  getVerdict(record: SavedRecord): AnalystVerdict | "unreadable" | "unasked" {
    const replies = (this.#identity && this.#verdictsByHash.get(this.#hashRequest(record, this.#identity))) ?? [];
    const verdict = replies.find(Boolean);
    if (!verdict) return replies.length < MAX_REPLIES ? "unasked" : "unreadable";
    const isAgentStep = extractSteps(record).some(({ number, byAgent }) => byAgent && number === verdict.step);
    return { ...verdict, step: isAgentStep ? verdict.step : null };
  }

  /** Requests a verdict for a failure, unless the journal already has the replies. Propagates the model's errors. */
  async requestVerdict(record: SavedRecord, signal: AbortSignal): Promise<void> {
    const analyst = this.#identity;
    const { model } = this.#options;
    if (!analyst || !model) throw new Error("requestVerdict() requires an analyst model.");
    const request_hash = this.#hashRequest(record, analyst);
    const requestParsableVerdict = async (): Promise<void> => {
      for (let maxChars = analyst.max_chars; ;) {
        const replies = this.#verdictsByHash.get(request_hash) ?? [];
        if (replies.some(Boolean) || replies.length >= MAX_REPLIES) return;
        const transcript = buildTranscript(record, maxChars);
        let reply: ModelReply;
        try {
          const budget = this.#costController.createInstanceBudget(
            [{ model, replies: this.#usageByHash.get(request_hash) ?? [] }],
            this.#requests.listLostRequests(request_hash),
          );
          const journal = { requests: this.#requests, subject: request_hash, role: "analyst" };
          const context = { cacheKey: ["analyst", replies.length], budget, journal, signal };
          reply = await this.#costController.generateWithinBudget(
            model,
            this.#buildRequest(transcript, replies.length > 0),
            context,
          );
        } catch (error) {
          maxChars = Math.floor(Math.min(maxChars, transcript.length) / 2);
          if (error instanceof ContextOverflowError && maxChars >= MIN_TRANSCRIPT_CHARS) continue;
          throw error;
        }
        const entry = { key: record.key, sample: record.sample, analyst, request_hash, reply };
        this.#writer.appendValue(entry);
        this.#requests.confirmReplyStored(reply);
        this.#recordEntry(entry);
      }
    };
    const pendingRequest = this.#pendingRequests.getOrInsertComputed(request_hash, () =>
      requestParsableVerdict().finally(() => this.#pendingRequests.delete(request_hash)),
    );
    await pendingRequest;
  }

  /**
   * Adds the requests that `requestVerdict` would still pay for to `estimator`. Returns whether the failure still needs
   * a verdict.
   */
  async addUsageEstimate(record: SavedRecord, estimator: UsageEstimator): Promise<boolean> {
    const analyst = this.#identity;
    const { model } = this.#options;
    if (!analyst || !model || this.getVerdict(record) !== "unasked") return false;
    const hash = this.#hashRequest(record, analyst);
    if (this.#estimatedHashes.has(hash)) return true;
    this.#estimatedHashes.add(hash);
    let isRequired = true;
    for (let attempt = this.#verdictsByHash.get(hash)?.length ?? 0; attempt < MAX_REPLIES; attempt++) {
      const request = this.#buildRequest(buildTranscript(record, analyst.max_chars), attempt > 0);
      const cached = await this.#costController.cache?.findReply(model, request, ["analyst", attempt]);
      if (cached && parseVerdict(cached.text)) break;
      if (cached) continue;
      if (isRequired) estimator.addRequest("low", request);
      estimator.addRequest("high", request);
      isRequired = false;
    }
    return true;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#writer[Symbol.dispose]();
    await this.#requests.compactFile();
    await this.#syncer.flushFiles();
  }

  #buildRequest(transcript: string, includeReminder: boolean): ModelRequest {
    const { prompts, metric } = this.#options;
    const content = renderTemplate(prompts.record, { transcript, metric }) + (includeReminder ? prompts.reminder : "");
    return {
      messages: [
        { role: "system", content: prompts.system },
        { role: "user", content },
      ],
    };
  }

  #hashRequest(record: SavedRecord, analyst: AnalystJournalEntry["analyst"]): string {
    return computeDigest([
      analyst.settings_hash,
      this.#buildRequest(buildTranscript(record, analyst.max_chars), false),
    ]);
  }

  #recordEntry({ analyst, request_hash, reply }: AnalystJournalEntry): void {
    const usage = this.#replyUsage;
    this.#identity = analyst;
    // Clone the verdict, so that its substrings do not retain the whole reply, which may contain long reasoning.
    this.#verdictsByHash.set(request_hash, [
      ...(this.#verdictsByHash.get(request_hash) ?? []),
      structuredClone(parseVerdict(reply.text)),
    ]);
    this.#usageByHash.set(request_hash, [
      ...(this.#usageByHash.get(request_hash) ?? []),
      replyUsageSchema.parse(reply),
    ]);
    usage.calls++;
    usage.prompt_tokens = sumNullableValues([usage.prompt_tokens, reply.promptTokens]);
    usage.completion_tokens = sumNullableValues([usage.completion_tokens, reply.completionTokens]);
    usage.cost = sumNullableValues([usage.cost, reply.cost]);
  }
}
