import type { SampleId } from "../../../trajectory/sample-id.ts";

/** The page state, encoded in the URL hash as `/page/run/tab?name=value`. */
export interface ViewerRoute {
  page: "runs" | "run" | "compare" | "matrix" | "live";
  /** In a comparison, the baseline. */
  run?: string;
  tab?: string;
  candidate?: string;
  metric?: string;
  key?: string;
  sample?: string;
  step?: string;
  result?: string;
  group?: string;
  text?: string;
  order?: string;
}

const PAGE_NAMES = ["run", "compare", "matrix", "live"] as const;

export function getCurrentRoute(): ViewerRoute {
  const [path = ""] = location.hash.split("?", 1);
  const [, page, run, tab] = path.split("/");
  const query = Object.fromEntries(new URLSearchParams(location.hash.slice(path.length)));
  return { ...query, page: PAGE_NAMES.find((name) => name === page) ?? "runs", run, tab };
}

export function formatRouteHash({ page, run, tab, ...query }: ViewerRoute): string {
  const queryString = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${[page, run, tab].filter(Boolean).join("/")}${queryString && `?${queryString.replaceAll("%2F", "/")}`}`;
}

/** `replace` adds no entry to the browser's history. */
export function navigateToRoute(route: ViewerRoute, method: "assign" | "replace" = "assign"): void {
  location[method](formatRouteHash(route));
  // The browser dispatches `hashchange` asynchronously, and the next key event may already be queued.
  dispatchEvent(new Event("hashchange"));
}

/** Returns `route` with the given record selected. */
export function createRecordRoute(route: ViewerRoute, { key, sample }: SampleId, step?: number | null): ViewerRoute {
  return { ...route, key, sample: sample > 0 ? `${sample}` : undefined, step: step?.toString() };
}

/** Returns `route` with `changes` to its filters, and without the selected record, which may no longer match them. */
export function createFilterRoute(route: ViewerRoute, changes: Partial<ViewerRoute>): ViewerRoute {
  return { ...route, key: undefined, sample: undefined, step: undefined, ...changes };
}

export function getRouteSampleId({ key, sample }: ViewerRoute): SampleId | undefined {
  return key === undefined ? undefined : { key, sample: Number(sample ?? 0) };
}

/** Returns the route of a run's unfiltered instance list. */
export function createInstancesRoute({ run, metric }: Pick<ViewerRoute, "run" | "metric">): ViewerRoute {
  return { page: "run", run, tab: "instances", metric };
}
