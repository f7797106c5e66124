import type { Host } from "../platform/host.ts";
import type { RunResult } from "../run/execute-run.ts";
import { describeRemainingWork } from "../run/incomplete-run.ts";
import type { RunUpdate } from "../run/job.ts";
import { RunCatalog } from "../viewer/run-catalog.ts";
import { EventStream } from "./event-stream.ts";
import { Listener } from "./listener.ts";
import { StatusFeed } from "./status-feed.ts";
import { createTokenValidator, getViewerToken } from "./token.ts";
import { createViewerRoutes } from "./viewer-routes.ts";

/**
 * The `--serve` server of a run in progress. Additional WebSocket endpoints with separate tokens can be added to
 * `listener`.
 */
export class RunServer implements AsyncDisposable {
  readonly listener: Listener;
  readonly eventsUrl: string;
  readonly pageUrl: string;
  readonly #stream = new EventStream();
  readonly #feed: StatusFeed;
  readonly #runCatalog: RunCatalog;

  /** Starts the server and reports its URLs through `host.notify`. Throws `InputError` if the port cannot be bound. */
  static async startServer(port: number, host: Host): Promise<RunServer> {
    const server = new RunServer(await Listener.openPort(port), host);
    host.notify(`Viewer: ${server.pageUrl}\nEvents: ${server.eventsUrl}`);
    return server;
  }

  private constructor(listener: Listener, host: Host) {
    const token = getViewerToken(host);
    const isTokenValid = createTokenValidator(token);
    this.listener = listener;
    this.eventsUrl = listener.formatUrl("ws", "/events", token);
    this.pageUrl = listener.formatUrl("http", "/", token);
    this.#feed = new StatusFeed(host.signal);
    this.#runCatalog = new RunCatalog([], host.cacheFolder);
    listener.addSocket(this.#stream.createEndpoint(isTokenValid));
    listener.addSocket(this.#feed.createEndpoint(isTokenValid));
    listener.addRoutes(createViewerRoutes(this.#runCatalog, isTokenValid, true));
  }

  publishUpdate(update: RunUpdate): void {
    if (update.type === "planned") this.#runCatalog.addPath(update.folder);
    this.#feed.recordUpdate(update, this.#stream.length);
    this.#stream.publishUpdate(update);
  }

  /** Awaits `execution`, and tells the viewer why it left work undone, if it did. */
  async reportOutcome(execution: Promise<RunResult>): Promise<RunResult> {
    try {
      const result = await execution;
      if (result.unscored > 0) this.#feed.recordProblem(result.halt, describeRemainingWork(result));
      return result;
    } catch (error) {
      this.#feed.recordProblem(error);
      throw error;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _listener = this.listener;
    await Promise.all([this.#stream[Symbol.asyncDispose](), this.#feed[Symbol.asyncDispose]()]);
  }
}
