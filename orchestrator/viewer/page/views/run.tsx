import { formatCount } from "../../../report/format/numbers.ts";
import { RouteSelect } from "../components/controls.tsx";
import { formatLabel, getRunDisplayName } from "../components/labels.ts";
import { LoadingState } from "../components/primitives.tsx";
import { RunStatusBadge } from "../components/run-status.tsx";
import { TopBar } from "../components/top-bar.tsx";
import { useKeyboardShortcuts, usePage, useRunPolling, useTitle, useViewData } from "../state/hooks.ts";
import { formatRouteHash, navigateToRoute, type ViewerRoute } from "../state/route.ts";
import { AnalysisView } from "./analysis.tsx";
import { InstancesView } from "./instances.tsx";
import { Overview } from "./overview.tsx";

const TABS = [
  ["overview", Overview],
  ["instances", InstancesView],
  ["analysis", AnalysisView],
] as const;

export function RunPage() {
  const { route, source } = usePage();
  const { run = "", metric } = route;
  const { value: view, problem } = useViewData("run", { run, metric });
  useRunPolling(run);
  // A file with a single trajectory opens on the instances tab, because its overview is uninformative.
  const defaultTab = view?.rows.length === 1 && !view.manifest ? TABS[1] : TABS[0];
  const [tab, Content] = TABS.find(([name]) => name === route.tab) ?? defaultTab;
  const createTabRoute = (name: string): ViewerRoute => ({ page: "run", run, tab: name, metric });
  useKeyboardShortcuts(
    Object.fromEntries(TABS.map(([name], index) => [index + 1, () => navigateToRoute(createTabRoute(name))])),
  );
  const breadcrumbs = view
    ? [view.summary.benchmark, getRunDisplayName(view.summary)].filter((part) => part !== null)
    : [];
  useTitle([route.key, ...breadcrumbs.toReversed()].filter(Boolean).join(" · ") || "Run");
  const metrics = Object.keys(view?.summary.metrics ?? {}).map((name) => [name, `Score: ${name}`]);
  return (
    <>
      <TopBar breadcrumbs={breadcrumbs}>
        <nav class="tabs" aria-label="Run">
          {TABS.map(([name]) => (
            <a href={formatRouteHash(createTabRoute(name))} aria-current={name === tab}>
              {formatLabel(name)}
              {name === "instances" && view && <span class="tag">{formatCount(view.rows.length)}</span>}
            </a>
          ))}
        </nav>
        {view && source.kind !== "live" && <RunStatusBadge item={view} />}
        {metrics.length > 1 && (
          <RouteSelect
            label="The score that decides what passed"
            name="metric"
            value={view?.metric?.name}
            options={metrics}
          />
        )}
      </TopBar>
      <main>{view ? <Content view={view} /> : <LoadingState problem={problem} />}</main>
    </>
  );
}
