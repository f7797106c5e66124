import { randomBytes } from "node:crypto";
import { type ArchiveEntry, createDirectoryEntry } from "../../sandbox/files/archive.ts";
import { createEmptyDirectoryEntries, LOGS_DIRECTORY, VERIFIER_LOGS_DIRECTORY } from "./startup.ts";
import { getSourceText, transformSource } from "./test-files.ts";

/** A descriptor that scripts are unlikely to use. */
const DIRECTORY_DESCRIPTOR = 187;
const DIRECTORY_REFERENCE = new RegExp(`(?<![\\w.}])${VERIFIER_LOGS_DIRECTORY}(?![\\w-])`, "g");

const SCRIPT_EXTENSION = /\.(sh|bash|py|[cm]?[jt]s|rb|pl)$/;

/** Where one run of the tests writes its reward. */
export interface RewardDirectory {
  path: string;
  /** The entries that create the directory, empty. */
  entries: ArchiveEntry[];
  /** To run in the shell that starts the tests. */
  setupCommand: string;
  redirectTests(tests: ArchiveEntry[]): ArchiveEntry[];
}

function isScript(entry: ArchiveEntry): boolean {
  return SCRIPT_EXTENSION.test(entry.path) || getSourceText(entry).startsWith("#!");
}

export function createSharedRewardDirectory(): RewardDirectory {
  return {
    path: VERIFIER_LOGS_DIRECTORY,
    entries: [createDirectoryEntry(LOGS_DIRECTORY), ...createEmptyDirectoryEntries(VERIFIER_LOGS_DIRECTORY, 0o777)],
    setupCommand: ":",
    redirectTests: (tests) => tests,
  };
}

/**
 * Creates a directory that /logs/verifier denotes only for the tests, for a sandbox in which the agent's processes still
 * run. A mount namespace would need more privilege than the agent had. Instead, /logs/verifier is a symlink to a
 * descriptor that only the tests inherit. Some programs close inherited descriptors, so the tests' own scripts name the
 * directory by its real path, which is random and has the same length.
 */
export function createPrivateRewardDirectory(isVerifierRoot: boolean): RewardDirectory {
  const path = `/.${randomBytes(VERIFIER_LOGS_DIRECTORY.length).toString("hex")}`.slice(
    0,
    VERIFIER_LOGS_DIRECTORY.length,
  );
  const target = `/proc/self/fd/${DIRECTORY_DESCRIPTOR}`;
  return {
    path,
    entries: [
      createDirectoryEntry(LOGS_DIRECTORY),
      { path: VERIFIER_LOGS_DIRECTORY, mode: 0o777, type: "symlink", target },
      createDirectoryEntry(path, isVerifierRoot ? 0o755 : 0o777),
    ],
    setupCommand: `exec ${DIRECTORY_DESCRIPTOR}<${path}`,
    redirectTests: (tests) =>
      tests.map((entry) =>
        isScript(entry) ? transformSource(entry, (source) => source.replace(DIRECTORY_REFERENCE, path)) : entry,
      ),
  };
}
