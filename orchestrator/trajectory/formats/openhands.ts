import { isJsonObject } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import { isAgentStep, pairEvents } from "../event-pairs.ts";
import {
  computeElapsedSeconds,
  type JsonObject,
  type SavedPair,
  type SavedRecord,
  sumNumbers,
  toArray,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "../saved-run.ts";
import { convertSdkEvents, findConversationError, isSdkEvent } from "./openhands-sdk.ts";

/** The key paths at which OpenHands' benchmarks store their verdicts. The first boolean or number in [0, 1] is used. */
const VERDICT_PATHS = [
  "metrics.success",
  "test_result.success",
  "report.resolved",
  "test_result.report.resolved",
  "test_result.resolved",
  "test_result.result.resolved",
  "test_result.result",
  "test_result.correct",
  "test_result.passed",
  "test_result.score",
  "test_result.metadata.success",
  "test_result",
  "resolved",
  "correct",
  "success",
].map((path) => path.split("."));

const STOP_REASON_PATTERNS: [RegExp, string][] = [
  [/maximum (number of )?iteration|^MaxIterationsReached/i, "max_iterations"],
  [/maximum budget|^MaxBudgetReached/i, "budget"],
  [/stuck in a loop|got stuck|AgentStuckInLoop/i, "stuck"],
  [/context.?window/i, "context_overflow"],
  [/^Timeout after/i, "time_limit"],
];
const INFRASTRUCTURE_ERROR_PATTERN =
  /RateLimit|APIConnection|APIError|ServiceUnavailable|InternalServer|Authentication|AgentRuntime|ConnectionError|Maximum retries|ERROR_LLM_/i;

/**
 * Converts a number or boolean that was saved as a string, as by a spreadsheet or Python's `str`. Other values are
 * unchanged.
 */
function coerceScalar(value: unknown): unknown {
  if (typeof value !== "string") return value;
  const text = value.trim().toLowerCase();
  return /^(true|false)$/.test(text) ? text === "true" : /^\d+(\.\d*)?(e[+-]?\d+)?$/.test(text) ? Number(text) : value;
}

function extractVerdict(row: JsonObject): number | null {
  for (const path of VERDICT_PATHS) {
    let value: unknown = row;
    for (const key of path) value = isJsonObject(value) ? coerceScalar(value[key]) : undefined;
    if (typeof value === "boolean" || (typeof value === "number" && value >= 0 && value <= 1)) return Number(value);
  }
  return null;
}

function extractInstanceId(row: JsonObject): string | number | null {
  const ids = [row.instance_id, row.id, row.question_id, row.task_id, toJsonObject(row.issue).number, row.issue];
  return ids.map((id) => toNonEmptyString(id) ?? toFiniteNumber(id)).find((id) => id !== null) ?? null;
}

function extractRepository(row: JsonObject): string | null {
  const instance = toJsonObject(row.instance);
  const issue = toJsonObject(row.issue);
  const issueRepo = [issue.github_owner ?? issue.owner, issue.github_repo ?? issue.repo]
    .filter(toNonEmptyString)
    .join("/");
  return toNonEmptyString(row.repo ?? row.github ?? instance.repo ?? instance.github ?? issueRepo);
}

/** Whether `value` is a line of OpenHands' output, as opposed to a dataset row or other JSON. */
export function isOpenHandsRecord(value: unknown): value is JsonObject {
  if (!isJsonObject(value)) return false;
  if ("history" in value || "test_result" in value) return true;
  return (
    extractInstanceId(value) !== null && (extractVerdict(value) !== null || "metrics" in value || "error" in value)
  );
}

/**
 * Whether a record from `parseRecordHeader` lacks metrics or metadata that a full parse of its events would provide.
 */
export function needsFullEvents(row: unknown): boolean {
  const { metrics, metadata, history } = toJsonObject(row);
  const hasMissingFields = (item: unknown): boolean => {
    const event = toJsonObject(Array.isArray(item) ? item[0] : item);
    return Boolean(
      (!metrics && event.llm_metrics) || (!metadata && (event.tool_call_metadata || event.action === "system")),
    );
  };
  return isSdkEvent(toArray(history)[0]) || (!(metrics && metadata) && toArray(history).some(hasMissingFields));
}

/** A saved trajectory has no top-level metrics, so the running totals on its last action are the fallback. */
function extractUsage(savedMetrics: unknown, history: SavedPair[]): SavedRecord["usage"][string] {
  const metrics = toJsonObject(savedMetrics || history.findLast(([action]) => action.llm_metrics)?.[0].llm_metrics);
  const calls = toArray(metrics.token_usages).map(toJsonObject);
  const getTokenCount = (name: string): number | null =>
    toFiniteNumber(coerceScalar(toJsonObject(metrics.accumulated_token_usage)[name])) ??
    sumNumbers(calls.map((call) => coerceScalar(call[name])));
  const prompt_tokens = getTokenCount("prompt_tokens");
  const cost = toFiniteNumber(coerceScalar(metrics.accumulated_cost));
  return {
    calls: calls.length || toArray(metrics.costs).length || null,
    reused_calls: 0,
    prompt_tokens,
    completion_tokens: getTokenCount("completion_tokens"),
    // OpenHands writes 0 when it does not know the model's price.
    cost: cost === 0 && prompt_tokens ? null : cost,
    abandoned_cost: 0,
  };
}

function extractModelName(row: JsonObject, history: SavedPair[]): string | null {
  const { model_name, llm_config, llm } = toJsonObject(row.metadata);
  const call = row.metadata ? undefined : history.find(([action]) => action.tool_call_metadata)?.[0].tool_call_metadata;
  return toNonEmptyString(
    model_name ?? toJsonObject(llm_config ?? llm).model ?? row.model_id ?? toJsonObject(call?.model_response).model,
  );
}

/**
 * Converts one line of OpenHands' output to a record, in place. `name` is the fallback key if it has no id. Throws
 * `InputError`.
 */
export function parseOpenHandsRecord(row: unknown, location: string, name: string): SavedRecord {
  if (!isOpenHandsRecord(row)) throw new InputError(`${location}: not a record of OpenHands, unlike the first one.`);
  if (row.history != null && !Array.isArray(row.history)) throw new InputError(`${location}: "history" is not a list.`);
  const events = toArray(row.history);
  const isSdkHistory = isSdkEvent(events[0]);
  const history = pairEvents(isSdkHistory ? convertSdkEvents(events) : events, location);
  if (isSdkHistory) row.error ??= findConversationError(events);
  const steps = history.map(([action]) => action).filter(isAgentStep);
  const id = extractInstanceId(row);
  const repo = extractRepository(row);
  const success = extractVerdict(row);
  const error = toNonEmptyString(isJsonObject(row.error) ? JSON.stringify(row.error) : row.error);
  const agentStopReason = error && STOP_REASON_PATTERNS.find(([pattern]) => pattern.test(error))?.[1];
  const isInfrastructureError =
    error && !agentStopReason && (success === null || INFRASTRUCTURE_ERROR_PATTERN.test(error));
  const usage = extractUsage(row.metrics, history);
  const metadata = toJsonObject(row.metadata);
  const findFirstActionArgs = (kind: string, source: string): JsonObject | undefined =>
    history.find(([action]) => action.action === kind && action.source === source)?.[0].args;
  const timestamps: unknown[] = [];
  for (const [action, observation] of history) timestamps.push(action.timestamp, observation.timestamp);
  const scores: SavedRecord["metrics"] = isInfrastructureError || success === null ? {} : { success };
  scores.accumulated_cost = usage.cost;
  if (repo) row.repo = repo;
  if (row.metrics) row.openhands_metrics = row.metrics;
  return Object.assign(row, {
    // Numeric ids are unique only within a repository, in ML-Bench and for issue numbers.
    key: id === null ? name : repo && /^\d+$/.test(`${id}`) ? `${repo}#${id}` : `${id}`,
    sample: 0,
    instance_id: id,
    instruction: toNonEmptyString(row.instruction ?? findFirstActionArgs("message", "user")?.content),
    status: isInfrastructureError ? "error" : success === null ? "unscored" : "scored",
    stop_reason:
      toNonEmptyString(row.stop_reason) ??
      agentStopReason ??
      (error ? "error" : steps.at(-1)?.action === "finish" ? "finished" : null),
    error,
    metrics: scores,
    usage: { agent: usage },
    steps: row.history ? steps.length : null,
    seconds: computeElapsedSeconds(timestamps),
    metadata: Object.assign(
      { ...metadata },
      {
        agent_class: toNonEmptyString((row.metadata ? metadata : findFirstActionArgs("system", "agent"))?.agent_class),
        model_name: extractModelName(row, history),
      },
    ),
    history,
  } satisfies SavedRecord);
}
