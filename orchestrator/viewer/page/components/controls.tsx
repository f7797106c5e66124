import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount } from "../../../report/format/numbers.ts";
import { useEvent, useKeyboardShortcuts, usePage } from "../state/hooks.ts";
import { createFilterRoute, getCurrentRoute, navigateToRoute } from "../state/route.ts";
import { Icon } from "./icons.tsx";

const SEARCH_DEBOUNCE_MS = 200;
const INITIAL_ITEM_COUNT = 12;

/** Renders the first `initialCount` items, and a button that shows the rest. */
export function ExpandableList<T>({
  items,
  initialCount = INITIAL_ITEM_COUNT,
  children,
}: {
  items: T[];
  initialCount?: number;
  children(item: T): ComponentChildren;
}) {
  const [isExpanded, setExpanded] = useState(false);
  const showsAll = isExpanded || items.length <= initialCount + 2;
  return (
    <>
      {(showsAll ? items : items.slice(0, initialCount)).map(children)}
      {!showsAll && (
        <button type="button" class="more" onClick={() => setExpanded(true)}>
          Show all {formatCount(items.length)}
        </button>
      )}
    </>
  );
}

/** Renders its children only while it is open. */
export function CollapsibleSection({ title, children }: { title: string; children(): ComponentChildren }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="folded" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{title}</summary>
      {open && children()}
    </details>
  );
}

/** Sets one parameter of the route. */
export function RouteSelect({
  label,
  name,
  value,
  options,
}: {
  label: string;
  name: "metric" | "group" | "order";
  value?: string | null;
  options: string[][];
}) {
  const { route } = usePage();
  const isFilterAffected =
    name === "group" || (name === "metric" && Boolean(route.result || route.group || route.text));
  const selectOption = (option: string): void =>
    navigateToRoute(isFilterAffected ? createFilterRoute(route, { [name]: option }) : { ...route, [name]: option });
  return (
    <select aria-label={label} value={value ?? ""} onChange={({ currentTarget }) => selectOption(currentTarget.value)}>
      {options.map(([option, text = option]) => (
        <option value={option}>{text}</option>
      ))}
    </select>
  );
}

/** Sets the route's `text`. */
export function SearchBox({ label }: { label: string }) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  useKeyboardShortcuts({ "/": () => input.current?.select() });
  const copyTextFromRoute = (): void => {
    const { text = "" } = getCurrentRoute();
    if (input.current && input.current.value !== text) input.current.value = text;
  };
  // While a search is scheduled, the input is newer than the route.
  useEvent(window, "hashchange", () => timer.current === undefined && copyTextFromRoute());
  useLayoutEffect(() => {
    copyTextFromRoute();
    return () => clearTimeout(timer.current);
  }, []);
  const applySearch = (): void => {
    timer.current = undefined;
    const route = getCurrentRoute();
    // Starting a search adds one history entry, and refining it adds none.
    navigateToRoute(createFilterRoute(route, { text: input.current?.value }), route.text ? "replace" : "assign");
  };
  const scheduleSearch = (): void => {
    clearTimeout(timer.current);
    timer.current = setTimeout(applySearch, SEARCH_DEBOUNCE_MS);
  };
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        ref={input}
        placeholder={label}
        aria-label={label}
        spellcheck={false}
        onInput={scheduleSearch}
      />
      <kbd>/</kbd>
    </label>
  );
}
