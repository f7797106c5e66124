import { getErrorMessage } from "../../../platform/errors.ts";
import type { SampleId } from "../../../trajectory/sample-id.ts";
import type { SavedRecord } from "../../../trajectory/saved-run.ts";
import { isTextDisplayed } from "../../displayed-text.ts";
import { buildViewUrl, type RunFingerprint, type ViewName, type ViewQuery, type ViewResponse } from "../../views.ts";

const MAX_CACHE_ENTRIES = 600;
const FINGERPRINT_TIMEOUT_MS = 30_000;
const SERVER_UNREACHABLE_MESSAGE =
  "Proctor no longer answers here. Start `proctor view`, and open the address that it prints.";

export interface ViewRequest<T> {
  /** The latest response. It is retained if a refetch fails. */
  value?: T;
  problem?: string;
  /** Resolves when the latest request has succeeded or failed. */
  settled: Promise<void>;
}

export function appendToken(viewUrl: string): string {
  const token = new URLSearchParams(location.search).get("token") ?? "";
  return `${viewUrl}&token=${encodeURIComponent(token)}`;
}

/** Returns the ids of the runs on which a response depends. `undefined` means all runs. */
function getQueryRunIds({ run, baseline, candidate }: Record<string, string | undefined>): (string | undefined)[] {
  return baseline ? [baseline, candidate] : [run];
}

/**
 * Loads views from the server, or from the data embedded in an exported file, and caches them. It dispatches a `change`
 * event when the cache is invalidated or `connection` changes.
 */
export class DataSource extends EventTarget {
  readonly kind = document.documentElement.dataset.source as "server" | "live" | "file";
  /** The outcome of the latest request. */
  connection: "connected" | "unreachable" | "unauthorized" = "connected";
  #version = 0;
  readonly #cache = new Map<string, ViewRequest<unknown> & { version: number }>();
  readonly #fingerprints = new Map<string | undefined, Promise<RunFingerprint | undefined>>();
  readonly #embedded = new Map(
    [...document.querySelectorAll<HTMLElement>("[data-address]")].map((block) => [block.dataset.address ?? "", block]),
  );

  requestView<Name extends ViewName>(name: Name, query: ViewQuery<Name>): ViewRequest<ViewResponse<Name>> {
    const viewUrl = buildViewUrl(name, query);
    const entry = this.#cache.get(viewUrl) ?? { version: -1, settled: Promise.resolve() };
    if (entry.version !== this.#version) {
      entry.version = this.#version;
      // Fetch the fingerprints first, so that a change during the request is detected later.
      const ready = Promise.all([
        entry.settled,
        ...getQueryRunIds(query).map((run) => this.#getCachedFingerprint(run)),
      ]);
      entry.settled = ready
        .then(() => this.#fetchView(name, query))
        .then(
          (value) => void Object.assign(entry, { value, problem: undefined }),
          (error) => void Object.assign(entry, { problem: getErrorMessage(error) }),
        );
    }
    this.#cache.delete(viewUrl);
    this.#cache.set(viewUrl, entry);
    for (const evictedUrl of [...this.#cache.keys()].slice(0, -MAX_CACHE_ENTRIES)) this.#cache.delete(evictedUrl);
    return entry as ViewRequest<ViewResponse<Name>>;
  }

  /** Marks every cached view as stale, so that it is refetched on its next use. */
  invalidateCache(): void {
    this.#version++;
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Invalidates the cache if the `part` of the fingerprint of `run`, or of all runs if it is undefined, has changed.
   * Returns whether it has.
   */
  async checkForChanges(run: string | undefined, part: keyof RunFingerprint): Promise<boolean> {
    const cachedFingerprint = await this.#getCachedFingerprint(run);
    const fingerprint = await this.#fetchFingerprint(run);
    if (fingerprint === undefined || fingerprint[part] === cachedFingerprint?.[part]) return false;
    this.#fingerprints.set(run, Promise.resolve(fingerprint));
    this.invalidateCache();
    return true;
  }

  /** Resolves when no request is pending. */
  async waitUntilIdle(): Promise<void> {
    await Promise.all([...this.#cache.values()].map(({ settled }) => settled));
  }

  #fetchFingerprint(run?: string): Promise<RunFingerprint | undefined> {
    return this.#fetchView("stamp", { run }).catch(() => undefined);
  }

  #getCachedFingerprint(run?: string): Promise<RunFingerprint | undefined> {
    const fingerprint = this.#fingerprints.get(run) ?? this.#fetchFingerprint(run);
    this.#fingerprints.set(run, fingerprint);
    return fingerprint;
  }

  async #fetchView<Name extends ViewName>(name: Name, query: ViewQuery<Name>): Promise<ViewResponse<Name>> {
    const viewUrl = buildViewUrl(name, query);
    if (this.kind === "file")
      return name === "search"
        ? (this.#searchEmbeddedRecords(query as ViewQuery<"search">) as ViewResponse<Name>)
        : this.#readEmbeddedView(viewUrl);
    const signal = name === "stamp" ? AbortSignal.timeout(FINGERPRINT_TIMEOUT_MS) : undefined;
    const response = await fetch(appendToken(viewUrl), { signal }).catch(() => undefined);
    this.#setConnection(!response ? "unreachable" : response.status === 401 ? "unauthorized" : "connected");
    if (!response) throw new Error(SERVER_UNREACHABLE_MESSAGE);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  #setConnection(connection: DataSource["connection"]): void {
    if (connection === this.connection) return;
    this.connection = connection;
    // Requests that failed while the server was unreachable are sent again.
    if (connection === "connected") this.invalidateCache();
    else this.dispatchEvent(new Event("change"));
  }

  #readEmbeddedView(viewUrl: string) {
    const block = this.#embedded.get(viewUrl);
    if (!block) throw new Error("This export does not contain that view.");
    return JSON.parse(block.textContent ?? "");
  }

  #searchEmbeddedRecords({ run, text }: ViewQuery<"search">): SampleId[] {
    return [...this.#embedded.keys()].flatMap((viewUrl) => {
      const [path, query] = viewUrl.split("?");
      if (`${path}?` !== buildViewUrl("record", {}) || new URLSearchParams(query).get("run") !== run) return [];
      const record: SavedRecord = this.#readEmbeddedView(viewUrl);
      return isTextDisplayed(record, text.toLowerCase()) ? { key: record.key, sample: record.sample } : [];
    });
  }
}
