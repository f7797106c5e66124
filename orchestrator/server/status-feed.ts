import { join } from "node:path";
import type { WebSocket } from "ws";
import { createReportedCost } from "../model/cost/format-cost.ts";
import { sumNullableValues } from "../model/cost/price.ts";
import { getErrorMessage } from "../platform/errors.ts";
import type { Job, RunUpdate } from "../run/job.ts";
import { OUTPUT_FILE } from "../trajectory/output-files.ts";
import { computeRunId } from "../viewer/catalog-entry.ts";
import type { LiveStatus } from "../viewer/views.ts";
import type { WebSocketEndpoint } from "./listener.ts";
import { closeClients } from "./shutdown.ts";
import type { TokenValidator } from "./token.ts";

const SEND_INTERVAL_MS = 250;
/** How long a viewer page may take to fetch the results after the run ends. The page closes its socket when done. */
const CLOSE_TIMEOUT_MS = { ended: 30_000, interrupted: 2000 };

/** Sends run progress to connected viewer pages. */
export class StatusFeed implements AsyncDisposable {
  readonly #clients = new Set<WebSocket>();
  readonly #timer = setInterval(() => this.#sendStatus([...this.#clients]), SEND_INTERVAL_MS).unref();
  /** Running jobs in start order, each with the event stream's sequence number before it started. */
  readonly #running = new Map<Job, number>();
  readonly #status: LiveStatus = {
    run: null,
    total: 0,
    done: 0,
    resumed: 0,
    errors: 0,
    seconds: 0,
    after: 0,
    ended: false,
  };
  #startedMs = performance.now();
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  createEndpoint(isTokenValid: TokenValidator): WebSocketEndpoint {
    const addClient = (client: WebSocket): void => {
      this.#clients.add(client.on("close", () => this.#clients.delete(client)));
      this.#sendStatus([client]);
    };
    return { path: "/status", isTokenValid, maxMessageBytes: 1024, acceptConnection: () => addClient };
  }

  /** `lastSequenceNumber` is that of the event stream's last message before `update`. */
  recordUpdate(update: RunUpdate, lastSequenceNumber: number): void {
    const status = this.#status;
    if (update.type === "planned") {
      const { folder, total, done } = update;
      Object.assign(status, {
        run: computeRunId({ file: join(folder, OUTPUT_FILE) }),
        total,
        done,
        resumed: done,
        errors: 0,
      });
      this.#startedMs = performance.now();
    } else if (update.type === "cost") {
      const { cost, cost_at_least } = status.spent ?? { cost: 0 };
      const knownCost = sumNullableValues([cost_at_least ?? cost, update.cost]);
      status.spent = createReportedCost(knownCost, update.isLost || cost_at_least !== undefined);
    } else if (update.type === "started") {
      this.#running.set(update.job, lastSequenceNumber);
    } else if (update.type === "result") {
      this.#running.delete(update.job);
      status.done++;
      if (update.record.status === "error") status.errors++;
    }
    status.after = this.#running.values().next().value ?? lastSequenceNumber;
  }

  /** `error` is what halted the command, if anything did. */
  recordProblem(error: unknown, remainingWork = ""): void {
    const state = this.#signal.aborted ? "Interrupted" : error ? "Halted" : "Incomplete";
    const cause = state === "Halted" ? getErrorMessage(error) : "";
    this.#status.problem = { state, message: `${cause}\n${remainingWork}`.trim() };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    clearInterval(this.#timer);
    this.#status.ended = true;
    this.#sendStatus([...this.#clients]);
    await closeClients([...this.#clients], CLOSE_TIMEOUT_MS[this.#signal.aborted ? "interrupted" : "ended"]);
  }

  #sendStatus(clients: WebSocket[]): void {
    const message = JSON.stringify({ ...this.#status, seconds: (performance.now() - this.#startedMs) / 1000 });
    // Each message supersedes the previous one, so a slow client can skip messages.
    for (const client of clients) if (client.bufferedAmount === 0 || this.#status.ended) client.send(message);
  }
}
