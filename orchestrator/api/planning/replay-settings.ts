import { totalmem } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { toJsonObject, toNonEmptyString } from "../../trajectory/saved-run.ts";
import { selectRestorableValues } from "../options/benchmark-options.ts";
import { listOptions } from "../options/option.ts";
import { AUTO_BACKEND } from "../options/pipeline-options.ts";
import { findRegistration, type Registry } from "../registry.ts";
import { parseRunConfig, type RunConfig, runOptionsSchema } from "../run-config.ts";
import type { ResolvedBenchmark } from "./components.ts";
import { inheritDataset, type ParentRun } from "./playback.ts";

/** The name of an image that Proctor builds. No registry has it. */
const BUILT_IMAGE_PATTERN = /^proctor-[\w.-]+:[\da-f]{16}$/;

const storedSandboxSchema = z.object({
  backend: z.string(),
  network: z.enum(["none", "public", "open"]),
  gpus: z.boolean(),
  mounts: z.array(z.string()),
});
type StoredSandbox = z.infer<typeof storedSandboxSchema>;

/** A run directory is untrusted input, so only the caller's options can give a sandbox access to this machine. */
function assertAccessGranted(path: string, { network, gpus, mounts }: StoredSandbox, config: RunConfig): void {
  const mountList = mounts.map((mount) => JSON.stringify(mount)).join(", ");
  const missingFlags = [
    network !== "none" && !config.network && `--network ${network}, or --network none`,
    gpus && !config.gpus && "--gpus all, or --gpus none",
    mountList && !config.mount && `--mount for ${mountList}, or for replacement directories`,
  ].filter(Boolean);
  if (missingFlags.length === 0) return;
  throw new InputError(
    `The sandboxes of ${path} had access that a replay does not restore. If you trust its commands, pass:\n  ${missingFlags.join("\n  ")}`,
  );
}

/** Reads each option that has a `setting` and grants no access from the manifest, validated like its flag. */
function readStoredOptions({ path, manifest }: ParentRun): Partial<RunConfig> {
  const entries = listOptions(runOptionsSchema.shape).flatMap(([name, { setting, grantsAccess, type }]) => {
    if (!setting || grantsAccess) return [];
    const value = setting.split(".").reduce<unknown>((object, key) => toJsonObject(object)[key], manifest.settings);
    return [[name, parseInput(type.schema.optional(), value, `${join(path, MANIFEST_FILE)}, settings.${setting}`)]];
  });
  return Object.fromEntries(entries);
}

function restoreSandboxOptions(parent: ParentRun, config: RunConfig, registry: Registry): Partial<RunConfig> {
  const { manifest, path } = parent;
  const storedOptions = readStoredOptions(parent);
  const location = `${join(path, MANIFEST_FILE)}, settings.sandbox`;
  const storedSandbox = parseInput(storedSandboxSchema.optional(), manifest.settings.sandbox, location);
  if (!storedSandbox) return storedOptions;
  assertAccessGranted(path, storedSandbox, config);
  const backendName = config.sandbox === AUTO_BACKEND && !config.image ? storedSandbox.backend : config.sandbox;
  const backend = findRegistration(registry.backends, backendName);
  const image = toNonEmptyString(manifest.image);
  const hasSameImages = backend?.runsImages && backendName === storedSandbox.backend;
  const limitToHost = (gibibytes?: number): number | undefined =>
    backend?.isRemote ? gibibytes : gibibytes && Math.min(gibibytes, totalmem() / 2 ** 30);
  return {
    ...storedOptions,
    sandbox: backendName,
    image: hasSameImages && image && !BUILT_IMAGE_PATTERN.test(image) ? image : undefined,
    network: "none",
    gpus: "none",
    gpusPerTask: config.gpus && config.gpus !== "none" ? storedOptions.gpusPerTask : undefined,
    memory: limitToHost(storedOptions.memory),
    shmSize: limitToHost(storedOptions.shmSize),
  };
}

function omitUndefined<Options extends object>(options: Options): Options {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as Options;
}

/** Completes `config` with the options that `parent` ran with. Throws `InputError`. */
export function restoreRunConfig(
  parent: ParentRun,
  config: RunConfig,
  benchmark: ResolvedBenchmark,
  registry: Registry,
): RunConfig {
  const { load } = parent.manifest;
  const restoredOptions = restoreSandboxOptions(parent, config, registry);
  return parseRunConfig(
    {
      raw: load?.raw,
      ...restoredOptions,
      ...omitUndefined(config),
      ...inheritDataset(parent, config),
      sandbox: restoredOptions.sandbox ?? config.sandbox,
      own: { ...selectRestorableValues(load?.own ?? {}, benchmark.options), ...omitUndefined(config.own) },
    },
    registry,
  );
}
