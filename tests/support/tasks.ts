import { join } from "node:path";
import { createBashResponse, respondByTurn } from "./model-server.ts";
import { createTemporaryDirectory, getBackendFlags, runProctor } from "./proctor.ts";
import { SOLUTION, writeMlBenchTasks } from "./repository.ts";

export { SOLUTION };
export const respondWithSolution = respondByTurn(createBashResponse(`echo '${SOLUTION}' > run.sh`));

/** Returns the task number in a model request. */
export const getTaskNumber = (body) => Number(/Task (\d+)/.exec(body.messages[1].content)[1]);

/** Creates a directory with a repository and `count` tasks. The returned `run` function writes results to `out`. */
export function createMlBenchFixture(count, backend = "bubblewrap") {
  const cwd = createTemporaryDirectory();
  const { repository, rows, dataset } = writeMlBenchTasks(cwd, count);
  const out = join(cwd, "out");
  const flags = ["--dataset", dataset, ...getBackendFlags(backend), "--json"];
  const runMlBench = (server, extraFlags = [], env = {}, wrapper = []) =>
    runProctor(
      ["run", "ml-bench", "--model", "scripted", "--base-url", server.url, ...flags, "--out", out, ...extraFlags],
      {
        cwd,
        env,
        wrapper,
      },
    );
  return { cwd, repository, rows, dataset, out, flags, run: runMlBench };
}

/** Returns a promise and the function that resolves it. */
export function createGate() {
  const { promise: opened, resolve: open } = Promise.withResolvers();
  return { opened, open };
}
