import { existsSync, globSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import type { ParsedDocument } from "../run-file.ts";
import { type JsonObject, sumNumbers, toJsonObject } from "../saved-run.ts";
import { readObjects } from "./atif-continuations.ts";

const STATE_FILE = "base_state.json";
const ROOT_ID = "__root__";
/** The values of `execution_status` that are also stop reasons. */
const STOP_STATUSES = ["finished", "stuck"];

/** Returns the state file and then the events of a conversation that the OpenHands SDK saved in `directory`, if any. */
export function listConversationFiles(directory: string): string[] {
  if (!existsSync(join(directory, STATE_FILE))) return [];
  const events = globSync("events/event-*.json", { cwd: directory });
  events.sort(new Intl.Collator("en", { numeric: true }).compare);
  return events.length > 0 ? [STATE_FILE, ...events].map((name) => join(directory, name)) : [];
}

/** Sums the usage of the conversation's models, such as the agent's and the condenser's. */
function sumModelMetrics(stats: unknown): JsonObject {
  const metrics = Object.values(toJsonObject(toJsonObject(stats).usage_to_metrics)).map(toJsonObject);
  const sumTokens = (name: string): number | null =>
    sumNumbers(metrics.map(({ accumulated_token_usage }) => toJsonObject(accumulated_token_usage)[name]));
  return {
    accumulated_cost: sumNumbers(metrics.map(({ accumulated_cost }) => accumulated_cost)),
    accumulated_token_usage: {
      prompt_tokens: sumTokens("prompt_tokens"),
      completion_tokens: sumTokens("completion_tokens"),
    },
    costs: metrics.flatMap(({ costs }) => costs ?? []),
  };
}

/**
 * Events form a tree if the user went back to an earlier one. Returns the branch that ends at `leafId`, and the later
 * errors, which belong to no branch. An event without a known parent follows the one before it.
 */
function selectActiveBranch(events: JsonObject[], leafId: unknown): JsonObject[] {
  const indexesById = new Map(events.map(({ id }, index) => [id, index]));
  const leafIndex = leafId ? indexesById.get(leafId) : undefined;
  if (leafIndex === undefined) return events;
  const branch: JsonObject[] = [];
  for (let index = leafIndex; index >= 0;) {
    const event = events[index] as JsonObject;
    branch.push(event);
    index = event.parent_id === ROOT_ID ? -1 : Math.min(indexesById.get(event.parent_id) ?? index, index - 1);
  }
  const errors = events.slice(leafIndex + 1).filter(({ kind }) => kind === "ConversationErrorEvent");
  return [...branch.reverse(), ...errors];
}

/** Yields the conversation as one line of OpenHands' output. Throws `InputError`. */
export async function* readConversation(directory: string): AsyncGenerator<ParsedDocument[]> {
  const objects: JsonObject[] = [];
  for (const file of listConversationFiles(directory)) objects.push(...(await readObjects(file)));
  const [{ agent, stats, leaf_event_id, execution_status } = {}, ...events] = objects;
  const history = selectActiveBranch(events, leaf_event_id);
  const stop_reason = STOP_STATUSES.find((status) => status === execution_status);
  const metadata = { model_name: toJsonObject(toJsonObject(agent).llm).model };
  const value = { history, stop_reason, metadata, metrics: sumModelMetrics(stats) };
  yield [{ value, location: directory, name: basename(resolve(directory)) }];
}
