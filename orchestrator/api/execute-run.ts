import type { Host } from "../platform/host.ts";
import { executeRun as executePipeline, type RunResult } from "../run/execute-run.ts";
import type { RunUpdate } from "../run/job.ts";
import type { PlanPreview } from "../run/planning/dry-run.ts";
import type { Context } from "./context.ts";
import type { CommandPlan } from "./planning/assemble-plan.ts";
import type { DryRunResult } from "./planning/dry-run-result.ts";
import { ProgressReporter } from "./progress.ts";

export type RunPreview = DryRunResult<PlanPreview>;

/** The options of a command function, with the type of `dryRun` inferred for `ResultFor`. */
export type WithDryRun<Options, IsDryRun extends boolean> = Options & { dryRun?: IsDryRun };

/** The result type of a command function, which depends on the option `dryRun`. */
export type ResultFor<IsDryRun extends boolean, Result = RunResult, DryResult = RunPreview> = IsDryRun extends true
  ? DryResult
  : Result;

/**
 * Runs the jobs of `plan` that have no score yet, and serves their events if the plan has a port. Throws `InputError`
 * only before any model request.
 */
export async function executeRun(plan: CommandPlan, host: Host): Promise<RunResult> {
  if (plan.serverPort === undefined) return executePipeline(plan, host);
  await using server = await (await import("../server/run-server.ts")).RunServer.startServer(plan.serverPort, host);
  await using _clients = plan.serveClients?.(server.listener, host);
  const onUpdate = (update: RunUpdate): void => {
    server.publishUpdate(update);
    plan.onUpdate?.(update);
  };
  return await server.reportOutcome(executePipeline({ ...plan, onUpdate }, host));
}

export async function executeWithProgress(plan: CommandPlan, context: Context): Promise<RunResult> {
  using progress = new ProgressReporter(context);
  const onUpdate = (update: RunUpdate): void => {
    progress.handleUpdate(update);
    context.onUpdate?.(update);
  };
  return await executeRun({ ...plan, onUpdate }, context.host);
}

/** Estimates what `plans` would still do. It sends no model request, starts no sandbox and changes no run. */
export async function previewRuns(plans: CommandPlan[], host: Host): Promise<RunPreview> {
  const { previewRun } = await import("../run/planning/dry-run.ts");
  const { createDryRunResult } = await import("./planning/dry-run-result.ts");
  const previews: PlanPreview[] = [];
  for (const plan of plans) previews.push(await previewRun(plan, { simulateAgent: !plan.hasCustomAgent }, host));
  const models = plans.flatMap(({ model, evaluator }) => [model, evaluator]);
  return createDryRunResult(previews, models, plans[0]?.costController);
}

/** Previews `plan` if `options.dryRun` is set, and otherwise executes it. */
export function executeOrPreview<IsDryRun extends boolean>(
  plan: CommandPlan,
  options: { dryRun?: IsDryRun },
  context: Context,
): Promise<ResultFor<IsDryRun>> {
  const result = options.dryRun ? previewRuns([plan], context.host) : executeWithProgress(plan, context);
  return result as Promise<ResultFor<IsDryRun>>;
}
