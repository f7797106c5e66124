import type { ComponentChildren } from "preact";
import type { TrajectoryStep } from "../../../report/analysis/steps.ts";
import { computeElapsedSeconds, type SavedPair, toDisplayText, toJsonObject } from "../../../trajectory/saved-run.ts";
import { getActionDiff } from "./file-diff.ts";
import { Icon, type IconName } from "./icons.tsx";
import { formatLabel, formatSeconds } from "./labels.ts";
import { LabelledValue } from "./primitives.tsx";
import { Code, MarkedText, Output, Patch, Prose } from "./text.tsx";

const ACTION_STYLES: Record<string, [label: string, icon: IconName, language?: string]> = {
  run: ["Shell", "shell", "bash"],
  run_ipython: ["Python", "code", "python"],
  terminal: ["Terminal", "shell"],
  call_tool: ["Tool", "code"],
  call_tool_mcp: ["MCP tool", "code"],
  read: ["Read", "file"],
  edit: ["Edit", "edit"],
  write: ["Write", "edit"],
  think: ["Thought", "think"],
  message: ["Reply", "message"],
  finish: ["Finish", "finish"],
  null: ["Invalid action", "error"],
};
const PATH_ARGUMENTS = ["path", "file_path"];
const REPLY_LINE_LIMITS = [80, 10] as const;
const PROMPT_LINE_LIMITS = [12, 14] as const;

interface StepProps {
  step: TrajectoryStep;
  pair: SavedPair;
  /** Set for a message that is code, as a base model's prompt and reply are. */
  language?: string;
}

export function getStepStyle({ action, byAgent, number }: TrajectoryStep): (typeof ACTION_STYLES)[string] {
  if (!byAgent) return action === "null" ? ["Notice", "error"] : [number === 0 ? "Task" : "User", "user"];
  return Object.hasOwn(ACTION_STYLES, action.toLowerCase())
    ? (ACTION_STYLES[action.toLowerCase()] as never)
    : [formatLabel(action), "code"];
}

export function getStepPath({ args }: TrajectoryStep): string {
  return toDisplayText(args.path ?? args.file_path ?? args.server);
}

/** Renders the arguments of a tool that has no dedicated view. The step's header shows the path. */
function ToolArguments({ args }: Pick<TrajectoryStep, "args">) {
  return Object.entries(args)
    .filter(([name, value]) => !PATH_ARGUMENTS.includes(name) && toDisplayText(value))
    .map(([name, value]) => (
      <LabelledValue label={name}>
        <Code text={toDisplayText(value)} />
      </LabelledValue>
    ));
}

function StepBody({ step, pair: [{ reasoning_content: reasoning }, { extras }], language }: StepProps) {
  const { action, args, byAgent, result } = step;
  const text = step.text.trim() && step.text;
  const [, , codeLanguage] = getStepStyle(step);
  const diff = getActionDiff(action, args, extras);
  const image = toJsonObject(extras.image);
  let actionContent: ComponentChildren;
  let messageContent: ComponentChildren;
  if (language)
    actionContent = (
      <Code text={text} language={language} lineLimits={byAgent ? REPLY_LINE_LIMITS : PROMPT_LINE_LIMITS} />
    );
  else if (["message", "finish", "null"].includes(action))
    messageContent = text && <Prose text={text} lineLimits={byAgent ? REPLY_LINE_LIMITS : undefined} />;
  else if (diff && step.failed)
    actionContent = (
      <details>
        <summary>The edit that was not applied</summary>
        <Patch text={diff} />
      </details>
    );
  else if (diff) actionContent = <Patch text={diff} />;
  else if (!Object.hasOwn(ACTION_STYLES, action.toLowerCase())) actionContent = <ToolArguments args={args} />;
  else if (text !== getStepPath(step) && !/^read$/i.test(action))
    actionContent = <Code text={text} language={codeLanguage} />;
  const outputContent = result.trim() && result !== text && <Output text={result} />;
  // An editor's output repeats the diff, so it is collapsed.
  const resultContent =
    diff && outputContent && !step.failed ? (
      <details>
        <summary>Result</summary>
        {outputContent}
      </details>
    ) : (
      outputContent
    );
  return (
    <>
      {typeof reasoning === "string" && reasoning.trim() && (
        <details class="thought" open>
          <summary>Reasoning</summary>
          <Prose text={reasoning} />
        </details>
      )}
      {step.thought.trim() && step.thought !== text && (
        <div class="thought">
          <Prose text={step.thought} />
        </div>
      )}
      {messageContent}
      {(actionContent || resultContent) && (
        <div class="panel">
          {actionContent}
          {resultContent}
          {typeof image.data === "string" && (
            <img class="observed" src={`data:${image.media_type};base64,${image.data}`} alt={getStepPath(step)} />
          )}
        </div>
      )}
    </>
  );
}

export function StepView({ href, ...stepProps }: StepProps & { href: string }) {
  const {
    step,
    pair: [action, observation],
  } = stepProps;
  const [label, icon] = getStepStyle(step);
  const seconds = computeElapsedSeconds([action.timestamp, observation.timestamp]) ?? 0;
  const failureLabel = observation.extras.timed_out ? "timed out" : step.exitCode ? `exit ${step.exitCode}` : "failed";
  return (
    <li class={`step ${step.byAgent ? "" : "by-user"} ${step.failed ? "went-wrong" : ""}`} data-step={step.number}>
      <span class="badge">
        <Icon name={icon} />
      </span>
      <header>
        <h3>{label}</h3>
        <span class="path clipped">
          <MarkedText text={getStepPath(step)} />
        </span>
        {step.failed && <span class="tag failed">{failureLabel}</span>}
        {step.args.truncated === true && <span class="tag error">cut at the token limit</span>}
        {seconds >= 0.1 && <span class="muted small">{formatSeconds(seconds)}</span>}
        <a class="number" href={href} aria-label={`Step ${step.number}`}>
          #{step.number}
        </a>
      </header>
      <StepBody {...stepProps} />
    </li>
  );
}
