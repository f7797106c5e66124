import { z } from "zod";
import { InputError } from "../platform/errors.ts";
import type { RecordDetails } from "./record-details.ts";

/** The format version of a run directory: its manifest, records and journals. */
export const FORMAT_VERSION = 1;
/** The format of a run directory with records that an edit has outdated, which a reader of format 1 would count. */
export const EDITED_FORMAT_VERSION = 2;

export const STOP_REASON_DESCRIPTIONS = {
  finished: "The agent finished.",
  max_iterations: "The agent reached `--max-iterations`.",
  time_limit: "The agent reached `--agent-timeout`.",
  cost_limit: "A cost limit stopped the agent. It continues when the run resumes with a higher limit.",
  stuck: "Loop detection found that the agent repeats itself.",
  invalid_actions: "The agent sent three invalid actions in a row.",
  context_overflow: "The prompt exceeds the model's context window, and no more history can be dropped.",
  silent: "A remote agent sent no action within `--remote-timeout`.",
  sandbox_lost: "The sandbox terminated. The score is 0 if the agent caused that; otherwise the record is an error.",
  error: "An infrastructure error ended the attempt.",
} as const;
export type StopReason = keyof typeof STOP_REASON_DESCRIPTIONS;

const nullableNumber = z.number().nullable();
const optionalNumber = z.number().optional();

const usageSchema = z.object({
  calls: z.number().describe("The number of model responses."),
  reused_calls: z.number().describe("The `calls` that were served from an earlier attempt's journal."),
  cached_calls: optionalNumber.describe("The `calls` that were served from the `--cache`, at no cost."),
  prompt_tokens: nullableNumber.describe("Input tokens."),
  completion_tokens: nullableNumber.describe("Output tokens."),
  cache_read_tokens: optionalNumber.describe("The `prompt_tokens` read from the provider's prompt cache. Absent if 0."),
  cache_write_tokens: optionalNumber.describe("The `prompt_tokens` written to that cache. Absent if 0."),
  reasoning_tokens: optionalNumber.describe("The `completion_tokens` spent on reasoning. Absent if 0."),
  cost: nullableNumber.describe("The cost of the `calls`, in US dollars."),
  lost_requests: optionalNumber.describe(
    "Requests, in all attempts, that got no response and may have been billed in addition to `cost`. Absent if 0.",
  ),
  abandoned_cost: nullableNumber.describe(
    "The cost of earlier attempts' responses that this attempt could not reuse. The summary's cost includes it.",
  ),
});
export type RoleUsage = z.infer<typeof usageSchema>;

/** The keys that Proctor validates when it reads a record. Other keys are preserved. */
export const recordSchema = z.looseObject({
  format_version: z.number().describe("The version of the record format."),
  key: z.string().describe("The instance's identifier, unique within the dataset."),
  sample: z.int().min(0).describe("The zero-based index of this sample of the instance."),
  status: z
    .enum(["scored", "pending", "error"])
    .describe("`pending` follows `--no-score` or `--until`. `error` is an infrastructure error, which has no score."),
  stage: z.string().optional().describe("For `pending`: the last completed stage."),
  stop_reason: z.string().nullable().describe("Why the agent stopped: one of the [stop reasons](#stop-reasons)."),
  max_instance_cost: optionalNumber.describe("For `cost_limit`: the `--max-instance-cost` that applied."),
  attempts: z.number().describe("The number of attempts so far that count toward `--max-attempts`."),
  error: z.string().nullable().describe("For `error`: the error message."),
  steps: z.number().describe("The number of agent actions."),
  seconds: z
    .number()
    .describe("The attempt's duration. For a text task it ends at the last response, and is 0 for a stored answer."),
  usage: z
    .record(z.string(), usageSchema)
    .describe("Model usage by role, `agent` or `evaluator`. A `null` value is unknown."),
  metrics: z
    .record(z.string(), nullableNumber)
    .describe(
      "The benchmark's scores, which an error record lacks, and `accumulated_cost`, the agent's cost in US dollars. " +
        "A `null` value is unknown.",
    ),
});
export type StoredRecord = z.infer<typeof recordSchema>;

export type RebuildReport = NonNullable<RecordDetails["rebuild"]>;
export type ExitCodeDivergence = RebuildReport["divergences"][number];

/** One line of output.jsonl. Each benchmark adds further keys. */
export interface RunRecord extends StoredRecord, RecordDetails {
  stop_reason: StopReason | null;
}

export { DISTURBANCES, type Disturbance } from "./disturbances.ts";
export { formatSampleId, type SampleId } from "./sample-id.ts";

/** Throws `InputError` if the `format_version` of a record or manifest is missing or newer than this Proctor's. */
export function assertSupportedVersion(value: unknown, location: string): void {
  const version = (value as { format_version?: unknown } | null)?.format_version;
  if (typeof version !== "number")
    throw new InputError(`${location}: it has no format_version, so Proctor did not write it.`);
  if (version > EDITED_FORMAT_VERSION) {
    throw new InputError(
      `${location}: it has format ${version}, and this Proctor reads up to ${EDITED_FORMAT_VERSION}. Upgrade Proctor.`,
    );
  }
}
