import { cpSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createTemporaryDirectory, readJsonl } from "../support/proctor.ts";
import { writeJsonl } from "../support/repository.ts";
import { createRewardScript } from "../support/task-directories.ts";

// A run under faults begins on a draft of its dataset. Of every 16 tasks, the draft has one with a wrong test, one with
// another instruction, and lacks one. It also has a task 0. Each function returns the edit that corrects it.

const PERIOD = 16;
const getFlaw = (task) => [undefined, "test", "instruction", "absent"][task % PERIOD];

/** Matches the files of task 0, and the journals of an instruction from the draft. */
export const DRAFT_FILE_PATTERN = /\/(100-0|task-0|Small_0-\w+)\.0\b|\.input-/;

function writeDraftRows(dataset, editors) {
  const rows = readJsonl(dataset);
  const draftRows = rows.flatMap((row, index) => {
    const flaw = getFlaw(index + 1);
    return flaw === "absent" ? [] : { ...row, ...editors[flaw]?.(row) };
  });
  writeJsonl(dataset, [{ ...rows[0], ...editors.taskZero }, ...draftRows]);
  return () => writeJsonl(dataset, rows);
}

function writeDraftTasks(dataset, count) {
  const backupDirectory = createTemporaryDirectory();
  const corrections = [() => rmSync(join(dataset, "task-0"), { recursive: true })];
  const replaceFile = (path, content) => {
    const original = readFileSync(path);
    writeFileSync(path, content);
    corrections.push(() => writeFileSync(path, original));
  };
  cpSync(join(dataset, "task-1"), join(dataset, "task-0"), { recursive: true });
  writeFileSync(join(dataset, "task-0/instruction.md"), "Task 0\n");
  for (let task = 1; task <= count; task++) {
    const directory = join(dataset, `task-${task}`);
    const flaw = getFlaw(task);
    if (flaw === "test") replaceFile(join(directory, "tests/test.sh"), createRewardScript("[[ ! -s /tmp/done ]]"));
    if (flaw === "instruction") replaceFile(join(directory, "instruction.md"), `Task ${task}, a draft\n`);
    if (flaw !== "absent") continue;
    renameSync(directory, join(backupDirectory, `${task}`));
    corrections.push(() => renameSync(join(backupDirectory, `${task}`), directory));
  }
  return () => {
    for (const applyCorrection of corrections) applyCorrection();
  };
}

export const DRAFT_WRITERS = {
  "ml-bench": (dataset) =>
    writeDraftRows(dataset, {
      test: () => ({ arguments: { lr: "0.2" }, output: "bash train.sh --lr 0.2" }),
      instruction: ({ instruction }) => ({ instruction: `${instruction}, a draft` }),
      taskZero: { id: 0, instruction: "Task 0" },
    }),
  humaneval: (dataset) =>
    writeDraftRows(dataset, {
      test: ({ canonical_solution }) => ({ canonical_solution: canonical_solution.replace("+", "-") }),
      instruction: ({ prompt }) => ({ prompt: prompt.replace("the task", "the draft") }),
      taskZero: { task_id: "Small/0", entry_point: "add_0", prompt: 'def add_0(x):\n    """Do the task."""\n' },
    }),
  tasks: writeDraftTasks,
};
