import { z } from "zod";
import { isJsonObject, parseInput } from "../../input/schema.ts";
import { NO_ACTION, NO_OBSERVATION } from "../event-pairs.ts";
import { recordSchema } from "../record.ts";
import {
  computeElapsedSeconds,
  type JsonObject,
  type SavedAction,
  type SavedObservation,
  type SavedPair,
  type SavedRecord,
  sumNumbers,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "../saved-run.ts";
import { joinTextParts } from "./text-parts.ts";

const objectSchema = z.record(z.string(), z.unknown());
const contentSchema = z.union([z.string(), z.array(objectSchema)]).nullish();
const callSchema = z.looseObject({
  tool_call_id: z.string(),
  function_name: z.string(),
  arguments: objectSchema.nullish(),
});
const resultSchema = z.looseObject({ source_call_id: z.string().nullish(), content: contentSchema });
const stepSchema = z.looseObject({
  source: z.string(),
  message: contentSchema,
  timestamp: z.string().nullish(),
  tool_calls: z.array(callSchema).nullish(),
  observation: z.object({ results: z.array(resultSchema) }).nullish(),
  metrics: objectSchema.nullish(),
});
const trajectorySchema = z.looseObject({
  agent: objectSchema,
  steps: z.array(stepSchema),
  final_metrics: objectSchema.nullish(),
});
type AtifStep = z.infer<typeof stepSchema>;
type AtifToolCall = z.infer<typeof callSchema>;

export function isAtif(value: unknown): boolean {
  return isJsonObject(value) && /^ATIF/i.test(String(value.schema_version));
}

/** Maps a tool that is equivalent to an OpenHands action to that action. Any other tool keeps its name. */
export function mapCallToAction({
  function_name: name,
  arguments: callArguments,
}: AtifToolCall): Pick<SavedAction, "action" | "args"> {
  const args = callArguments ?? {};
  const command = args.command ?? args.keystrokes;
  if (/^(execute_bash|bash|bash_command|terminal)$/i.test(name) && typeof command === "string")
    return { action: "run", args: { ...args, command } };
  if (name === "execute_ipython_cell") return { action: "run_ipython", args };
  if (name === "str_replace_editor" || name === "file_editor")
    return { action: args.command === "view" ? "read" : "edit", args };
  if (name === "finish" || name === "mark_task_complete")
    return { action: "finish", args: { final_thought: args.message ?? "", ...args } };
  return { action: name, args };
}

function convertStepActions({ source, message, tool_calls }: AtifStep): SavedAction[] {
  const text = joinTextParts(message);
  if (!tool_calls?.length)
    return [{ message: text, action: source === "system" ? "system" : "message", args: { content: text } }];
  return tool_calls.map((call, index) => {
    const { action, args } = mapCallToAction(call);
    return {
      message: call.function_name,
      action,
      args: { thought: index === 0 ? text : "", ...args },
      tool_call_metadata: { ...call, arguments: JSON.stringify(call.arguments ?? {}) },
    };
  });
}

/**
 * Returns one pair for each tool call, and one for each remaining result. The first action keeps the step's other keys.
 */
function convertStepToPairs(step: AtifStep, getNextId: () => number): SavedPair[] {
  const { source, message, timestamp, tool_calls, observation, ...rest } = step;
  const createEnvelope = () => ({ id: getNextId(), ...(timestamp ? { timestamp } : {}), source });
  const results = [...(observation?.results ?? [])];
  const takeObservation = (index: number, action?: SavedAction): SavedObservation => {
    const [result] = index < 0 ? [] : results.splice(index, 1);
    if (!result) return NO_OBSERVATION;
    const { content: text, extra, source_call_id, ...otherFields } = result;
    return {
      ...createEnvelope(),
      observation: action?.tool_call_metadata ? action.action : "result",
      content: joinTextParts(text),
      extras: { ...otherFields, ...toJsonObject(extra) },
      ...(action ? { cause: action.id } : {}),
    };
  };
  const pairs = convertStepActions(step).map((baseAction, index, actions): SavedPair => {
    const action = { ...(index === 0 ? rest : { step_id: rest.step_id }), ...createEnvelope(), ...baseAction };
    const matchingIndex = results.findIndex(
      ({ source_call_id: id }) => id && id === action.tool_call_metadata?.tool_call_id,
    );
    // A result without `source_call_id` describes the state after all calls, so it is paired with the last.
    const sharedIndex = index === actions.length - 1 ? results.findIndex(({ source_call_id: id }) => !id) : -1;
    return [action, takeObservation(matchingIndex >= 0 ? matchingIndex : sharedIndex, action)];
  });
  while (results.length > 0) pairs.push([NO_ACTION, takeObservation(0)]);
  return pairs;
}

/** ATIF has no field for scores, so they are read from `extra`. */
function extractScores(extra: JsonObject): Record<string, number | null> {
  const { reward, success } = extra;
  const scores = Object.entries({ reward, success, ...toJsonObject(extra.rewards), ...toJsonObject(extra.metrics) });
  return Object.fromEntries(
    scores.flatMap(([name, value]) =>
      value === null || typeof value === "number" || typeof value === "boolean"
        ? [[name, value === null ? null : Number(value)]]
        : [],
    ),
  );
}

function resolveStatus(declaredStatus: unknown, scores: SavedRecord["metrics"]): SavedRecord["status"] {
  if (declaredStatus === "error" || declaredStatus === "pending") return declaredStatus;
  return Object.keys(scores).length > 0 ? "scored" : "unscored";
}

/** Converts one ATIF trajectory to a record. `name` is the fallback key if it has no id. Throws `InputError`. */
export function parseAtifRecord(value: unknown, location: string, name: string): SavedRecord {
  const { steps, ...root } = parseInput(trajectorySchema, value, location);
  let id = 0;
  const history = steps.flatMap((step) => convertStepToPairs(step, () => id++));
  const agentSteps = steps.filter(({ source, is_copied_context }) => source === "agent" && !is_copied_context);
  const calls = agentSteps.filter(({ llm_call_count }) => llm_call_count !== 0);
  const getMetricTotal = (key: string): number | null =>
    toFiniteNumber(root.final_metrics?.[`total_${key}`]) ?? sumNumbers(calls.map(({ metrics }) => metrics?.[key]));
  const extra = { ...toJsonObject(root.final_metrics?.extra), ...toJsonObject(root.extra) };
  const { accumulated_cost, ...scores } = extractScores(extra);
  const instance_id =
    toFiniteNumber(extra.instance_id) ?? toNonEmptyString(extra.instance_id ?? root.trajectory_id ?? root.session_id);
  // Proctor's ATIF export stores the rest of the record in `extra`.
  const { format_version, ...exported } = toNonEmptyString(extra.key) ? extra : {};
  const cost = getMetricTotal("cost_usd");
  const finished = history.findLast(([{ source }]) => source === "agent")?.[0].action === "finish";
  const usage = recordSchema.shape.usage.safeParse(exported.usage).data;
  return {
    ...exported,
    ...root,
    key: toNonEmptyString(extra.key) ?? String(instance_id ?? name),
    sample: toFiniteNumber(extra.sample) ?? 0,
    instance_id,
    ...(toNonEmptyString(extra.repo) ? { repo: extra.repo } : {}),
    instruction: toNonEmptyString(joinTextParts(steps.find(({ source }) => source === "user")?.message)),
    status: resolveStatus(extra.status, scores),
    stop_reason: toNonEmptyString(extra.stop_reason) ?? (finished ? "finished" : null),
    error: toNonEmptyString(extra.error),
    metrics: { ...scores, accumulated_cost: cost },
    usage: usage ?? {
      agent: {
        calls: sumNumbers(calls.map(({ llm_call_count }) => llm_call_count ?? 1)),
        reused_calls: 0,
        prompt_tokens: getMetricTotal("prompt_tokens"),
        completion_tokens: getMetricTotal("completion_tokens"),
        cost,
        abandoned_cost: 0,
      },
    },
    steps: steps.length > 0 ? agentSteps.length : null,
    seconds: toFiniteNumber(extra.seconds) ?? computeElapsedSeconds(steps.map(({ timestamp }) => timestamp)),
    metadata: {
      ...toJsonObject(exported.metadata),
      agent_class: toNonEmptyString(root.agent.name),
      model_name: toNonEmptyString(
        root.agent.model_name ?? agentSteps.find(({ model_name }) => model_name)?.model_name,
      ),
    },
    history,
  };
}
