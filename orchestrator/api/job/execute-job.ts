import { InputError } from "../../platform/errors.ts";
import type { RunResult } from "../../run/execute-run.ts";
import { RunGroup } from "../../run/group/run-group.ts";
import type { RunUpdate } from "../../run/job.ts";
import type { Context } from "../context.ts";
import { executeRun } from "../execute-run.ts";
import { ProgressReporter } from "../progress.ts";
import type { JobPlan } from "./plan-job.ts";

export interface JobRunResult extends RunResult {
  /** The run's values in the matrix. */
  name: string;
}

/**
 * Prepares the runs one after another, and then executes their jobs interleaved. No job starts unless every run has its
 * engine, its directory's lock and its earlier cost. If a run throws, `abortController` stops the others resumably.
 */
export async function executeJob(
  { location, runs }: JobPlan,
  context: Context,
  abortController: AbortController,
): Promise<JobRunResult[]> {
  const { host } = context;
  using group = new RunGroup({ isPaused: true });
  using progress = new ProgressReporter(context, { isCumulative: true });
  const executions: Promise<JobRunResult | undefined>[] = [];
  for (const { name, plan } of runs) {
    if (host.signal.aborted) break;
    const prepared = Promise.withResolvers<void>();
    const onUpdate = (update: RunUpdate): void => {
      if (update.type === "planned") prepared.resolve();
      progress.handleUpdate(update, name);
      context.onUpdate?.(update);
    };
    const execution = executeRun({ ...plan, group, onUpdate }, host).then(
      (result) => ({ ...result, name }),
      (cause) =>
        void abortController.abort(
          cause instanceof InputError ? new InputError(`${location} (${name}): ${cause.message}`, { cause }) : cause,
        ),
    );
    executions.push(execution);
    await Promise.race([prepared.promise, execution]);
  }
  group.turns.resumeTurns();
  const results = await Promise.all(executions);
  abortController.signal.throwIfAborted();
  if (results.length < runs.length) host.signal.throwIfAborted();
  return results.filter((result) => result !== undefined);
}
