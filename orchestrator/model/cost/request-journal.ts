import { rm, writeFile } from "node:fs/promises";
import type { FileSyncer } from "../../platform/file-syncer.ts";
import { writeAtomically } from "../../platform/files.ts";
import { JsonlWriter } from "../../trajectory/jsonl/jsonl.ts";
import { type LostRequest, readRequestJournal } from "../../trajectory/lost-requests.ts";

/**
 * Records each request before it is sent, and settles it once its reply is in a reply journal or it is known to be
 * free. Whatever a kill leaves unsettled is therefore a lost request. One process writes it at a time.
 */
export class RequestJournal implements Disposable {
  readonly #path: string;
  readonly #writer: JsonlWriter;
  readonly #unsettledRequests = new Map<number, LostRequest>();
  readonly #lostRequestsBySubject = new Map<string, LostRequest[]>();
  readonly #idsByReply = new WeakMap<object, number>();
  #nextId = 1;
  #isModified = false;

  /** Writes nothing until the first request, before which `loadFile` must be called. */
  constructor(path: string, syncer?: FileSyncer) {
    this.#path = path;
    this.#writer = new JsonlWriter(path, syncer);
  }

  /** Reads the requests that earlier commands lost. `otherLostRequests` are those stored outside this journal. */
  async loadFile(otherLostRequests: LostRequest[] = []): Promise<void> {
    for (const request of otherLostRequests) this.#indexLostRequest(request);
    for (const [id, request] of await readRequestJournal(this.#path)) {
      this.#unsettledRequests.set(id, request);
      this.#indexLostRequest(request);
      // The id of a settled request is free to use again, because a later line replaces an earlier one.
      this.#nextId = Math.max(this.#nextId, id + 1);
    }
  }

  /** Returns the lost requests of `subject`, or of all subjects. Requests in flight are excluded. */
  listLostRequests(subject?: string): LostRequest[] {
    if (subject === undefined) return [...this.#lostRequestsBySubject.values()].flat();
    return this.#lostRequestsBySubject.get(subject) ?? [];
  }

  /** Records what `request` is charged if it is never settled. Returns its id. */
  openRequest(request: LostRequest): number {
    const id = this.#nextId++;
    this.#writeLine(id, request);
    return id;
  }

  markLost(id: number, request: LostRequest): void {
    this.#indexLostRequest(request);
    this.#writeLine(id, request);
  }

  /** Settles a request that was not billed. */
  cancelRequest(id: number): void {
    this.#writeLine(id);
  }

  /** The request stays unsettled until `confirmReplyStored` is called with the same `reply` object. */
  markAnswered(id: number, reply: object): void {
    this.#idsByReply.set(reply, id);
  }

  /** Settles the request that `reply` answered, if any. Call it after appending `reply` to its reply journal. */
  confirmReplyStored(reply: object): void {
    const id = this.#idsByReply.get(reply);
    if (id !== undefined) this.#writeLine(id);
    this.#idsByReply.delete(reply);
  }

  /** Removes the settled requests from the file, and deletes it if none remains. No request may be in flight. */
  async compactFile(): Promise<void> {
    if (!this.#isModified) return;
    this.#isModified = false;
    this.#writer[Symbol.dispose]();
    const lines = [...this.#unsettledRequests].map(([id, request]) => `${JSON.stringify({ id, request })}\n`);
    if (lines.length === 0) return rm(this.#path, { force: true });
    await writeAtomically(this.#path, (temporaryPath) => writeFile(temporaryPath, lines.join(""), { flush: true }));
  }

  [Symbol.dispose](): void {
    this.#writer[Symbol.dispose]();
  }

  #indexLostRequest(request: LostRequest): void {
    this.#lostRequestsBySubject.getOrInsert(request.subject, []).push(request);
  }

  #writeLine(id: number, request?: LostRequest): void {
    this.#isModified = true;
    this.#writer.appendValue({ id, request });
    if (request) this.#unsettledRequests.set(id, request);
    else this.#unsettledRequests.delete(id);
  }
}
