import type { WebSocket } from "ws";
import { isJsonObject } from "../../orchestrator/input/schema.ts";
import { getErrorMessage } from "../../orchestrator/platform/errors.ts";
import { type Action, createInvalidAction, parseAction } from "../../orchestrator/trajectory/events.ts";
import { ConditionVariable } from "./condition-variable.ts";

const CLOSE_CODES = { done: 1000, outOfTurn: 1008, replaced: 4000 } as const;

export function sendEndMessage(client: WebSocket): void {
  client.send(JSON.stringify({ type: "end" }));
  client.close(CLOSE_CODES.done);
}

/** The alternating message exchange for one instance. It persists across reconnections. */
export class RemoteSession {
  readonly #condition = new ConditionVariable();
  /** Messages sent to the client, indexed by step. */
  readonly #sentMessages: string[] = [];
  /** The number of sent messages that the client has answered. */
  #answeredCount = 0;
  #action?: Action;
  #client?: WebSocket;

  /** The step of the latest message, or -1. */
  get step(): number {
    return this.#sentMessages.length - 1;
  }

  /** Replaces any previous connection with `client`, and resends the messages after `afterStep`. */
  attachClient(client: WebSocket, afterStep: number): void {
    this.#client?.close(CLOSE_CODES.replaced, "Another connection has taken over.");
    this.#client = client;
    client.on("message", (data) => client.readyState === client.OPEN && this.#handleMessage(client, String(data)));
    for (const message of this.#sentMessages.slice(afterStep + 1)) client.send(message);
    this.#condition.notifyWaiters();
  }

  async waitForClient(timeoutMs: number, signal: AbortSignal): Promise<boolean> {
    return (await this.#condition.waitUntil(() => this.#client, timeoutMs, signal)) !== undefined;
  }

  /** Sends `message` and returns the client's action, or `undefined` after `timeoutMs`. */
  requestAction(message: object, timeoutMs: number, signal: AbortSignal): Promise<Action | undefined> {
    const text = JSON.stringify({ step: this.#sentMessages.length, ...message });
    this.#action = undefined;
    this.#sentMessages.push(text);
    this.#client?.send(text);
    return this.#condition.waitUntil(() => this.#action, timeoutMs, signal);
  }

  endSession(): void {
    if (this.#client) sendEndMessage(this.#client);
  }

  #handleMessage(client: WebSocket, text: string): void {
    let value: unknown;
    let action: Action;
    try {
      value = JSON.parse(text);
      action = parseAction(value);
    } catch (error) {
      action = createInvalidAction(`The message is not valid JSON (${getErrorMessage(error)}).`);
    }
    const step = (isJsonObject(value) ? value.step : undefined) ?? this.#answeredCount;
    // A reconnected client cannot know whether its last action arrived, so duplicates are ignored.
    if (typeof step === "number" && step >= 0 && step < this.#answeredCount) return;
    if (this.#answeredCount > this.step) {
      client.close(CLOSE_CODES.outOfTurn, "Wait for each action's observation.");
      return;
    }
    this.#action = step === this.step ? action : createInvalidAction(`"step" must be ${this.step}, or be left out.`);
    this.#answeredCount++;
    this.#condition.notifyWaiters();
  }
}
