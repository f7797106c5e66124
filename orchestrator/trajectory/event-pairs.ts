import { isJsonObject } from "../input/schema.ts";
import { InputError } from "../platform/errors.ts";
import type { NullObservation } from "./events.ts";
import { type JsonObject, type SavedAction, type SavedObservation, type SavedPair, toJsonObject } from "./saved-run.ts";

export const NO_ACTION = { message: "No action", action: "null", args: {} } as const;
export const NO_OBSERVATION: NullObservation = {
  message: "No observation",
  observation: "null",
  content: "",
  extras: {},
};
/** Actions that OpenHands emits for its internal state, as opposed to those that the agent chose, and `unknown` for an event that names no action. */
const INTERNAL_ACTIONS = new Set([
  "system",
  "change_agent_state",
  "recall",
  "condensation",
  "condensation_request",
  "unknown",
]);

export function isEvent(value: unknown): value is JsonObject {
  return isJsonObject(value) && (typeof value.action === "string" || typeof value.observation === "string");
}

/**
 * Whether the agent chose this action. Legacy events have no `source`; among them, only a message can come from the
 * user.
 */
export function isAgentStep({ action, source }: SavedAction): boolean {
  if (INTERNAL_ACTIONS.has(action)) return false;
  return source ? source === "agent" : action !== "null" && action !== "message";
}

function normalizeAction(event: JsonObject): SavedAction {
  if (typeof event.action === "string" && isJsonObject(event.args)) return event as SavedAction;
  // Legacy events have their arguments at the top level, beside `action`.
  const { id, timestamp, source, message, action, args, ...inlineArgs } = event;
  return { ...event, action: typeof action === "string" ? action : "unknown", args: inlineArgs };
}

function normalizeObservation(event: JsonObject): SavedObservation {
  const { observation, content, extras } = event;
  if (typeof observation === "string" && typeof content === "string" && isJsonObject(extras))
    return event as SavedObservation;
  return {
    ...event,
    observation: typeof observation === "string" ? observation : "null",
    content: typeof content === "string" ? content : content == null ? "" : JSON.stringify(content),
    extras: toJsonObject(extras),
  };
}

/**
 * Converts an OpenHands history, saved as pairs or as a flat list, to action-observation pairs. No event is dropped.
 * Throws `InputError`.
 */
export function pairEvents(history: unknown[], location: string): SavedPair[] {
  const pairs: SavedPair[] = [];
  const pairsByActionId = new Map<unknown, SavedPair>();
  for (const item of history) {
    if (Array.isArray(item) && item.length === 2 && item.every((event) => event === null || isJsonObject(event))) {
      pairs.push([normalizeAction(item[0] ?? NO_ACTION), normalizeObservation(item[1] ?? NO_OBSERVATION)]);
    } else if (!isJsonObject(item)) {
      throw new InputError(`${location}: "history" contains an item that is neither an event nor a pair of events.`);
    } else if (typeof item.observation !== "string" || typeof item.action === "string") {
      const pair: SavedPair = [normalizeAction(item), NO_OBSERVATION];
      pairs.push(pair);
      pairsByActionId.set(item.id, pair);
    } else {
      // Without ids, an observation is paired with the preceding action.
      const lastPair = pairs.at(-1);
      const cause = item.cause ?? undefined;
      const causingPair =
        cause !== undefined ? pairsByActionId.get(cause) : lastPair?.[0].id === undefined ? lastPair : undefined;
      if (causingPair?.[1] === NO_OBSERVATION) causingPair[1] = normalizeObservation(item);
      else pairs.push([NO_ACTION, normalizeObservation(item)]);
    }
  }
  return pairs;
}
