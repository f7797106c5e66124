import { hash } from "node:crypto";
import type { WebSocket } from "ws";
import { HaltError, InputError } from "../../orchestrator/platform/errors.ts";
import type { Host } from "../../orchestrator/platform/host.ts";
import type { Listener, WebSocketEndpoint } from "../../orchestrator/server/listener.ts";
import { closeClients } from "../../orchestrator/server/shutdown.ts";
import { createTokenValidator, generateToken } from "../../orchestrator/server/token.ts";
import { ConditionVariable } from "./condition-variable.ts";
import { RemoteSession, sendEndMessage } from "./session.ts";

const INSTANCE_PATH = "/agent";
const MAX_ACTION_BYTES = 16 * 2 ** 20;
const CLOSE_TIMEOUT_MS = 3000;

function isInstanceRequest(text: string): boolean {
  try {
    return JSON.parse(text).type === "next";
  } catch {
    return false;
  }
}

/** A session that a client has joined. Disposal sends the client the end message. */
export interface SessionAssignment extends Disposable {
  session: RemoteSession;
}

/** Assigns instances to requesting clients, each with a separate token. docs/websocket.md specifies the protocol. */
export class InstanceDispatcher implements AsyncDisposable {
  readonly timeoutMs: number;
  readonly #condition = new ConditionVariable();
  /** Keyed by token hash, so that lookup timing does not leak the token. */
  readonly #sessions = new Map<string, RemoteSession | "ended">();
  /** The number of unfulfilled instance requests per client. */
  readonly #pendingRequestCounts = new Map<WebSocket, number>();
  readonly #clients = new Set<WebSocket>();
  #getInstanceUrl = (_token: string): string => "";
  #activeSessionCount = 0;
  #lastSessionEndMs = Number.NEGATIVE_INFINITY;

  constructor(timeoutMs: number) {
    this.timeoutMs = timeoutMs;
  }

  /** Registers the agent sockets and notifies the user of their URL. Throws `InputError`. */
  registerSockets(listener: Listener, { env, notify }: Host): this {
    const token = env.PROCTOR_AGENT_TOKEN || generateToken();
    if (token === env.PROCTOR_TOKEN)
      throw new InputError("PROCTOR_AGENT_TOKEN must differ from PROCTOR_TOKEN, which opens every instance's record.");
    const createConnectionHandler = () => (client: WebSocket) => this.#acceptClient(this.#trackClient(client));
    listener.addSocket({
      path: "/instances",
      isTokenValid: createTokenValidator(token),
      maxMessageBytes: 2 ** 16,
      acceptConnection: createConnectionHandler,
    });
    listener.addSocket(this.#createInstanceSocket());
    this.#getInstanceUrl = (instanceToken) => listener.formatUrl("ws", INSTANCE_PATH, instanceToken);
    notify(`Agents: ${listener.formatUrl("ws", "/instances", token)}`);
    return this;
  }

  /** Offers an instance until a client joins it. Throws `HaltError` if no client requests one within the timeout. */
  async assignInstance(identifiers: object, signal: AbortSignal): Promise<SessionAssignment> {
    for (;;) {
      const client = await this.#waitForRequest(signal);
      const token = generateToken();
      const session = new RemoteSession();
      this.#sessions.set(hash("sha256", token), session);
      this.#activeSessionCount++;
      const releaseSession = (): void => {
        session.endSession();
        this.#sessions.set(hash("sha256", token), "ended");
        this.#activeSessionCount--;
        this.#lastSessionEndMs = performance.now();
      };
      client.send(JSON.stringify({ type: "instance", ...identifiers, url: this.#getInstanceUrl(token), token }));
      if (await session.waitForClient(this.timeoutMs, signal)) return { session, [Symbol.dispose]: releaseSession };
      // The task has not been sent, so the instance can be offered to the next client.
      releaseSession();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const client of this.#pendingRequestCounts.keys()) sendEndMessage(client);
    await closeClients([...this.#clients], CLOSE_TIMEOUT_MS);
  }

  #createInstanceSocket(): WebSocketEndpoint {
    return {
      path: INSTANCE_PATH,
      isTokenValid: (token) => this.#sessions.has(hash("sha256", token)),
      maxMessageBytes: MAX_ACTION_BYTES,
      acceptConnection: ({ token, query }) => {
        const session = this.#sessions.get(hash("sha256", token));
        if (!(session instanceof RemoteSession)) return sendEndMessage;
        const after = Number(query.get("after") ?? -1);
        if (!Number.isInteger(after) || after < -1 || after > session.step) return 400;
        return (client) => session.attachClient(this.#trackClient(client), after);
      },
    };
  }

  #trackClient(client: WebSocket): WebSocket {
    this.#clients.add(client);
    return client.on("close", () => this.#clients.delete(client));
  }

  #acceptClient(client: WebSocket): void {
    this.#pendingRequestCounts.set(client, 0);
    client.on("close", () => this.#pendingRequestCounts.delete(client));
    client.on("message", (data) => {
      if (!isInstanceRequest(String(data))) return client.close(1008, 'Send {"type": "next"} for each instance.');
      this.#pendingRequestCounts.set(client, (this.#pendingRequestCounts.get(client) ?? 0) + 1);
      this.#condition.notifyWaiters();
    });
  }

  async #waitForRequest(signal: AbortSignal): Promise<WebSocket> {
    const dequeueClient = (): WebSocket | undefined => {
      const [client, count = 0] =
        [...this.#pendingRequestCounts].find(
          ([socket, pendingCount]) => pendingCount > 0 && socket.readyState === socket.OPEN,
        ) ?? [];
      // Reinsert the client at the end of the map for round-robin order.
      if (client && this.#pendingRequestCounts.delete(client)) this.#pendingRequestCounts.set(client, count - 1);
      return client;
    };
    for (;;) {
      const client = await this.#condition.waitUntil(dequeueClient, this.timeoutMs, signal);
      if (client) return client;
      if (this.#activeSessionCount === 0 && performance.now() - this.#lastSessionEndMs >= this.timeoutMs)
        throw new HaltError(`No client has asked for an instance in ${this.timeoutMs / 1000} s.`, "service");
    }
  }
}
