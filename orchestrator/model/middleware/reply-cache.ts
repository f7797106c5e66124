import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { computeDigest } from "../../platform/digest.ts";
import { getErrorMessage } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import type { Model, ModelReply, ModelRequest } from "../model.ts";
import { getRequestIdentity } from "../request-identity.ts";

const nullableNumber = z.number().nullable();
const cacheEntrySchema = z.object({
  /** The parameters that the server had rejected. */
  refused: z.array(z.string()),
  reply: z.looseObject({
    text: z.string(),
    toolCalls: z.array(z.looseObject({ id: z.string(), name: z.string(), arguments: z.string() })),
    truncated: z.boolean(),
    promptTokens: nullableNumber,
    completionTokens: nullableNumber,
  }),
});

/**
 * A disk cache of replies, shared between runs. Entries are keyed by model, request and `cacheKey` (such as the second
 * call of an instance's third sample), so identical requests with different keys get separate replies.
 */
export class ReplyCache {
  readonly #host: Pick<Host, "cacheFolder" | "notify">;
  #hasWarned = false;

  constructor(host: Pick<Host, "cacheFolder" | "notify">) {
    this.#host = host;
  }

  /** Returns `undefined` if the entry is missing or unreadable. */
  async findReply(model: Model, request: ModelRequest, cacheKey: unknown): Promise<ModelReply | undefined> {
    const entry = await readFile(this.#getEntryPath(model, request, cacheKey), "utf8")
      .then((text) => cacheEntrySchema.parse(JSON.parse(text)))
      .catch(() => undefined);
    if (!entry) return undefined;
    // Restore the rejected parameters: the run's records must state the settings that produced the reply.
    if (entry.refused.length > 0) model.restoreSettings?.({ ...model.getEffectiveSettings(), refused: entry.refused });
    return { ...entry.reply, cost: 0, waitedMs: 0, cached: true };
  }

  /** Never throws: the reply is already paid for, and the run does not depend on the cache. */
  async storeReply(model: Model, request: ModelRequest, cacheKey: unknown, reply: ModelReply): Promise<void> {
    const text = JSON.stringify({ refused: model.getEffectiveSettings().refused ?? [], reply });
    try {
      await writeAtomically(this.#getEntryPath(model, request, cacheKey), (temporaryPath) =>
        writeFile(temporaryPath, text, { mode: 0o600 }),
      );
    } catch (error) {
      if (!this.#hasWarned)
        this.#host.notify(`Cannot write to the reply cache: ${getErrorMessage(error)}. The run continues.`);
      this.#hasWarned = true;
    }
  }

  #getEntryPath(model: Model, request: ModelRequest, cacheKey: unknown): string {
    const hash = computeDigest([
      model.settings,
      model.getEffectiveSettings().base_url,
      getRequestIdentity(request),
      cacheKey,
    ]);
    return join(this.#host.cacheFolder, "replies", hash.slice(0, 2), `${hash.slice(2)}.json`);
  }
}
