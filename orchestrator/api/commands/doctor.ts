import type { z } from "zod";
import { InputError } from "../../platform/errors.ts";
import { type Context, type ContextOptions, extractContext } from "../context.ts";
import type { Check, DoctorConfig } from "../doctor/check.ts";
import { checkDirectory, checkGit } from "../doctor/host-checks.ts";
import { checkModel } from "../doctor/model-checks.ts";
import { checkSandboxes } from "../doctor/sandbox-checks.ts";
import { doctorOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { isModelNameMissing } from "../planning/models.ts";
import { resolveBackendName } from "../run-config.ts";
import { DEFAULT_OUTPUT_DIRECTORY } from "../saved-runs.ts";

export interface DoctorOptions extends z.input<typeof doctorOptionsSchema>, ContextOptions {
  /** Receives each check as it completes. */
  onCheck?(check: Check): void;
}

async function* runChecks(config: DoctorConfig, context: Context): AsyncGenerator<Check> {
  const { host } = context;
  yield* checkSandboxes(config, context);
  yield checkDirectory(config.out ?? DEFAULT_OUTPUT_DIRECTORY, "--out");
  yield checkDirectory(host.cacheFolder, "PROCTOR_CACHE");
  yield checkGit(host);
  yield* checkModel(config, host);
}

/** `proctor doctor`: checks the backend, images, GPUs, disk space and model. `ok` is false if a check is a problem. */
export async function checkSetup({ onCheck, ...input }: DoctorOptions = {}): Promise<{ ok: boolean; checks: Check[] }> {
  const { context, options } = extractContext(input);
  const config = parseOptions(doctorOptionsSchema, options);
  config.sandbox = resolveBackendName(config, context.registry);
  if (isModelNameMissing(config)) throw new InputError("Name the model to check with --model.");
  const checks: Check[] = [];
  for await (const check of runChecks(config, context)) {
    checks.push(check);
    onCheck?.(check);
  }
  return { ok: checks.every(({ status }) => status !== "problem"), checks };
}
