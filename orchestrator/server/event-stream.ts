import type { WebSocket } from "ws";
import { MessageSpool } from "../platform/spool.ts";
import type { RunUpdate } from "../run/job.ts";
import type { WebSocketEndpoint } from "./listener.ts";
import { closeClients } from "./shutdown.ts";
import type { TokenValidator } from "./token.ts";

/** Sending to a subscriber pauses while this many bytes are buffered for it. */
const MAX_BUFFERED_BYTES = 2 ** 18;
/** How long subscribers may take to read the remaining messages after the run ends. */
const CLOSE_TIMEOUT_MS = 3000;

/** Converts `update` to a message without `seq`. docs/websocket.md describes each type. */
function toEventMessage(update: RunUpdate): object | undefined {
  if (!("job" in update)) return undefined;
  const { instance, sample } = update.job;
  const tags = { type: update.type, key: instance.key, instance_id: instance.id, sample };
  if (update.type === "event") return { ...tags, ...update.event };
  if (update.type === "output") return { ...tags, cause: update.cause, content: update.content };
  if (update.type === "started") return tags;
  const { status, stop_reason, error, metrics } = update.record;
  return { ...tags, status, stop_reason, error, metrics };
}

/**
 * Streams a run to WebSocket subscribers. Each has its own read position, so a slow subscriber cannot block the run.
 */
export class EventStream implements AsyncDisposable {
  readonly #spool = new MessageSpool();
  /** The sequence number of the last message sent to each subscriber. */
  readonly #positions = new Map<WebSocket, number>();
  #ended = false;

  /** The sequence number of the latest message. */
  get length(): number {
    return this.#spool.lastSequenceNumber;
  }

  /** Returns the WebSocket endpoint for subscribers. */
  createEndpoint(isTokenValid: TokenValidator): WebSocketEndpoint {
    return {
      path: "/events",
      isTokenValid,
      maxMessageBytes: 2 ** 16,
      acceptConnection: ({ query }) => {
        if (this.#ended) return 410;
        const after = Number(query.get("after") ?? 0);
        if (!Number.isInteger(after) || after < 0 || after > this.#spool.lastSequenceNumber) return 400;
        return (client) => this.#addSubscriber(client, after);
      },
    };
  }

  publishUpdate(update: RunUpdate): void {
    const message = toEventMessage(update);
    if (message) this.#appendMessage(message);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#ended = true;
    this.#appendMessage({ type: "end" });
    await closeClients([...this.#positions.keys()], CLOSE_TIMEOUT_MS);
    this.#positions.clear();
    this.#spool[Symbol.dispose]();
  }

  #addSubscriber(client: WebSocket, after: number): void {
    this.#positions.set(client, after);
    client.on("close", () => this.#positions.delete(client));
    this.#sendPendingMessages(client);
  }

  #appendMessage(message: object): void {
    this.#spool.appendMessage(JSON.stringify({ seq: this.#spool.lastSequenceNumber + 1, ...message }));
    for (const client of this.#positions.keys()) this.#sendPendingMessages(client);
  }

  #sendPendingMessages(client: WebSocket): void {
    let position = this.#positions.get(client);
    if (position === undefined || client.readyState !== client.OPEN) return;
    while (position < this.#spool.lastSequenceNumber && client.bufferedAmount < MAX_BUFFERED_BYTES) {
      this.#positions.set(client, ++position);
      client.send(this.#spool.readMessage(position), { binary: false }, () => this.#sendPendingMessages(client));
    }
    if (this.#ended && position === this.#spool.lastSequenceNumber) client.close(1000);
  }
}
