import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { TrajectoryStep } from "../../../report/analysis/steps.ts";
import { formatCountWithNoun } from "../../../report/format/numbers.ts";
import { useKeyboardShortcuts } from "../state/hooks.ts";
import { getStepPath, getStepStyle } from "./steps.tsx";

const MAX_SUMMARY_CHARS = 160;

interface OutlineProps {
  steps: TrajectoryStep[];
  onSelect(step: string): void;
}

function summarizeStep(step: TrajectoryStep): string {
  return (getStepPath(step) || step.text || step.thought || step.result).slice(0, MAX_SUMMARY_CHARS);
}

/** A number selects that step. Other text selects the steps whose line in the outline contains it. */
function filterSteps(steps: TrajectoryStep[], query: string): TrajectoryStep[] {
  if (/^#?\d+$/.test(query)) return steps.filter(({ number }) => number === Number(query.replace("#", "")));
  return steps.filter((step) =>
    `${getStepStyle(step)[0]} ${summarizeStep(step)} ${step.failed ? "failed" : ""}`.toLowerCase().includes(query),
  );
}

function OutlineDialog({ steps, onSelect, onClose }: OutlineProps & { onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [query, setQuery] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const selectStep = (step?: TrajectoryStep): void => {
    if (!step) return;
    dialog.current?.close();
    onSelect(`${step.number}`);
  };
  const readQuery = (input: HTMLInputElement): string => input.value.trim().toLowerCase();
  return (
    <dialog ref={dialog} class="card outline" aria-label="Steps" closedby="any" onClose={onClose}>
      <label class="search">
        <input
          type="text"
          aria-label="Step number or text"
          placeholder="Step number or text, then Enter"
          onInput={({ currentTarget }) => setQuery(readQuery(currentTarget))}
          onKeyDown={(event) => {
            if (event.key !== "Enter") return;
            // The key would otherwise activate the element that regains the focus.
            event.preventDefault();
            selectStep(filterSteps(steps, readQuery(event.currentTarget))[0]);
          }}
        />
      </label>
      <nav>
        {filterSteps(steps, query).map((step) => (
          <button type="button" class="quiet" key={step.number} onClick={() => selectStep(step)}>
            <span>#{step.number}</span>
            <b>{getStepStyle(step)[0]}</b>
            {step.failed && <span class="tag failed">failed</span>}
            <span class="clipped">{summarizeStep(step)}</span>
          </button>
        ))}
      </nav>
    </dialog>
  );
}

/** A button that opens a list of the steps, as the key s does. */
export function StepOutline({ steps, onSelect }: OutlineProps) {
  const [isOpen, setOpen] = useState(false);
  useKeyboardShortcuts({ s: () => setOpen(true) });
  return (
    <>
      <button type="button" class="outline-button" onClick={() => setOpen(true)}>
        {formatCountWithNoun(steps.filter(({ byAgent }) => byAgent).length, "step")} <kbd>s</kbd>
      </button>
      {isOpen && <OutlineDialog steps={steps} onSelect={onSelect} onClose={() => setOpen(false)} />}
    </>
  );
}
