import { posix } from "node:path";
import type { TestDependencies } from "../../grading/verifier/baseline.ts";
import { insertFailingAssertions } from "../../grading/verifier/control-tests.ts";
import {
  type ArchiveEntry,
  ArchiveTooLargeError,
  createFileEntry,
  getEntryContent,
  getEntrySize,
  readEntryContent,
} from "../../sandbox/files/archive.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { TESTS_DIRECTORY, VERIFIER_LOGS_DIRECTORY } from "./startup.ts";

/** A larger file is taken for data, and stays on disk. */
const MAX_SOURCE_BYTES = 2 ** 20;
const TEST_MODULE_PATTERN = /^test.*\.py$|_test\.py$/;

/** Returns the content of a file in memory. Latin-1 preserves any bytes. */
export function getSourceText(entry: ArchiveEntry): string {
  return getEntryContent(entry).toString("latin1");
}

/** Reads the files that may be source code into memory, as the other functions of this module require. */
export async function loadSourceFiles(entries: ArchiveEntry[]): Promise<ArchiveEntry[]> {
  const loaded: ArchiveEntry[] = [];
  for (const entry of entries) {
    const isSource = entry.type === "file" && getEntrySize(entry) <= MAX_SOURCE_BYTES;
    loaded.push(isSource ? { ...entry, content: await readEntryContent(entry) } : entry);
  }
  return loaded;
}

/** Downloads `source` as an entry named `path`. A large file gets a placeholder for its content. */
export async function downloadSmallFile(
  { containerClient }: Sandbox,
  source: string,
  path: string,
): Promise<ArchiveEntry[]> {
  const entries = await containerClient
    .downloadFiles(source, 2 * MAX_SOURCE_BYTES)
    .catch((error) =>
      error instanceof ArchiveTooLargeError ? [createFileEntry(path, "too much")] : Promise.reject(error),
    );
  return entries.slice(0, 1).map((entry) => ({ ...entry, path }));
}

/** Returns `entry` itself if `transform` leaves its text unchanged. */
export function transformSource(entry: ArchiveEntry, transform: (source: string) => string): ArchiveEntry {
  const source = getSourceText(entry);
  const result = transform(source);
  return entry.type !== "file" || result === source ? entry : { ...entry, content: Buffer.from(result, "latin1") };
}

export function hasReference(tests: ArchiveEntry[], name: string): boolean {
  return tests.some((entry) => getEntryContent(entry).includes(name));
}

function getScriptText(tests: ArchiveEntry[]): string {
  return tests
    .filter(({ path }) => path.endsWith(".sh"))
    .map(getSourceText)
    .join("\n");
}

export function getTestDependencies(tests: ArchiveEntry[]): TestDependencies {
  const script = getScriptText(tests);
  return {
    script,
    usesPython: /python|pytest|\buvx?\b|\.py\b/.test(script) || tests.some(({ path }) => path.endsWith(".py")),
    reservedDirectories: [TESTS_DIRECTORY, VERIFIER_LOGS_DIRECTORY],
  };
}

/** Returns a version of `tests` that must fail, or `undefined` if their scripts run no Python file that has one. */
export function createControlTests(tests: ArchiveEntry[]): ArchiveEntry[] | undefined {
  const script = getScriptText(tests).replace(/^\s*#.*/gm, "");
  const hasRunner = /pytest|unittest/.test(script);
  const isExecuted = (name: string): boolean =>
    name.endsWith(".py") && (script.includes(name) || (hasRunner && TEST_MODULE_PATTERN.test(name)));
  const controlTests = tests.map((entry) =>
    isExecuted(posix.basename(entry.path)) ? transformSource(entry, insertFailingAssertions) : entry,
  );
  return controlTests.some((entry, index) => entry !== tests[index]) ? controlTests : undefined;
}
