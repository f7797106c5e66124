import { z } from "zod";
import { isJsonObject, validateValue } from "../input/schema.ts";
import type {
  eventEnvelopeSchema,
  observationEventSchema,
  observationSchema,
  taskStartSchema,
} from "./event-schemas.ts";

const thoughtSchema = z.string().default("");
const toolArgumentsSchema = z.record(z.string(), z.unknown()).default({}).describe("The tool's arguments.");
const pathSchema = z.string().describe("The path in the sandbox.");

/** The keys that every action may have besides `action` and `args`. */
export const ACTION_METADATA_SHAPE = {
  tool_call_metadata: z
    .object({
      function_name: z.string().describe("The tool's name."),
      tool_call_id: z.string().describe("The provider's id for the call."),
      arguments: z.string().describe("The arguments, as the model wrote them."),
    })
    .optional()
    .describe("The native tool call that the action came from."),
  reasoning_content: z
    .string()
    .optional()
    .describe("The reasoning that the model returned apart from its text. Only on a response's first action."),
};

function createActionSchema<Kind extends string, Args extends z.ZodRawShape>(
  kind: Kind,
  description: string,
  args: Args,
) {
  return z.object({ action: z.literal(kind).describe(description), args: z.object(args), ...ACTION_METADATA_SHAPE });
}

/** An agent's action, in OpenHands' format. */
export const actionSchema = z.discriminatedUnion("action", [
  createActionSchema("run", "Runs a shell command. Observation: `run`.", {
    command: z.string().describe("The Bash command."),
    timeout: z.number().positive().optional().describe("The command's timeout, in seconds."),
    thought: thoughtSchema,
  }),
  createActionSchema("run_ipython", "Runs a Python cell. Observation: `run_ipython`.", {
    code: z.string().describe("The Python code."),
    thought: thoughtSchema,
  }),
  createActionSchema("read", "Views a file or directory. Observation: `read` or `error`.", {
    path: pathSchema,
    view_range: z.tuple([z.int(), z.int()]).optional().describe("The first and last line, counted from 1."),
    thought: thoughtSchema,
  }),
  createActionSchema("edit", "Creates or changes a file. Observation: `edit` or `error`.", {
    path: pathSchema,
    command: z.enum(["create", "str_replace", "insert", "undo_edit"]).describe("The operation."),
    file_text: z.string().optional().describe("For `create`: the file's content."),
    old_str: z.string().optional().describe("For `str_replace`: the text to replace."),
    new_str: z.string().optional().describe("For `str_replace` and `insert`: the new text."),
    insert_line: z.int().optional().describe("For `insert`: the line after which to insert."),
    thought: thoughtSchema,
  }),
  createActionSchema("terminal", "Types into an interactive terminal. Observation: `terminal` or `error`.", {
    keys: z.string().describe("The keystrokes."),
    wait: z.number().nonnegative().optional().describe("The maximum number of seconds to wait for the shell's prompt."),
    thought: thoughtSchema,
  }),
  createActionSchema("call_tool_mcp", "Calls a tool of an MCP server. Observation: `mcp` or `error`.", {
    server: z.string().describe("The server's name."),
    name: z.string().describe("The tool's name."),
    arguments: toolArgumentsSchema,
    thought: thoughtSchema,
  }),
  createActionSchema(
    "call_tool",
    "A call of an installed agent's own tool. Proctor records it, and cannot execute it. Observation: `tool`.",
    { name: z.string().describe("The tool's name."), arguments: toolArgumentsSchema, thought: thoughtSchema },
  ),
  createActionSchema("think", "Records a `thought`. Observation: `think`.", { thought: thoughtSchema }),
  createActionSchema("message", "A message from the agent or to it. No observation.", {
    content: z.string().describe("The text."),
    wait_for_response: z.boolean().default(true).describe("Whether the sender expects a response."),
    continues: z.boolean().optional().describe("`content` continues the prompt, as a base model's output does."),
    truncated: z.boolean().optional().describe("`content` was truncated at the token limit."),
    thought: z.string().optional(),
  }),
  createActionSchema("finish", "Ends the task. No observation.", {
    final_thought: z.string().default("").describe("The agent's final message."),
    outputs: z.object({}).default({}).describe("Always empty; OpenHands' format has this key."),
    thought: thoughtSchema,
  }),
  createActionSchema("null", "A response that could not be parsed. Observation: `error`.", {
    fault: z.string().describe("The error message that the agent receives."),
    truncated: z.boolean().optional().describe("The response reached the token limit before the action was complete."),
    thought: thoughtSchema,
  }),
]);

export type Action = z.infer<typeof actionSchema>;
export type ActionByKind<Kind extends Action["action"]> = Extract<Action, { action: Kind }>;

/** An action as an agent may emit it: arguments that have defaults are optional. */
export type ActionInput = z.input<typeof actionSchema>;

export function createInvalidAction(fault: string): Action {
  return { action: "null", args: { fault, thought: "" } };
}

/** An omitted `new_str` deletes `old_str`, so an unknown argument in its place must not be ignored. */
const deletionSchema = z.strictObject({
  command: z.string(),
  path: z.string(),
  old_str: z.string().optional(),
  thought: thoughtSchema,
});

function isImplicitDeletion({ action, args }: Action): boolean {
  return action === "edit" && args.command === "str_replace" && args.new_str === undefined;
}

/** Parses an external agent's action. A malformed one becomes a `null` action that carries the validation error. */
export function parseAction(value: unknown): Action {
  const result = validateValue(actionSchema, isJsonObject(value) ? { args: {}, ...value } : value);
  if ("problem" in result) return createInvalidAction(`That is no valid action: ${result.problem}.`);
  const deletion =
    isJsonObject(value) && isImplicitDeletion(result.value) ? validateValue(deletionSchema, value.args) : result;
  return "problem" in deletion ? createInvalidAction(`That is no valid action: ${deletion.problem}.`) : result.value;
}

export type Observation = z.infer<typeof observationSchema>;
export type ObservedImage = NonNullable<Observation["extras"]["image"]>;

export function createErrorObservation(content: string): Observation {
  return { observation: "error", content, extras: {} };
}

export type EventEnvelope = z.infer<typeof eventEnvelopeSchema>;
export type ActionEvent = EventEnvelope & Action & z.infer<typeof taskStartSchema>;
export type ObservationEvent = EventEnvelope & z.infer<typeof observationEventSchema>;
export type Event = ActionEvent | ObservationEvent;

export type HistoryPair = [ActionEvent, ObservationEvent | NullObservation];

/** The observation of an action that has no result. */
export type NullObservation = { message: string; observation: "null"; content: ""; extras: Record<string, never> };
