import { createContext } from "preact";
import { useContext, useEffect, useLayoutEffect, useReducer, useRef } from "preact/hooks";
import type { ViewName, ViewQuery, ViewResponse } from "../../views.ts";
import { sanitizePlainText } from "../components/lines.ts";
import type { DataSource, ViewRequest } from "./data-source.ts";
import type { LiveFeed } from "./live-feed.ts";
import type { ViewerRoute } from "./route.ts";

const POLL_INTERVAL_MS = 1000;
/** After reloading a growing run, the next reload waits this multiple of the reload time, up to `MAX_BACKOFF_MS`. */
const BACKOFF_FACTOR = 10;
const SCAN_BACKOFF_FACTOR = 3;
const MAX_BACKOFF_MS = 20_000;

interface PageState {
  source: DataSource;
  route: ViewerRoute;
  /** Present only if a running command serves the page. */
  live?: LiveFeed;
}

export const PageContext = createContext<PageState>(null as never);

export function usePage(): PageState {
  return useContext(PageContext);
}

export function useRerender(): () => void {
  return useReducer((count: number) => count + 1, 0)[1] as () => void;
}

export function useEvent(target: EventTarget | undefined, type: string, listener: () => void): void {
  useLayoutEffect(() => {
    target?.addEventListener(type, listener);
    return () => target?.removeEventListener(type, listener);
  }, []);
}

/** Re-renders the component whenever the live feed changes. */
export function useLiveFeed(): LiveFeed | undefined {
  const { live } = usePage();
  useEvent(live, "change", useRerender());
  return live;
}

/** Without a `query`, no request is sent. */
export function useViewData<Name extends ViewName>(
  name: Name,
  query?: ViewQuery<Name>,
): Partial<ViewRequest<ViewResponse<Name>>> {
  const { source } = usePage();
  const request = query && source.requestView(name, query);
  const rerender = useRerender();
  useLayoutEffect(() => void request?.settled.then(rerender), [request?.settled]);
  return request ?? {};
}

/** Polls `run`, or all runs if it is undefined, and invalidates the cached views when it changes on disk. */
export function useRunPolling(run?: string): void {
  const { source } = usePage();
  useEffect(() => {
    if (source.kind === "file") return;
    let timer: ReturnType<typeof setTimeout>;
    let stopped = false;
    let nextReloadTime = 0;
    const deferNextReload = async (): Promise<void> => {
      const startTime = performance.now();
      nextReloadTime = Number.POSITIVE_INFINITY;
      // The components request their views when they render, which follows the invalidation.
      await new Promise((resolve) => setTimeout(resolve));
      await source.waitUntilIdle();
      nextReloadTime = performance.now() + Math.min(MAX_BACKOFF_MS, (performance.now() - startTime) * BACKOFF_FACTOR);
    };
    const pollForChanges = async (): Promise<void> => {
      const startTime = performance.now();
      // A command that starts or stops is shown at once, even during the backoff.
      const part = startTime < nextReloadTime ? "activity" : "content";
      if (!document.hidden && (await source.checkForChanges(run, part))) void deferNextReload();
      // Polling all runs scans their directories, which may be slow.
      const scanBackoffMs = run ? 0 : Math.min(MAX_BACKOFF_MS, (performance.now() - startTime) * SCAN_BACKOFF_FACTOR);
      if (!stopped) timer = setTimeout(pollForChanges, Math.max(POLL_INTERVAL_MS, scanBackoffMs));
    };
    timer = setTimeout(pollForChanges, POLL_INTERVAL_MS);
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [run]);
}

/** Registers page-wide keyboard shortcuts, which are disabled while an input has focus. */
export function useKeyboardShortcuts(actions: Record<string, () => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    const handleKeyDown = (event: KeyboardEvent): void => {
      const target = event.target as HTMLElement;
      if (target.matches("input[type=search], select")) {
        if (event.key === "Escape" || (event.key === "Enter" && target.matches("input"))) target.blur();
        return;
      }
      const action = latest.current[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", handleKeyDown);
    return () => removeEventListener("keydown", handleKeyDown);
  }, []);
}

/** Returns the item at `index + offset`, clamped to the array, or the first item if `index` is negative. */
export function getAdjacentItem<T>(items: T[], index: number, offset: number): T | undefined {
  return items[index < 0 ? 0 : Math.max(0, Math.min(items.length - 1, index + offset))];
}

/** Binds j and k to move the focus through the `[data-row]` links. */
export function useRowNavigation(): void {
  const createMoveHandler = (offset: number) => () => {
    const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
    getAdjacentItem(rows, rows.indexOf(document.activeElement as HTMLElement), offset)?.focus();
  };
  useKeyboardShortcuts({ j: createMoveHandler(1), k: createMoveHandler(-1) });
}

export function useTitle(title: string): void {
  useLayoutEffect(() => {
    document.title = `${sanitizePlainText(title)} · Proctor`;
  }, [title]);
}
