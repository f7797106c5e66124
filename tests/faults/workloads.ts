import { join } from "node:path";
import { createBashResponse, createTextResponse, respondByTurn } from "../support/model-server.ts";
import { SOLUTION, writeJsonl, writeMlBenchTasks } from "../support/repository.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "../support/task-directories.ts";

/** Its output differs every time, and must not make a resume buy a reply again. */
const PRINT_CLOCK = "echo clock=$(date +%s%N)";
export const CLOCK_PATTERN = /clock=\d+/g;

const createWriteScriptResponse = (script) => createBashResponse(`${PRINT_CLOCK}; echo '${script}' > run.sh`);

/** Pairs of an expected `verified` score and the scripted agent that earns it. */
const AGENTS = [
  [1, respondByTurn(createBashResponse("env | sort; ls"), createWriteScriptResponse(`sleep 0.1; ${SOLUTION}`))],
  [1, respondByTurn(createWriteScriptResponse(SOLUTION), createBashResponse("sleep 0.1; bash run.sh"))],
  [0, respondByTurn(createWriteScriptResponse("bash train.sh --lr 0.2"))],
  [1, respondByTurn(createWriteScriptResponse(SOLUTION))],
  [0, respondByTurn(createBashResponse("cd /run/proctor; rm command; mkdir command"), createBashResponse("ls"))],
];

/** Its exit code is the same on a full disk, so that a rerun can reuse every reply. */
const WRITE_ANSWER = `{ sleep 0.2; head -c 200000 /dev/zero >/tmp/part && mv /tmp/part /tmp/done; } 2>/dev/null; ${PRINT_CLOCK}`;
const BUSY_LOOPS = "for _ in {1..8}; do timeout 0.3 sh -c 'while :; do :; done' & done; wait";
const EXCEED_MEMORY = `{ python3 -c 'b"x" * 2**28' && touch /tmp/done; } 2>/dev/null; true`;

/** Pairs of an expected `success` and the scripted agent that earns it. The last two are noisy neighbours. */
const TASK_AGENTS = [
  [1, respondByTurn(createBashResponse(WRITE_ANSWER))],
  [0, respondByTurn(createBashResponse("ls /tmp"))],
  [1, respondByTurn(createBashResponse(WRITE_ANSWER), createBashResponse("sleep 0.2"))],
  [1, respondByTurn(createBashResponse(BUSY_LOOPS), createBashResponse(WRITE_ANSWER))],
  [0, respondByTurn(createBashResponse(EXCEED_MEMORY))],
];
export const VERIFIER_TIMEOUT_SECONDS = 10;

const BODIES = [
  [1, (n) => `return x + ${n}`],
  [1, (n) => `import time; time.sleep(0.02); return ${n} + x`],
  [0, (n) => `return x - ${n}`],
  [0, (n) => `import os; os._exit(${n})`],
];

export const getWorkloadTaskNumber = (body) => Number(/(?:Task |def add_)(\d+)/.exec(JSON.stringify(body.messages))[1]);

/** Each workload defines a dataset of tasks numbered from 1, the model's responses and the expected scores. */
export const WORKLOADS = {
  "ml-bench": {
    writeDataset: (directory, count) => writeMlBenchTasks(directory, count).dataset,
    respondToRequest: (body) => AGENTS[getWorkloadTaskNumber(body) % AGENTS.length][1](body),
    metric: "verified",
    getExpectedScore: (task) => AGENTS[task % AGENTS.length][0],
  },
  tasks: {
    writeDataset(directory, count) {
      const files = {
        "task.toml": createTaskConfig(
          "cpus = 0.5\nmemory_mb = 64",
          `artifacts = ["/tmp/done"]\n[verifier]\ntimeout_sec = ${VERIFIER_TIMEOUT_SECONDS}`,
        ),
        "tests/test.sh": createRewardScript("sleep 0.5 && [[ -s /tmp/done ]]"),
      };
      const tasks = Array.from({ length: count }, (_, index) => [
        `task-${index + 1}`,
        { ...files, "instruction.md": `Task ${index + 1}\n` },
      ]);
      return writeTaskDirectories(Object.fromEntries(tasks), directory);
    },
    respondToRequest: (body) => TASK_AGENTS[getWorkloadTaskNumber(body) % TASK_AGENTS.length][1](body),
    metric: "success",
    getExpectedScore: (task) => TASK_AGENTS[task % TASK_AGENTS.length][0],
  },
  humaneval: {
    writeDataset(directory, count) {
      const rows = Array.from({ length: count }, (_, index) => ({
        task_id: `Small/${index + 1}`,
        prompt: `def add_${index + 1}(x):\n    """Do the task."""\n`,
        entry_point: `add_${index + 1}`,
        canonical_solution: `    return x + ${index + 1}\n`,
        base_input: [[1], [2]],
        plus_input: [[3]],
      }));
      return writeJsonl(join(directory, "tasks.jsonl"), rows);
    },
    respondToRequest(body) {
      const task = getWorkloadTaskNumber(body);
      return createTextResponse(`def add_${task}(x):\n    ${BODIES[task % BODIES.length][1](task)}\n`);
    },
    metric: "plus",
    getExpectedScore: (task) => BODIES[task % BODIES.length][0],
  },
};
