import type { z } from "zod";
import { type ContextOptions, extractContext } from "../context.ts";
import { executeOrPreview, type ResultFor, type WithDryRun } from "../execute-run.ts";
import { planRun } from "../planning/plan-run.ts";
import type { RunConfig, runOptionsSchema } from "../run-config.ts";

/** The flags of `proctor run` in camel case, with the same defaults and validation. */
export type RunOptions = Omit<z.input<typeof runOptionsSchema>, "dryRun"> & ContextOptions;

/**
 * `proctor run` for one model, including resuming. `benchmark` is a registered name, a module path or an object. Throws
 * `InputError` only before any model request.
 */
export async function runBenchmark<IsDryRun extends boolean = false>(
  benchmark: RunConfig["benchmark"],
  input: WithDryRun<RunOptions, IsDryRun> = {},
): Promise<ResultFor<IsDryRun>> {
  const { context, options } = extractContext(input);
  const plan = await planRun({ ...options, benchmark }, context.host, context.registry);
  return executeOrPreview(plan, input, context);
}
