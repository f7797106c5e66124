import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import { MANIFEST_FILE, readManifest } from "../../trajectory/manifest.ts";

/** Whether `dataset` is a URL or a registry's entry, and so is fetched instead of being read from that path. */
export function isRemoteDataset(dataset: string): boolean {
  return /^(\w+:\/\/|[\w.-]+@[\w.-]+:)|\.json#/.test(dataset) && !existsSync(dataset);
}

/** Returns `dataset` as a manifest may store it. */
export function stripDatasetCredentials(dataset: string): string {
  const [location = "", ...fragments] = dataset.split("#");
  return isRemoteDataset(dataset) ? [stripUrlCredentials(location), ...fragments].join("#") : dataset;
}

/**
 * Returns the commits that the latest run of `dataset` was pinned to, so that a resumed run keeps them and a new one can
 * be compared with it. It searches `out` and the runs directly below it, or else the default output directory.
 */
export async function findPinnedCommits(
  dataset: string,
  out: string | undefined,
): Promise<Record<string, string> | undefined> {
  const cwd = out ?? "outputs";
  const patterns = out === undefined ? [`*/*/*/*/${MANIFEST_FILE}`] : [MANIFEST_FILE, `*/${MANIFEST_FILE}`];
  const files = existsSync(cwd) ? globSync(patterns, { cwd }) : [];
  const manifests = await Promise.all(
    files.map((file) => readManifest(dirname(join(cwd, file))).catch(() => undefined)),
  );
  return manifests
    .flatMap((manifest) => (manifest?.load?.dataset === dataset && manifest.load.commits ? manifest : []))
    .sort((a, b) => a.created.localeCompare(b.created))
    .at(-1)?.load?.commits;
}
