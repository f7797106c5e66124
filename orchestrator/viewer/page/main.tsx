import "./styles/theme.css";
import "./styles/controls.css";
import "./styles/pages.css";
import "./styles/record.css";
import "./styles/matrix.css";
import { options, render } from "preact";
import { useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { getErrorMessage } from "../../platform/errors.ts";
import { sanitizePlainText } from "./components/lines.ts";
import { LoadingState } from "./components/primitives.tsx";
import { ConnectionNotice } from "./components/run-status.tsx";
import { DataSource } from "./state/data-source.ts";
import { PageContext, useEvent, useRerender } from "./state/hooks.ts";
import { LiveFeed } from "./state/live-feed.ts";
import { formatRouteHash, getCurrentRoute, navigateToRoute } from "./state/route.ts";
import { restoreTheme } from "./state/theme.ts";
import { ComparePage } from "./views/compare.tsx";
import { LivePage } from "./views/live.tsx";
import { MatrixPage } from "./views/matrix.tsx";
import { RunPage } from "./views/run.tsx";
import { RunsPage } from "./views/runs.tsx";

const PAGES = { runs: RunsPage, run: RunPage, compare: ComparePage, matrix: MatrixPage, live: LivePage };
/** The attributes that a browser displays or reads aloud. */
const TEXT_ATTRIBUTES = ["title", "alt", "aria-label", "placeholder"];

function App({ source, live }: { source: DataSource; live?: LiveFeed }) {
  const rerender = useRerender();
  const [renderError, resetRenderError] = useErrorBoundary();
  useEvent(window, "hashchange", rerender);
  useEvent(source, "change", rerender);
  const route = getCurrentRoute();
  const { page, run, tab, key, sample, step } = route;
  const pageId = formatRouteHash({ page, run, tab, key, sample });
  useLayoutEffect(() => {
    if (renderError) resetRenderError();
    // A record scrolls to its selected step or its search match by itself.
    if (!step && !document.querySelector(".record mark")) scrollTo(0, 0);
  }, [pageId]);
  const Page = PAGES[page];
  return (
    <PageContext.Provider value={{ source, live, route }}>
      <ConnectionNotice />
      {renderError ? <LoadingState problem={getErrorMessage(renderError)} /> : <Page />}
    </PageContext.Provider>
  );
}

/** For a URL without a hash, opens the live run, the only run if there is exactly one, or an export's table of runs. */
async function navigateToStartPage(source: DataSource): Promise<void> {
  if (source.kind === "live") return navigateToRoute({ page: "live" }, "replace");
  const runsRequest = source.requestView("runs", {});
  await runsRequest.settled;
  const [firstRun, secondRun] = runsRequest.value?.runs ?? [];
  if (!firstRun || location.hash) return;
  if (!secondRun) navigateToRoute({ page: "run", run: firstRun.id }, "replace");
  else if (source.kind === "file") navigateToRoute({ page: "matrix" }, "replace");
}

// Sanitize every text node here, so that no component can omit it.
options.vnode = (node: { type: unknown; props: unknown }) => {
  if (typeof node.props === "string") node.props = sanitizePlainText(node.props);
  else if (typeof node.type === "string") {
    const attributes = node.props as Record<string, unknown>;
    for (const name of TEXT_ATTRIBUTES)
      if (typeof attributes[name] === "string") attributes[name] = sanitizePlainText(attributes[name]);
  }
};
restoreTheme();
const source = new DataSource();
if (!location.hash) void navigateToStartPage(source);
const live = source.kind === "live" ? new LiveFeed(source) : undefined;
render(<App source={source} live={live} />, document.getElementById("app") as HTMLElement);
