import { existsSync, readFileSync, truncateSync } from "node:fs";
import type { FileSyncer } from "../../platform/file-syncer.ts";
import { NO_OBSERVATION } from "../../trajectory/event-pairs.ts";
import type { Event, HistoryPair } from "../../trajectory/events.ts";
import { JsonlWriter } from "../../trajectory/jsonl/jsonl.ts";

function parseEvent(line: string): Event | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/**
 * The events of a sample's latest attempt. The earlier attempt's events stay in the file until a new event differs from
 * them, so that an interruption during a rebuild loses nothing.
 */
export class EventLog implements Disposable {
  /** The earlier attempt's history, up to the first line that is truncated or corrupt. */
  readonly earlierHistory: HistoryPair[] = [];
  readonly #path: string;
  readonly #writer: JsonlWriter;
  /** The earlier lines that this attempt has not repeated yet. `undefined` once the file ends at the last new event. */
  #earlierLines?: string[];
  #repeatedBytes = 0;

  constructor(path: string, syncer?: FileSyncer) {
    this.#path = path;
    this.#writer = new JsonlWriter(path, syncer);
    this.#earlierLines = existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : undefined;
    for (const [index, line] of this.#earlierLines?.entries() ?? []) {
      const event = parseEvent(line);
      if (event?.id !== index) break;
      const lastPair = this.earlierHistory.at(-1);
      if ("action" in event) this.earlierHistory.push([event, NO_OBSERVATION]);
      else if (lastPair) lastPair[1] = event;
    }
  }

  appendEvent(event: Event): void {
    if (this.#earlierLines) {
      const line = JSON.stringify(event);
      if (line === this.#earlierLines.shift()) {
        this.#repeatedBytes += Buffer.byteLength(line) + 1;
        return;
      }
      truncateSync(this.#path, this.#repeatedBytes);
      this.#earlierLines = undefined;
    }
    this.#writer.appendValue(event);
  }

  [Symbol.dispose](): void {
    this.#writer[Symbol.dispose]();
  }
}
