import { hash } from "node:crypto";
import { computeDigest } from "../../platform/digest.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { HashSources } from "../benchmark.ts";
import type { SandboxTask, TextTask } from "./definition.ts";

/**
 * A function may use any variable in its scope. So `check` and `grade` count as changed with every edit, and the values
 * that `setUp` uses are compared in the trial, by `traceSetUp`.
 */
export function getTaskHashSources(task: SandboxTask | TextTask): HashSources {
  return { input: [task.instruction, "setUp" in task ? String(task.setUp) : null] };
}

/**
 * Calls `task.setUp`, and hashes the calls that it makes on `sandbox`. Returns the sandbox as `setUp` got it, because a
 * task may use that object to identify its trial.
 */
export async function traceSetUp(
  task: SandboxTask,
  sandbox: Sandbox,
): Promise<{ sandbox: Sandbox; setupHash?: string }> {
  if (!task.setUp) return { sandbox };
  const callHashes: string[] = [];
  const tracedSandbox = new Proxy(sandbox, {
    get(target, name) {
      const value: unknown = Reflect.get(target, name);
      if (typeof value !== "function") return value;
      return (...args: unknown[]) => {
        const data = args.map((argument) => (argument instanceof Uint8Array ? hash("sha256", argument) : argument));
        callHashes.push(computeDigest([String(name), data]));
        return value.apply(target, args);
      };
    },
  });
  await task.setUp(tracedSandbox);
  return { sandbox: tracedSandbox, setupHash: computeDigest(callHashes) };
}
