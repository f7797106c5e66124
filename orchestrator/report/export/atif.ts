import { isJsonObject } from "../../input/schema.ts";
import type { SavedObservation, SavedRecord } from "../../trajectory/open-run.ts";
import {
  getObservationExitCode,
  type JsonObject,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "../../trajectory/saved-run.ts";
import type { ExportContext, ExportFormat } from "./export-format.ts";
import { type ExportTurn, groupIntoTurns, resolvePromptAndTools, type TurnToolCall } from "./turns.ts";

const ATIF_VERSION = "ATIF-v1.7";
const TIMESTAMP_PATTERN = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$/;
/** The keys copied from a trajectory, or a step, whose source format is ATIF. */
const ROOT_KEYS = ["session_id", "trajectory_id", "notes", "continued_trajectory_ref", "subagent_trajectories"];
const STEP_KEYS = ["model_name", "reasoning_effort", "metrics", "llm_call_count", "is_copied_context", "extra"];
/** The record keys that map to ATIF fields. The others go into `extra`. */
const MAPPED_KEYS = [
  ...ROOT_KEYS,
  "schema_version",
  "agent",
  "final_metrics",
  "extra",
  "instruction",
  "steps",
  "history",
];

/** Returns `object` without its null and undefined values, or `undefined` if no value remains. */
function omitNullish(object: JsonObject): JsonObject | undefined {
  const entries = Object.entries(object).filter(([, value]) => value !== null && value !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function pickKeys(object: JsonObject, keys: string[]): JsonObject | undefined {
  return omitNullish(Object.fromEntries(keys.map((key) => [key, object[key]])));
}

function convertToolCall({ id, name, arguments: rawArguments }: TurnToolCall): JsonObject {
  const call = { tool_call_id: id, function_name: name };
  try {
    const parsed: unknown = JSON.parse(rawArguments);
    if (isJsonObject(parsed)) return { ...call, arguments: parsed };
  } catch {
    // ATIF requires an object, so other arguments are stored in `extra.raw_arguments`.
  }
  return { ...call, arguments: {}, extra: { raw_arguments: rawArguments } };
}

function convertObservation(observation: SavedObservation, source_call_id?: string): JsonObject {
  const { command, code, subagent_trajectory_ref, ...extras } = observation.extras;
  const extra = omitNullish({
    ...extras,
    exit_code: getObservationExitCode(observation),
    error: observation.observation === "error" || null,
  });
  return { source_call_id, content: observation.content, subagent_trajectory_ref, extra };
}

function convertReplyFields({ calls, reasoning, usage }: ExportTurn): JsonObject {
  return {
    reasoning_content: reasoning,
    tool_calls: calls.length > 0 ? calls.map(convertToolCall) : undefined,
    metrics: omitNullish({
      prompt_tokens: usage.prompt_tokens,
      completion_tokens: usage.completion_tokens,
      cached_tokens: toJsonObject(usage.prompt_tokens_details).cached_tokens,
      cost_usd: usage.cost,
    }),
  };
}

function convertTurnToStep(turn: ExportTurn, usedNoModel: boolean, { run }: ExportContext): JsonObject {
  const { source, action, text, calls } = turn;
  const results = [
    ...calls.flatMap(({ id, result }) => (result ? convertObservation(result, id) : [])),
    ...turn.results.map((result) => convertObservation(result)),
  ];
  // Only Proctor's timestamps are known to be in UTC.
  const timestamp = `${action.timestamp}${run.format === "proctor" ? "Z" : ""}`;
  const isHarnessAction = source === "system" && action.action !== "system" && action.action !== "null";
  return {
    timestamp: TIMESTAMP_PATTERN.test(timestamp) ? timestamp : undefined,
    source,
    message: text,
    ...(source === "agent" ? convertReplyFields(turn) : {}),
    ...(source === "agent" && usedNoModel ? { llm_call_count: 0, reasoning_content: undefined } : {}),
    observation: results.length > 0 ? { results } : undefined,
    extra: isHarnessAction ? { action: action.action, args: action.args } : undefined,
    ...(run.format === "atif" ? pickKeys(action, STEP_KEYS) : {}),
  };
}

function convertRecordToTrajectory(record: SavedRecord, context: ExportContext): JsonObject {
  const { format, manifest } = context.run;
  const { key, sample, metadata, usage, instruction } = record;
  const originalAtif: JsonObject = format === "atif" ? record : {};
  const turns = groupIntoTurns(record.history);
  const { system, tools } = resolvePromptAndTools(record, turns, context);
  const usedNoModel = format === "proctor" && !usage.agent;
  // ATIF requires at least one step, and an instance that failed to start has none.
  const steps =
    turns.length > 0
      ? turns.map((turn) => convertTurnToStep(turn, usedNoModel, context))
      : [{ source: "user", message: instruction ?? "" }];
  const getUsageTotal = (name: "prompt_tokens" | "completion_tokens" | "cost"): number | null =>
    usedNoModel ? 0 : toFiniteNumber(usage.agent?.[name]);
  const version =
    manifest?.proctor.version ?? turns.find(({ action }) => action.action === "system")?.action.args.openhands_version;
  return {
    schema_version: ATIF_VERSION,
    ...(format === "atif" ? pickKeys(record, ROOT_KEYS) : { session_id: `${key}.${sample}` }),
    agent: {
      name: toNonEmptyString(metadata.agent_class) ?? "unknown",
      version: toNonEmptyString(version) ?? "unknown",
      model_name: toNonEmptyString(metadata.model_name) ?? undefined,
      tool_definitions: tools,
      extra: omitNullish({ system_prompt: system }),
      ...toJsonObject(originalAtif.agent),
    },
    steps: steps.map((step, index) => ({ step_id: index + 1, ...step })),
    final_metrics: omitNullish({
      total_prompt_tokens: getUsageTotal("prompt_tokens"),
      total_completion_tokens: getUsageTotal("completion_tokens"),
      // ATIF cannot mark a total as a lower bound. The steps keep their known costs.
      total_cost_usd: usage.agent?.lost_requests ? null : getUsageTotal("cost"),
      ...toJsonObject(originalAtif.final_metrics),
      total_steps: steps.length,
    }),
    extra: {
      ...toJsonObject(originalAtif.extra),
      ...omitNullish({ benchmark: manifest?.benchmark, split: manifest?.split }),
      ...Object.fromEntries(Object.entries(record).filter(([name]) => !MAPPED_KEYS.includes(name))),
    },
  };
}

/** Harbor's Agent Trajectory Interchange Format. Scores, for which it has no field, are in `extra`. */
export const atif: ExportFormat = { usesReplies: true, convertRecord: convertRecordToTrajectory };
