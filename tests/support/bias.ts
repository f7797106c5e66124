import { readFileSync } from "node:fs";
import { join } from "node:path";
import { FunctionRunner } from "../../orchestrator/grading/runner/runner.ts";
import { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";
import { openBackend } from "./proctor.ts";

/** Runs the assertions exported to `directory` in a sandbox, and returns the test, failure and error counts. */
export async function runAssertions(directory, transformSource = (source) => source) {
  const { backend, spec, host } = await openBackend("bubblewrap");
  await using sandbox = await Sandbox.start(backend, spec, host.signal);
  await sandbox.writeFile("/tmp/test_bias.py", transformSource(readFileSync(join(directory, "test_bias.py"), "utf8")));
  const { output } = await sandbox.runClean("python3 /tmp/test_bias.py 2>&1 | tail -n 3");
  const parseCount = (pattern) => Number(pattern.exec(output)?.[1] ?? 0);
  return { ran: parseCount(/Ran (\d+)/), failed: parseCount(/failures=(\d+)/), errors: parseCount(/errors=(\d+)/) };
}

export async function startFunctionRunner() {
  const { backend, spec, host } = await openBackend("bubblewrap");
  return FunctionRunner.startRunner(
    (argv) => backend.startSandbox(spec, argv),
    { maxWorkers: 1, maxConcurrentStarts: 1 },
    host.signal,
  );
}
