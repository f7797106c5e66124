import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { extractSteps } from "../../../report/analysis/steps.ts";
import type { SavedPair } from "../../../trajectory/saved-run.ts";
import { useKeyboardShortcuts, usePage } from "../state/hooks.ts";
import { formatRouteHash, navigateToRoute, type ViewerRoute } from "../state/route.ts";
import { StepOutline } from "./step-outline.tsx";
import { StepView } from "./steps.tsx";

const LONG_LIST_THRESHOLD = 50;
const MIN_OUTLINE_STEPS = 5;
const PYTHON_START_PATTERN = /^\s*(def \w+\(|from \S+ import |import \w+\n|class \w+[:(])/;

/** Returns the element of the step `offset` steps from the selected one or, if that is out of view, from the top one. */
function findAdjacentStep(list: HTMLElement, offset: number): HTMLElement | undefined {
  const items = [...list.children] as HTMLElement[];
  const viewportTop = Number.parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop) + 1;
  const isPastTop = (item: HTMLElement): boolean => item.getBoundingClientRect().bottom > viewportTop;
  const selected = items.find((item) => item.hasAttribute("aria-current"));
  const isSelectedVisible = selected && isPastTop(selected) && selected.getBoundingClientRect().top < innerHeight;
  const current = isSelectedVisible ? selected : items.find(isPastTop);
  if (!current) return items.at(-1);
  if (!isSelectedVisible && current.getBoundingClientRect().top > viewportTop) return current;
  return items[items.indexOf(current) + offset] ?? current;
}

/** Renders a trajectory. Its steps link to `recordRoute`; if that is on the current page, n and p move between them. */
export function StepList({
  history,
  language,
  recordRoute,
}: {
  history: SavedPair[];
  language: string;
  recordRoute: ViewerRoute;
}) {
  const { route } = usePage();
  const listRef = useRef<HTMLOListElement>(null);
  const steps = useMemo(() => extractSteps({ history }), [history]);
  const selectedStep = recordRoute.page === route.page ? route.step : undefined;
  const isOnPage = recordRoute.page === route.page;
  const selectStep = (step?: string): void => {
    navigateToRoute({ ...recordRoute, step }, "replace");
    // The route does not change if the step is already selected, and the user has scrolled away from it.
    if (step === selectedStep) listRef.current?.querySelector("[aria-current]")?.scrollIntoView();
  };
  const createMoveHandler = (offset: number) => () => {
    const next = listRef.current && findAdjacentStep(listRef.current, offset);
    if (next) selectStep(next.dataset.step);
  };
  useKeyboardShortcuts(isOnPage ? { n: createMoveHandler(1), p: createMoveHandler(-1) } : {});
  const hasSelectedStep = steps.some(({ number }) => `${number}` === selectedStep);
  // Update the selection in the DOM directly, because re-rendering a thousand steps is slow.
  useLayoutEffect(() => {
    const item = hasSelectedStep ? listRef.current?.querySelector(`[data-step="${selectedStep}"]`) : undefined;
    item?.setAttribute("aria-current", "step");
    item?.scrollIntoView();
    return () => item?.removeAttribute("aria-current");
  }, [selectedStep, hasSelectedStep]);
  const baseHref = formatRouteHash({ ...recordRoute, step: undefined });
  const list = useMemo(() => {
    const isCompletion = steps.some(({ args }) => args.continues);
    return (
      <ol class={steps.length > LONG_LIST_THRESHOLD ? "steps long" : "steps"} ref={listRef}>
        {steps.map((step) => (
          <StepView
            key={step.number}
            step={step}
            pair={history[step.number] as SavedPair}
            language={
              isCompletion || (step.action === "message" && PYTHON_START_PATTERN.test(step.text)) ? language : undefined
            }
            href={`${baseHref}&step=${step.number}`}
          />
        ))}
      </ol>
    );
  }, [steps, baseHref]);
  return (
    <>
      {isOnPage && steps.length >= MIN_OUTLINE_STEPS && <StepOutline steps={steps} onSelect={selectStep} />}
      {list}
    </>
  );
}
