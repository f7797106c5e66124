import { z } from "zod";
import type { Sandbox } from "../../sandbox/sandbox.ts";

/** Whether an attempt passed, optionally with `details` for its record. */
export type Grade = boolean | { success: boolean; details?: unknown };

interface TaskBase {
  /** Unique in the benchmark. */
  id: string | number;
  /** The complete prompt that the agent receives. */
  instruction: string;
  /** Scores are grouped by this value. */
  category?: string;
  /** For the oracle and `validate`: a shell script for a sandbox task, and a reply for a text task. */
  solution?: string;
}

/** The agent works in a fresh sandbox. */
export interface SandboxTask extends TaskBase {
  /** Runs before the agent, which inherits the shell of `sandbox.run`. */
  setUp?(sandbox: Sandbox): unknown;
  /**
   * Runs after the agent's processes are killed. `sandbox.runClean` inherits no state from the agent's shell. A
   * `FileError`, such as for a file that the agent never wrote, fails the attempt. Any other exception is recorded as
   * an error.
   */
  check(sandbox: Sandbox): Grade | Promise<Grade>;
}

/** The agent answers with one message, and no sandbox is started. */
export interface TextTask extends TaskBase {
  /** Receives the message without the model's reasoning. It runs on the host, so it must never execute `reply`. */
  grade(reply: string): Grade | Promise<Grade>;
}

type TaskList = SandboxTask[] | TextTask[];

/** A benchmark of tasks that pass or fail. */
export interface BenchmarkDefinition {
  /** A function receives the values of `--split` and `--dataset`. */
  tasks: TaskList | ((options: { split?: string; dataset?: string }) => TaskList | Promise<TaskList>);
  /** The sandbox image. The default provides bash and Python, and does not require Docker. */
  image?: string;
  /** Whether the tasks require GPUs or internet access. */
  gpus?: boolean;
  internet?: boolean;
  /** Default: 10. */
  maxIterations?: number;
}

const functionSchema = z.custom<unknown>((value) => typeof value === "function", "expected a function");
const taskBaseSchema = z.strictObject({
  id: z.union([z.string().min(1), z.number()]),
  instruction: z.string().min(1),
  category: z.string().optional(),
  solution: z.string().optional(),
});

export const sandboxTaskSchema = taskBaseSchema.extend({ setUp: functionSchema.optional(), check: functionSchema });
export const textTaskSchema = taskBaseSchema.extend({ grade: functionSchema });
export const gradeSchema = z.union(
  [z.boolean().transform((success) => ({ success })), z.object({ success: z.boolean(), details: z.json().optional() })],
  "expected true, false or { success, details }",
);
export const definitionSchema = z.strictObject({
  tasks: z.union([z.array(z.unknown()), functionSchema], "expected a list, or a function that returns one"),
  image: z.string().min(1).optional(),
  gpus: z.boolean().optional(),
  internet: z.boolean().optional(),
  maxIterations: z.int().positive().optional(),
});
