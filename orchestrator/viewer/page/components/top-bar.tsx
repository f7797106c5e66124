import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useKeyboardShortcuts, useLiveFeed } from "../state/hooks.ts";
import { formatRouteHash, navigateToRoute } from "../state/route.ts";
import { switchTheme } from "../state/theme.ts";
import { Icon } from "./icons.tsx";
import { DefinitionList } from "./primitives.tsx";

const KEYBOARD_SHORTCUTS = [
  ["j k", "Next and previous run or instance"],
  ["n p", "Next and previous step"],
  ["s", "Outline of the steps, and jump to one"],
  ["1 2 3", "Overview, instances, analysis"],
  ["/", "Search"],
  ["x c", "Tick a run, and compare the two ticked"],
  ["g", "All runs"],
  ["t", "Light or dark"],
  ["?", "These keys"],
];

function LiveStatusBadge() {
  const live = useLiveFeed();
  if (!live?.status) return null;
  const { ended, problem, done, total, run } = live.status;
  const state = ended ? (problem?.state ?? "Ended") : live.connected ? "Live" : "Not connected";
  return (
    <a
      class={state === "Live" ? "pill running" : state === "Ended" ? "pill" : "pill error"}
      href={formatRouteHash({ page: "live" })}
    >
      {state}
      {run && ` · ${done} of ${total}`}
    </a>
  );
}

export function TopBar({ breadcrumbs, children }: { breadcrumbs: string[]; children?: ComponentChildren }) {
  const helpDialog = useRef<HTMLDialogElement>(null);
  const showHelp = (): void => helpDialog.current?.showModal();
  useKeyboardShortcuts({ "?": showHelp, t: switchTheme, g: () => navigateToRoute({ page: "runs" }) });
  return (
    <header class="top-bar">
      <div class="trail">
        <a class="brand" href={formatRouteHash({ page: "runs" })} title="All runs">
          <span class="logo">
            <Icon name="passed" />
          </span>
          Proctor
        </a>
        {breadcrumbs.map((part) => (
          <span class="clipped">{part}</span>
        ))}
      </div>
      {children}
      <LiveStatusBadge />
      <button type="button" class="quiet" aria-label="Keys" title="Keys (?)" onClick={showHelp}>
        <Icon name="keys" />
      </button>
      <button type="button" class="quiet" aria-label="Light or dark" title="Light or dark (t)" onClick={switchTheme}>
        <Icon name="theme" />
      </button>
      <dialog ref={helpDialog} class="card" aria-label="Keys">
        <header>
          <h2>Keys</h2>
          <button type="button" class="quiet" aria-label="Close" onClick={() => helpDialog.current?.close()}>
            <Icon name="failed" />
          </button>
        </header>
        <DefinitionList
          rows={KEYBOARD_SHORTCUTS.map(([keys = "", description]) => [
            keys.split(" ").map((key) => <kbd>{key}</kbd>),
            description,
          ])}
        />
      </dialog>
    </header>
  );
}
