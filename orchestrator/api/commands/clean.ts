import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { z } from "zod";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import { findStaleFiles, removeStaleFile } from "../../run/storage/stale-files.ts";
import type { OwnedResource } from "../../sandbox/owned-resource.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { cleanOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { DEFAULT_OUTPUT_DIRECTORY } from "../saved-runs.ts";

export type CleanOptions = z.input<typeof cleanOptionsSchema> & ContextOptions;

export interface CleanItem extends Pick<OwnedResource, "kind" | "name"> {
  action: "removed" | "would remove" | "kept" | "cannot remove";
  reason?: string;
}

const RETENTION_REASONS = {
  alive: "its run is alive",
  unknown: "its run is on another machine, or from before a restart",
};

function listStaleResources(directories: string[]): OwnedResource[] {
  const files = directories.flatMap((directory) => findStaleFiles(resolve(directory)));
  const filesByPath = new Map(files.map((file) => [file.path, file]));
  return [...filesByPath].map(([name, file]) => ({
    kind: file.kind,
    name,
    owner: "dead",
    removeResource: async () => removeStaleFile(file),
  }));
}

async function removeResourceIfStale(
  { kind, name, owner, removeResource }: OwnedResource,
  dryRun = false,
): Promise<CleanItem> {
  if (owner !== "dead") return { kind, name, action: "kept", reason: RETENTION_REASONS[owner] };
  if (dryRun) return { kind, name, action: "would remove" };
  try {
    await removeResource();
    return { kind, name, action: "removed" };
  } catch (error) {
    return { kind, name, action: "cannot remove", reason: getErrorMessage(error) };
  }
}

/** `proctor clean`: removes the sandboxes, and the files in `directories` and the cache, whose process has exited. */
export async function removeStaleResources(
  directories: string[] = [],
  input: CleanOptions = {},
): Promise<{ items: CleanItem[] }> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const { dryRun, ...backendOptions } = parseOptions(cleanOptionsSchema, options);
  const invalidPath = directories.find((path) => !statSync(path, { throwIfNoEntry: false })?.isDirectory());
  if (invalidPath !== undefined)
    throw new InputError(`${invalidPath} is not a directory. Name a run directory, or one above it.`);
  const files = listStaleResources([
    ...(directories.length > 0 ? directories : [DEFAULT_OUTPUT_DIRECTORY]),
    host.cacheFolder,
  ]);
  const sandboxes = await Promise.all(
    registry.backends.map((backend) => backend.listSandboxes?.(backendOptions, host) ?? []),
  );
  return {
    items: await Promise.all(
      [...sandboxes.flat(), ...files].map((resource) => removeResourceIfStale(resource, dryRun)),
    ),
  };
}
