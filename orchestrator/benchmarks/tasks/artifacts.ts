import { posix } from "node:path";
import { readScriptLines, selectTaggedValues } from "../../grading/verifier/baseline.ts";
import { type ContainerClient, EngineRejectionError } from "../../sandbox/container-client.ts";
import {
  type ArchiveEntry,
  ArchiveTooLargeError,
  excludeIgnoredEntries,
  isEscapingSymlink,
  prefixEntryPaths,
} from "../../sandbox/files/archive.ts";
import type { FileSpool } from "../../sandbox/files/file-spool.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { getServiceClient } from "./compose/collect.ts";
import type { ArtifactConfig } from "./config.ts";
import { AGENT_LOGS_DIRECTORY, ARTIFACTS_DIRECTORY, getWorkingDirectory, LOGS_DIRECTORY } from "./startup.ts";

/** For one source path. It bounds the disk space that an agent can take on the host. */
const MAX_ARTIFACT_BYTES = 2 ** 30;

/** Files downloaded from a sandbox. */
export interface CollectedFiles {
  /** With their paths in the sandbox. */
  entries: ArchiveEntry[];
  /** With their paths in the trial's output directory. */
  saved: ArchiveEntry[];
  /** Messages for sources that were too large or unreadable. */
  leftOut: string[];
}

async function collectPath(
  client: ContainerClient,
  spool: FileSpool,
  source: string,
  destinationPath: string,
  exclude: string[] = [],
): Promise<CollectedFiles> {
  try {
    const downloaded = await client.downloadFiles(source, MAX_ARTIFACT_BYTES, spool);
    const relative = downloaded.map((entry) => ({ ...entry, path: posix.relative(source, entry.path) || "." }));
    // As in tar, a pattern matches at any depth.
    const patterns = exclude.map((pattern) => `**/${pattern.replace(/^\.?\//, "")}`);
    const included = patterns.length > 0 ? await excludeIgnoredEntries(relative, patterns) : relative;
    // In the verifier's sandbox, an escaping symlink could point to the expected answer.
    const safeEntries = included.filter((entry) => !isEscapingSymlink(entry));
    return {
      entries: prefixEntryPaths(source, safeEntries),
      saved: prefixEntryPaths(destinationPath, safeEntries),
      leftOut: [],
    };
  } catch (error) {
    if (!(error instanceof ArchiveTooLargeError || error instanceof EngineRejectionError)) throw error;
    return { entries: [], saved: [], leftOut: [`${source}: ${error.message}`] };
  }
}

export function mergeCollectedFiles(parts: CollectedFiles[]): CollectedFiles {
  return {
    entries: parts.flatMap(({ entries }) => entries),
    saved: parts.flatMap(({ saved }) => saved),
    leftOut: parts.flatMap(({ leftOut }) => leftOut),
  };
}

/** Collects the verifier's logs from `source`, under the paths that they have in /logs/verifier. */
export async function collectVerifierLogs(sandbox: Sandbox, spool: FileSpool, source: string): Promise<CollectedFiles> {
  const files = await collectPath(sandbox.containerClient, spool, source, "verifier");
  return { ...files, entries: prefixEntryPaths(LOGS_DIRECTORY, files.saved) };
}

/** Returns the `directories` that are known to be empty. This costs a hundredth of a download. */
async function findEmptyDirectories(sandbox: Sandbox, directories: string[]): Promise<string[]> {
  const script = `for path in ${directories.join(" ")}; do
    set -- "$path"/*; [[ $# != 0 || ! -r $path || ! -x $path ]] || echo "empty $path"
  done`;
  return selectTaggedValues(await readScriptLines(sandbox, script), "empty");
}

/** Collects /logs/agent, /logs/artifacts and the artifacts that the task declares. Missing ones are skipped. */
export async function collectAgentFiles(
  sandbox: Sandbox,
  spool: FileSpool,
  artifacts: ArtifactConfig[],
): Promise<{ logs: CollectedFiles; artifacts: CollectedFiles }> {
  const emptyDirectories = await findEmptyDirectories(sandbox, [AGENT_LOGS_DIRECTORY, ARTIFACTS_DIRECTORY]);
  const collectDirectory = async (path: string): Promise<CollectedFiles> =>
    emptyDirectories.includes(path)
      ? mergeCollectedFiles([])
      : collectPath(sandbox.containerClient, spool, path, posix.basename(path));
  const logs = await collectDirectory(AGENT_LOGS_DIRECTORY);
  const parts = [await collectDirectory(ARTIFACTS_DIRECTORY), await collectArtifacts(sandbox, spool, artifacts)];
  return { logs, artifacts: mergeCollectedFiles(parts) };
}

/** Collects each of `artifacts` from its service. Missing ones are skipped. */
export async function collectArtifacts(
  sandbox: Sandbox,
  spool: FileSpool,
  artifacts: ArtifactConfig[],
): Promise<CollectedFiles> {
  const parts: CollectedFiles[] = [];
  for (const { source, destination, exclude, service } of artifacts) {
    const path = posix.resolve(getWorkingDirectory(sandbox), source);
    const destinationPath = posix.join("artifacts", destination || path);
    parts.push(await collectPath(getServiceClient(sandbox, service), spool, path, destinationPath, exclude));
  }
  return mergeCollectedFiles(parts);
}
