import { markCutOff } from "../../grading/cut-off.ts";
import { dropReasoning } from "../../grading/reply.ts";
import { parseInput } from "../../input/schema.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import { FileError, type Sandbox } from "../../sandbox/sandbox.ts";
import {
  type Answer,
  createMessageAnswer,
  type HashSources,
  type Instance,
  type Score,
  type Trial,
  type TrialContext,
} from "../benchmark.ts";
import { type Grade, gradeSchema, type SandboxTask, type TextTask } from "./definition.ts";
import { classifyFailedGrade } from "./failure-classifier.ts";
import { getTaskHashSources, traceSetUp } from "./hash-sources.ts";

const CONTINUE_PROMPT = "Nobody is here to answer. Carry on by yourself, and finish when you are done.";

export interface CustomInstance extends Instance {
  definition: SandboxTask | TextTask;
}

function parseGrade(grade: Grade, id: string | number): Score {
  const { success, ...details } = parseInput(gradeSchema, grade, `The grade of task ${id}`);
  return { metrics: { success: Number(success) }, details, ...(!success && { failure: classifyFailedGrade() }) };
}

function createFailedScore(failure_reason: string): Score {
  return { metrics: { success: 0 }, details: { failure_reason }, failure: classifyFailedGrade(failure_reason) };
}

/** `text` is a shell script for a sandbox task, and a message for a text task. */
export function createAnswer({ sandbox }: Instance, text: string): Answer {
  return sandbox
    ? { actions: [{ action: "run", args: { command: text, thought: "" } }] }
    : createMessageAnswer({ content: text });
}

export function createInstance(definition: SandboxTask | TextTask, sandbox: SandboxRequest): CustomInstance {
  const { id, instruction, category = null } = definition;
  const getHashSources = (): HashSources => getTaskHashSources(definition);
  const instance = { key: String(id), id, fields: { category }, task: { instruction }, definition, getHashSources };
  return "grade" in definition ? instance : { ...instance, sandbox };
}

function createTextTrial(task: TextTask): Trial {
  return {
    async scoreTask({ messages: [message] }) {
      if (!message) return createFailedScore("no reply");
      const grade = await task.grade(dropReasoning(message.content).answer);
      return markCutOff(parseGrade(grade, task.id), message.truncated === true);
    },
  };
}

async function createSandboxTrial(task: SandboxTask, newSandbox: Sandbox): Promise<Trial> {
  const { sandbox, setupHash } = await traceSetUp(task, newSandbox);
  return {
    setupHash,
    respondToMessage: async () => CONTINUE_PROMPT,
    scoreLostSandbox: (failure_reason) => ({ metrics: { success: 0 }, details: { failure_reason } }),
    async scoreTask() {
      sandbox.killAllProcesses();
      try {
        return parseGrade(await task.check(sandbox), task.id);
      } catch (error) {
        // A file that the agent never wrote is a failure of the agent, not an infrastructure error.
        if (error instanceof FileError) return createFailedScore(error.message);
        throw error;
      }
    },
  };
}

export async function createTrial({ definition }: CustomInstance, { sandbox }: TrialContext): Promise<Trial> {
  if ("grade" in definition) return createTextTrial(definition);
  if (!sandbox) throw new Error(`Task ${definition.id} has a check, but no sandbox.`);
  return createSandboxTrial(definition, sandbox);
}
