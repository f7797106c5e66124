import { EngineRejectionError } from "../../sandbox/container-client.ts";
import { type ArchiveEntry, openEntryStream, prefixEntryPaths } from "../../sandbox/files/archive.ts";
import type { FileSpool } from "../../sandbox/files/file-spool.ts";
import {
  buildPrintScript,
  isRootUser,
  parseInlineFiles,
  uploadFilesThroughShell,
} from "../../sandbox/files/inline-transfer.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { CappedOutput, MAX_OUTPUT_BYTES } from "../../sandbox/shell/output.ts";
import { type CollectedFiles, collectVerifierLogs, mergeCollectedFiles } from "./artifacts.ts";
import { MISSING_REWARD_MESSAGE, REWARD_JSON_PATH, REWARD_TEXT_PATH, type Rewards, readRewards } from "./reward.ts";
import { createPrivateRewardDirectory, createSharedRewardDirectory, type RewardDirectory } from "./reward-directory.ts";
import { findForgedFile } from "./reward-forgery.ts";
import {
  createEmptyDirectoryEntries,
  INTERNAL_COMMAND_TIMEOUT_MS,
  TEST_SCRIPT_PATH,
  TESTS_DIRECTORY,
  VERIFIER_LOGS_DIRECTORY,
} from "./startup.ts";
import { downloadSmallFile, hasReference, loadSourceFiles } from "./test-files.ts";

const OUTPUT_FILE = "test-stdout.txt";
/** Bash's messages for a test.sh that it cannot execute or parse. */
const INVALID_SCRIPT_PATTERN = new RegExp(
  `^bash: (line \\d+: )?${TESTS_DIRECTORY}/test\\.sh: |^${TESTS_DIRECTORY}/test\\.sh: (line )?\\d+: syntax error|^/usr/bin/env: `,
  "im",
);
const DANGLING_ERROR_PATTERN = /no such file|file exists|file already exists|directory nonexistent/i;

export interface VerifierConfig {
  user?: string;
  env: Record<string, string>;
  timeoutMs: number;
}

export interface VerifierRun {
  /** From `loadSourceFiles`, with their paths in the sandbox. */
  tests: ArchiveEntry[];
  /** Uploaded before the tests. */
  restoreEntries: ArchiveEntry[];
  /** Whether the sandbox has processes that may be the agent's. */
  hasOtherProcesses: boolean;
  /** The control follows the tests, whose code could change any program, so it trusts those of the sandbox anyway. */
  isControl?: boolean;
  spool: FileSpool;
}

/** The result of one run of test.sh. */
export type VerifierResult = ({ rewards: Rewards } | { problem: string }) & {
  output: string;
  exitCode: number;
  seconds: number;
  files: CollectedFiles;
  /** The paths of the files that something other than the tests wrote while they ran. */
  planted: string[];
  /** Whether test.sh ran to its end and failed without a valid reward, as a script that rewards only success does. */
  failedWithoutReward?: boolean;
};

/** Stops every process when the tests end, so that none can change the reward before it is read. */
function buildTestCommand({ path, setupCommand }: RewardDirectory): string {
  return `kill -CONT -1 2>/dev/null; ${setupCommand}
${TEST_SCRIPT_PATH} </dev/null >>${path}/${OUTPUT_FILE} 2>&1; status=$?; kill -STOP -1 2>/dev/null
${buildPrintScript(path)}
exit $status`;
}

/** Continues the processes that `executeVerifier` has stopped. */
export async function continueProcesses({ containerClient }: Sandbox, { user }: VerifierConfig): Promise<void> {
  await containerClient.runCommand("kill -CONT -1", { user, timeoutMs: INTERNAL_COMMAND_TIMEOUT_MS });
}

/** Agent code runs during the tests, and must not override their reward.txt by writing a reward.json. */
async function findRewards(
  sandbox: Sandbox,
  directory: RewardDirectory,
  { entries, leftOut }: CollectedFiles,
  tests: ArchiveEntry[],
): Promise<ReturnType<typeof readRewards> & { planted: string[] }> {
  const findFile = async (path: string): Promise<ArchiveEntry[]> =>
    leftOut.length > 0
      ? downloadSmallFile(sandbox, path.replace(VERIFIER_LOGS_DIRECTORY, directory.path), path)
      : loadSourceFiles(entries.filter((entry) => entry.path === path));
  const [json, text] = await Promise.all([findFile(REWARD_JSON_PATH), findFile(REWARD_TEXT_PATH)]);
  const hasBothFiles = json.length > 0 && text.length > 0;
  if (hasBothFiles && hasReference(tests, "reward.txt") && !hasReference(tests, "reward.json"))
    return { ...readRewards(text), planted: [REWARD_JSON_PATH] };
  return { ...readRewards([...json, ...text]), planted: [] };
}

async function readTestOutput({ entries }: CollectedFiles): Promise<string> {
  const output = new CappedOutput(MAX_OUTPUT_BYTES);
  const file = entries.find(({ path }) => path === `${VERIFIER_LOGS_DIRECTORY}/${OUTPUT_FILE}`);
  if (file) for await (const chunk of openEntryStream(file)) output.pushChunk(chunk);
  return output.getText();
}

/** Exit status 0 without a reward file is a failure too, if `tests` name one: `if pytest; then echo 1 >…; fi`. */
function isFailureWithoutReward(result: VerifierResult, tests: ArchiveEntry[]): boolean {
  if ("rewards" in result) return false;
  if (result.exitCode !== 0) return !INVALID_SCRIPT_PATTERN.test(result.output);
  if (result.problem !== MISSING_REWARD_MESSAGE) return false;
  return hasReference(tests, "reward.txt") || hasReference(tests, "reward.json");
}

/**
 * Whether a program of the tests found /logs/verifier dangling, as one does that computes the path and has not inherited
 * the private directory's descriptor. Errors of the redirected scripts name the private path instead.
 */
function hasDanglingDirectoryError(rawOutput: string): boolean {
  return rawOutput
    .split("\n")
    .some((line) => line.includes(VERIFIER_LOGS_DIRECTORY) && DANGLING_ERROR_PATTERN.test(line));
}

async function runTests(
  sandbox: Sandbox,
  config: VerifierConfig,
  run: VerifierRun,
  isPrivate = run.hasOtherProcesses,
): Promise<VerifierResult> {
  const { containerClient, spec } = sandbox;
  const startTime = performance.now();
  const directory = isPrivate
    ? createPrivateRewardDirectory(isRootUser(config.user ?? spec.image.user))
    : createSharedRewardDirectory();
  const tests = directory
    .redirectTests(run.tests)
    .map((entry) => (entry.path === TEST_SCRIPT_PATH ? { ...entry, mode: 0o755 } : entry));
  const uploads = [
    ...run.restoreEntries,
    ...directory.entries,
    ...createEmptyDirectoryEntries(TESTS_DIRECTORY),
    ...tests,
  ];
  await (run.isControl ? uploadFilesThroughShell(sandbox, uploads) : containerClient.uploadFiles(uploads));
  const {
    timedOut,
    exitCode,
    output: shellOutput,
  } = await containerClient.runCommand(buildTestCommand(directory), config);
  const seconds = Math.round(performance.now() - startTime) / 1000;
  const { precedingOutput, entries } = parseInlineFiles(shellOutput);
  const files = entries
    ? {
        entries: prefixEntryPaths(VERIFIER_LOGS_DIRECTORY, entries),
        saved: prefixEntryPaths("verifier", entries),
        leftOut: [],
      }
    : await collectVerifierLogs(sandbox, run.spool, directory.path);
  const rawOutput = await readTestOutput(files);
  const output = rawOutput.replaceAll(directory.path, VERIFIER_LOGS_DIRECTORY) + precedingOutput;
  const facts = { exitCode, seconds, files, output };
  if (timedOut) return { ...facts, planted: [], problem: `test.sh took more than ${config.timeoutMs / 1000} s` };
  sandbox.reportResult(facts);
  const result = { ...facts, ...(await findRewards(sandbox, directory, files, tests)) };
  const hasReward = "rewards" in result && Object.values(result.rewards).some((value) => value > 0);
  if (isPrivate && !hasReward && hasDanglingDirectoryError(rawOutput)) return runTests(sandbox, config, run, false);
  const forgedPath =
    hasReward &&
    (await findForgedFile(sandbox, config, directory.path, { tests, hadOtherProcesses: run.hasOtherProcesses }));
  if (forgedPath) return { ...facts, planted: [forgedPath], rewards: { reward: 0 } };
  return { ...result, failedWithoutReward: isFailureWithoutReward(result, tests) };
}

/**
 * Installs and runs the tests, and reads their reward. The sandbox's processes are stopped afterwards. Throws on an
 * infrastructure error or a lost sandbox.
 */
export async function executeVerifier(
  sandbox: Sandbox,
  config: VerifierConfig,
  run: VerifierRun,
): Promise<VerifierResult> {
  try {
    return await runTests(sandbox, config, run);
  } catch (error) {
    if (!(error instanceof EngineRejectionError)) throw error;
    const problem = `test.sh could not be run (${error.message.trim()})`;
    return { problem, output: "", exitCode: -1, seconds: 0, files: mergeCollectedFiles([]), planted: [] };
  }
}
