import { NO_OBSERVATION } from "./event-pairs.ts";
import type { Action, ActionEvent, Event, EventEnvelope, HistoryPair, Observation } from "./events.ts";

function truncateToFirstLine(text: string): string {
  const [first = ""] = text.trimStart().split("\n", 1);
  return first.length > 200 || first !== text.trim() ? `${first.slice(0, 200)} …` : first;
}

function describeAction({ action, args }: Action): string {
  switch (action) {
    case "run":
      return `Shell: ${truncateToFirstLine(args.command)}`;
    case "run_ipython":
      return `Python: ${truncateToFirstLine(args.code)}`;
    case "read":
      return `View ${args.path}`;
    case "edit":
      return `Edit ${args.path} (${args.command})`;
    case "terminal":
      return `Terminal: ${truncateToFirstLine(args.keys) || "read the screen"}`;
    case "call_tool":
      return `Tool: ${args.name}`;
    case "call_tool_mcp":
      return `MCP: ${args.name} (${args.server})`;
    case "think":
      return `Think: ${truncateToFirstLine(args.thought)}`;
    case "message":
      return args.content;
    case "finish":
      return args.final_thought || "Finished";
    case "null":
      return "Invalid action";
  }
}

function describeObservation({ content, extras }: Observation): string {
  if (extras.timed_out) return "Timed out";
  return extras.exit_code === undefined ? truncateToFirstLine(content) : `Exit code ${extras.exit_code}`;
}

/** Assigns ids and timestamps to one instance's events, and pairs each action with its observation. */
export class EventHistory {
  readonly pairs: HistoryPair[] = [];
  readonly #onEvent: (event: Event) => void;
  #nextId = 0;

  constructor(onEvent: (event: Event) => void) {
    this.#onEvent = onEvent;
  }

  recordAction(source: EventEnvelope["source"], action: Action): ActionEvent {
    const event = { ...this.#createEnvelope(source, describeAction(action)), ...action };
    this.pairs.push([event, NO_OBSERVATION]);
    this.#onEvent(event);
    return event;
  }

  /** Pairs `observation` with the action whose id is `actionId`, by default the latest. */
  recordObservation(observation: Observation, actionId?: number): void {
    const pair = this.pairs.findLast(([{ id }]) => id === (actionId ?? id));
    if (!pair) throw new Error("recordObservation() was called before any action was recorded.");
    const event = {
      ...this.#createEnvelope("agent", describeObservation(observation)),
      ...observation,
      cause: pair[0].id,
    };
    pair[1] = event;
    this.#onEvent(event);
  }

  /** Appends a pair of an earlier attempt, with its ids and timestamps. */
  restorePair([action, observation]: HistoryPair): void {
    this.pairs.push([action, observation]);
    for (const event of observation.observation === "null" ? [action] : [action, observation]) {
      this.#nextId = event.id + 1;
      this.#onEvent(event);
    }
  }

  #createEnvelope(source: EventEnvelope["source"], message: string): EventEnvelope {
    return { id: this.#nextId++, timestamp: new Date().toISOString().replace("Z", "000"), source, message };
  }
}
