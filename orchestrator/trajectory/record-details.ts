// This schema defines a type and docs/record-format.md. Nothing is parsed with it, so import it as a type.
import { z } from "zod";
import { DISTURBANCES } from "./disturbances.ts";
import type { HistoryPair } from "./events.ts";

const optionalString = z.string().optional();
const optionalBoolean = z.boolean().optional();
const disturbancesSchema = z.array(z.enum(DISTURBANCES));

const metadataSchema = z.object({
  agent_class: z.string().describe("The agent's name."),
  model_name: z.string().nullable().describe("The model's name."),
  model_settings: z.record(z.string(), z.unknown()).nullable().describe("The base URL and the parameters sent."),
  max_iterations: z.number().nullable().describe("The limit on agent actions."),
  eval_output_dir: z.string().describe("The run directory."),
  start_time: z.string().describe("The attempt's start in UTC, as `YYYY-MM-DD HH:MM:SS`."),
  git_commit: z.string().nullable().describe("Proctor's Git commit, if it ran from a checkout."),
});

const warningSchema = z.object({
  message: z.string().describe("A summary without variable parts, by which reports count records."),
  evidence: optionalString.describe("A line of the evaluation's output."),
});

const failureSchema = z.object({
  kind: z.string().describe("One of the [failure kinds](#failure-kinds)."),
  ...warningSchema.shape,
  inconclusive: optionalBoolean.describe("The evaluation shows only that the work is incomplete, and not why."),
});

const divergenceSchema = z.object({
  step: z.int().describe("The agent action's number, counted from 1."),
  recorded_exit_code: z.int().describe("The exit code in the earlier attempt."),
  exit_code: z.int().describe("The exit code in the rebuild."),
});

const rebuildSchema = z.object({
  restored_steps: z.int().describe("The number of actions for which the agent got the recorded observation."),
  divergences: z.array(divergenceSchema).describe("The steps whose exit code changed."),
  failure: optionalString.describe("Why the sandbox could not be rebuilt."),
});

const rerunSchema = z.object({
  causes: disturbancesSchema.describe("The problems during the earlier attempt."),
  disturbances: disturbancesSchema.describe("The problems during this attempt."),
});

const gpuLeaseSchema = z.object({
  count: z.int().describe("The number of GPUs."),
  share: z.number().describe("The fraction of each GPU."),
  cards: z.array(z.int()).optional().describe("The GPUs' indexes on the host. Absent on Kubernetes."),
  models: z.array(z.string().nullable()).optional().describe("The GPUs' product names. Absent on Kubernetes."),
  waited_seconds: z.number().describe("The time spent waiting for the GPUs."),
});

/** The keys that a record of any benchmark may have, besides those of `recordSchema`. */
export const recordDetailsSchema = z.object({
  instance_id: z.union([z.string(), z.number()]).describe("The row's id in the dataset, which may not be unique."),
  instruction: z.string().describe("The first message to the agent."),
  error_code: optionalString.describe("For `error`: one of the [error codes](#error-codes)."),
  failure_cause: failureSchema.optional().describe("Why the score is not the best possible."),
  score_warning: warningSchema.optional().describe("Why a passing score is doubtful."),
  unable_to_pass: optionalString.describe("Why the instance cannot pass in this environment, such as too few GPUs."),
  repairs: z.array(z.string()).optional().describe("The [repairs](repair.md) that were applied to the answer."),
  patch: z
    .string()
    .nullish()
    .describe("The agent's changes to the task's repository, as `git diff --binary` prints them."),
  trial_folder: optionalString.describe("The directory with the attempt's logs and artifacts."),
  input_hash: optionalString.describe("A hash of the part of the instance that the agent sees."),
  grading_hash: optionalString.describe("A hash of the part that grades the agent, such as the tests."),
  rescored: optionalBoolean.describe("An earlier attempt's actions were scored again, after `grading_hash` changed."),
  dataset_changed: optionalBoolean.describe("The agent finished, but the instance was edited before it was scored."),
  replayable: optionalBoolean.describe("`false` for an installed agent, whose actions Proctor cannot execute again."),
  rebuild: rebuildSchema.optional().describe("How a resumed attempt restored its sandbox from the recorded actions."),
  rerun: rerunSchema.optional().describe("The attempt ran alone, because a host problem affected the one before it."),
  gpu_lease: gpuLeaseSchema.optional().describe("The GPUs that the attempt had."),
  metadata: metadataSchema.describe("The run's settings, under OpenHands' key names."),
  history: z.array(z.custom<HistoryPair>()).describe("The `[action, observation]` pairs of [events](#events)."),
});
export type RecordDetails = z.infer<typeof recordDetailsSchema>;
