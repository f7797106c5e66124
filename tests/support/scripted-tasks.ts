import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { createBashResponse, createFinishResponse, getTurnIndex, startModelServer } from "./model-server.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "./proctor.ts";
import { writeTaskDirectories } from "./task-directories.ts";

export const SECRET = "made-up-secret-value";

/** Returns a task whose instruction is the single command that the scripted model runs. */
export const createCommandTask = (command, files = {}) => ({ "instruction.md": `RUN ${command}`, ...files });

/** Runs the tasks with a model that executes the command in each instruction. `records` are by key. */
export async function runTasks(tasks, flags = []) {
  using server = await startModelServer((body) =>
    getTurnIndex(body) === 0
      ? createBashResponse(/RUN (.*)/.exec(body.messages[1].content)[1])
      : createFinishResponse(),
  );
  const out = join(createTemporaryDirectory(), "run");
  const model = ["--model", "scripted", "--base-url", server.url, "--workers", "4"];
  const result = await runProctor(
    ["run", "tasks", "--dataset", writeTaskDirectories(tasks), "--out", out, ...model, ...flags],
    {
      env: { JUDGE_KEY: SECRET, OTHER_KEY: "never-allowed" },
    },
  );
  expect(existsSync(out), result.stderr).toBe(true);
  return { ...result, out, records: Object.fromEntries(readRunRecords(out).map((record) => [record.key, record])) };
}

export const getFirstCommandOutput = ({ history }) => history.find(([{ action }]) => action === "run")[1].content;
