import { formatSampleId, type SampleId } from "../../../trajectory/sample-id.ts";
import type { JsonObject, SavedRecordHeader } from "../../../trajectory/saved-run.ts";
import type { LiveStatus } from "../../views.ts";
import { appendToken, type DataSource } from "./data-source.ts";

const RECONNECT_DELAY_MS = 2000;
const MAX_OUTPUT_CHARS = 2 ** 16;
const MAX_RESULTS = 12;
/** The number of records fetched before the server stops. */
const MAX_PREFETCHED_RECORDS = 200;

/** An instance that is running. */
export interface RunningInstance extends SampleId {
  events: JsonObject[];
  /** The tail of the running command's output. */
  output: string;
}

export type LiveResult = SampleId & Pick<SavedRecordHeader, "status" | "error" | "metrics">;

/** docs/websocket.md describes these. */
type StreamMessage = SampleId &
  (
    | { type: "started" | "end" }
    | ({ type: "event" } & JsonObject)
    | { type: "output"; content: string }
    | ({ type: "result" } & LiveResult)
  );

function openSocket<T>(path: string, onMessage: (message: T) => void): WebSocket {
  const socket = new WebSocket(`ws://${location.host}${appendToken(path)}`);
  socket.onmessage = ({ data }) => onMessage(JSON.parse(data));
  return socket;
}

/** Subscribes to the command that serves this page. It dispatches a `change` event a few times per second. */
export class LiveFeed extends EventTarget {
  status?: LiveStatus;
  connected = true;
  readonly runningInstances = new Map<string, RunningInstance>();
  /** The newest first. */
  results: LiveResult[] = [];
  readonly #source: DataSource;

  constructor(source: DataSource) {
    super();
    this.#source = source;
    this.#connectSockets();
  }

  #connectSockets(): void {
    let eventSocket: WebSocket | undefined;
    const statusSocket = openSocket("/status?", async (status: LiveStatus) => {
      if (status.ended) {
        // The server waits for this socket to close.
        if (!this.status?.ended) await this.#prefetchResults();
        statusSocket.close();
        this.runningInstances.clear();
      } else if (!eventSocket) {
        // A command that resumes the run on the same port and token replaces the one that ended.
        this.results = [];
        this.runningInstances.clear();
        eventSocket = openSocket(`/events?after=${status.after}`, (message: StreamMessage) =>
          this.#handleMessage(message),
        );
      }
      [this.status, this.connected] = [status, true];
      this.dispatchEvent(new Event("change"));
    });
    statusSocket.onclose = () => {
      eventSocket?.close();
      this.connected = false;
      this.runningInstances.clear();
      this.dispatchEvent(new Event("change"));
      setTimeout(() => this.#connectSockets(), RECONNECT_DELAY_MS);
    };
  }

  #handleMessage(message: StreamMessage): void {
    const { key, sample } = message;
    const sampleId = formatSampleId(message);
    const instance = this.runningInstances.get(sampleId);
    if (message.type === "started") {
      this.runningInstances.set(sampleId, { key, sample, events: [], output: "" });
    } else if (message.type === "result") {
      this.runningInstances.delete(sampleId);
      this.results = [message, ...this.results.filter((result) => formatSampleId(result) !== sampleId)].slice(
        0,
        MAX_RESULTS,
      );
    } else if (instance && message.type === "event") {
      // An attempt that cannot rebuild its sandbox begins its events again.
      Object.assign(instance, { events: [...(message.id === 0 ? [] : instance.events), message], output: "" });
    } else if (instance && message.type === "output") {
      instance.output = (instance.output + message.content).slice(-MAX_OUTPUT_CHARS);
    }
  }

  /** Prefetches the views needed after the server has stopped, starting with the records that did not pass. */
  async #prefetchResults(): Promise<void> {
    const source = this.#source;
    source.invalidateCache();
    const runsRequest = source.requestView("runs", {});
    await runsRequest.settled;
    const runIds = runsRequest.value?.runs.flatMap(({ id, baselineId }) => (baselineId ? [id, baselineId] : id)) ?? [];
    for (const run of runIds) {
      const view = source.requestView("run", { run });
      source.requestView("charts", { run });
      await view.settled;
      for (const metric of [undefined, ...Object.keys(view.value?.summary.metrics ?? {})]) {
        source.requestView("run", { run, metric });
        source.requestView("analysis", { run, metric });
      }
      await source.waitUntilIdle();
      const rows = view.value?.rows.toSorted((a, b) => Number(a.outcome === "passed") - Number(b.outcome === "passed"));
      for (const { key, sample } of rows?.slice(0, MAX_PREFETCHED_RECORDS) ?? [])
        source.requestView("record", { run, key, sample: `${sample}` });
    }
    await source.waitUntilIdle();
  }
}
