import { z } from "zod";
import { isJsonObject, parseInput } from "../../input/schema.ts";
import {
  type JsonObject,
  type SavedRecord,
  sumNumbers,
  toArray,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "../saved-run.ts";
import { parseAtifRecord } from "./atif.ts";
import { joinTextParts } from "./text-parts.ts";

const messageSchema = z
  .record(z.string(), z.unknown())
  .refine(({ role, type, object }) => role ?? type ?? object, "a message needs a role");
const trajectorySchema = z.looseObject({ messages: z.array(messageSchema) });

const STOP_REASONS = new Map([
  ["Submitted", "finished"],
  ["LimitsExceeded", "max_iterations"],
  ["TimeExceeded", "time_limit"],
  ["RepeatedFormatError", "invalid_actions"],
  ["ContextWindowExceededError", "context_overflow"],
]);
/** Version 1 saves no parsed actions. It executes a reply's only such block. */
const COMMAND_BLOCK_PATTERN = /```(?:mswea_bash_command|bash)\s*\n(.*?)\n```/gs;

interface AgentStep extends JsonObject {
  tool_calls: JsonObject[];
  observation: { results: JsonObject[] };
}

export function isMiniSweAgentTrajectory(value: unknown): boolean {
  if (!isJsonObject(value) || !Array.isArray(value.messages)) return false;
  return /^mini-swe-agent/.test(String(value.trajectory_format)) || "model_stats" in toJsonObject(value.info);
}

function getTimestamp(message: JsonObject): string | undefined {
  const seconds = toFiniteNumber(toJsonObject(message.extra).timestamp ?? message.timestamp);
  return seconds === null ? undefined : (new Date(seconds * 1000).toJSON() ?? undefined);
}

/** A reply of the Responses API is saved as the response itself. */
function getReplyMetrics(message: JsonObject): JsonObject | undefined {
  const { response, cost } = toJsonObject(message.extra);
  const usage = toJsonObject(response).usage ?? message.usage;
  if (!isJsonObject(usage)) return undefined;
  return {
    prompt_tokens: usage.prompt_tokens ?? usage.input_tokens,
    completion_tokens: usage.completion_tokens ?? usage.output_tokens,
    cost_usd: cost || undefined,
  };
}

function convertReply(message: JsonObject): AgentStep {
  const getOutputItems = (type: string): JsonObject[] =>
    toArray(message.output)
      .map(toJsonObject)
      .filter((item) => item.type === type);
  const text = joinTextParts(message.content ?? getOutputItems("message").flatMap(({ content }) => content));
  const blocks = [...text.matchAll(COMMAND_BLOCK_PATTERN)].map(([, command]) => ({ command }));
  const actions = toJsonObject(message.extra).actions ?? (blocks.length === 1 ? blocks : []);
  const reasoning = message.reasoning_content ?? getOutputItems("reasoning").flatMap(({ summary }) => summary);
  return {
    source: "agent",
    message: text,
    reasoning_content: toNonEmptyString(joinTextParts(reasoning)) ?? undefined,
    metrics: getReplyMetrics(message),
    tool_calls: toArray(actions)
      .map(toJsonObject)
      .map(({ tool_call_id, ...args }) => ({
        tool_call_id: tool_call_id ?? "",
        function_name: "bash",
        arguments: args,
        ...(!tool_call_id && { is_in_message: true }),
      })),
    observation: { results: [] },
  };
}

/** `model_content` is the output as the model saw it, within its template and cut to length. */
function convertResult(message: JsonObject): JsonObject {
  const { raw_output, returncode, exception_info } = toJsonObject(message.extra);
  const text = joinTextParts(message.content ?? message.output);
  const exitCode = returncode ?? /^<returncode>(-?\d+)</.exec(text)?.[1];
  return {
    source_call_id: message.tool_call_id ?? message.call_id,
    content: typeof raw_output === "string" ? [raw_output, exception_info].filter(Boolean).join("\n") : text,
    extra: { ...(exitCode !== undefined && { exit_code: Number(exitCode) }), model_content: text },
  };
}

function convertMessagesToSteps(messages: JsonObject[]): JsonObject[] {
  const steps: JsonObject[] = [];
  let reply: AgentStep | undefined;
  for (const message of messages) {
    const { role, content, extra } = message;
    const isPending = reply !== undefined && reply.observation.results.length < reply.tool_calls.length;
    const isResult =
      role === "tool" || "call_id" in message || (role === "user" && isPending && !toJsonObject(extra).interrupt_type);
    if (role === "exit") continue;
    if (reply && isResult) {
      reply.observation.results.push(convertResult(message));
      continue;
    }
    reply = role === "assistant" || message.object === "response" ? convertReply(message) : undefined;
    const step = reply ?? { source: role === "system" ? "system" : "user", message: joinTextParts(content) };
    steps.push({ step_id: steps.length + 1, timestamp: getTimestamp(message), ...step });
  }
  return steps;
}

/** One exit status stands for both limits. Any status that is no stop reason is the name of an exception. */
function describeExit(info: JsonObject, cost: number | null): JsonObject {
  const exitStatus = toNonEmptyString(info.exit_status);
  const stopReason = STOP_REASONS.get(exitStatus ?? "");
  if (exitStatus && !stopReason) return { status: "error", stop_reason: "error", error: exitStatus };
  const costLimit = toFiniteNumber(toJsonObject(toJsonObject(info.config).agent).cost_limit);
  const isCostLimit = stopReason === "max_iterations" && costLimit && (cost ?? 0) >= costLimit;
  return { stop_reason: isCostLimit ? "cost_limit" : stopReason };
}

/** Converts a trajectory of mini-swe-agent to a record, through ATIF. Throws `InputError`. */
export function parseMiniSweAgentRecord(value: unknown, location: string, name: string): SavedRecord {
  const { messages, ...root } = parseInput(trajectorySchema, value, location);
  const info = toJsonObject(root.info);
  const { instance_cost, api_calls } = toJsonObject(info.model_stats);
  // mini-swe-agent writes 0 when it does not know the model's price.
  const cost = toFiniteNumber(instance_cost) || null;
  // A reply that could not be parsed is billed too, and is saved on the user's message about it.
  const metrics = messages.map(getReplyMetrics).filter((value) => value !== undefined);
  const trajectory = {
    agent: {
      name: "mini-swe-agent",
      version: info.mini_version,
      model_name: toJsonObject(toJsonObject(info.config).model).model_name,
    },
    steps: convertMessagesToSteps(messages),
    final_metrics: {
      total_prompt_tokens: sumNumbers(metrics.map(({ prompt_tokens }) => prompt_tokens)),
      total_completion_tokens: sumNumbers(metrics.map(({ completion_tokens }) => completion_tokens)),
      total_cost_usd: cost,
    },
    extra: { instance_id: root.instance_id, success: root.resolved ?? info.resolved, ...describeExit(info, cost) },
  };
  const record = parseAtifRecord(trajectory, location, name);
  if (record.usage.agent) record.usage.agent.calls = toFiniteNumber(api_calls) ?? record.usage.agent.calls;
  return { ...record, submission: info.submission };
}
