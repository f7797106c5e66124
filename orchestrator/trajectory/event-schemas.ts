// These schemas define types and docs/record-format.md. Nothing is parsed with them, so import them as types.
import { z } from "zod";
import type { Toolset } from "./toolset.ts";

export const eventEnvelopeSchema = z.object({
  id: z.int().describe("The zero-based sequence number within the attempt."),
  timestamp: z.string().describe("UTC in ISO 8601, with microseconds and no time zone suffix."),
  source: z.enum(["user", "agent"]).describe("`user` for the benchmark's messages."),
  message: z.string().describe("A human-readable summary."),
});

export const taskStartSchema = z.object({
  setup_hash: z.string().optional().describe("On the first event: a hash of what a custom benchmark's setup did."),
  toolset: z
    .custom<Toolset>()
    .optional()
    .describe(
      "On a task's first event: what the agent may use besides the shell, Python and the editor. Its keys are " +
        "`terminal` (`true`), `mcp_servers` (`name`, `instructions`, and `tools` with `name`, `description` and " +
        "`input_schema`) and `skills` (`name`, `description`, `path`).",
    ),
});

const imageSchema = z.object({
  media_type: z.enum(["image/png", "image/jpeg", "image/gif", "image/webp"]).describe("The image format."),
  data: z.string().describe("The image, in Base64."),
});

export const observationSchema = z.object({
  observation: z
    .enum(["run", "run_ipython", "read", "edit", "terminal", "mcp", "tool", "think", "error"])
    .describe("The kind of result."),
  content: z.string().describe("The text that the agent receives."),
  extras: z
    .object({
      command: z.string().optional().describe("For `run`: the command."),
      code: z.string().optional().describe("For `run_ipython`: the code."),
      path: z.string().optional().describe("For `read` and `edit`: the path."),
      exit_code: z.int().optional().describe("For `run`: the exit code, or -1 after a timeout."),
      timed_out: z.boolean().optional().describe("Whether the action reached its timeout."),
      dropped_bytes: z.int().optional().describe("The number of output bytes omitted from `content`."),
      image: imageSchema.optional().describe("The image that `read` viewed or an MCP tool returned."),
    })
    .describe("Structured details."),
});

export const observationEventSchema = observationSchema.extend({
  cause: z.int().describe("The `id` of the action."),
});
