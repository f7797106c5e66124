import type { ArchiveEntry } from "../../sandbox/files/archive.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { REWARD_TEXT_PATH } from "./reward.ts";
import { INTERNAL_COMMAND_TIMEOUT_MS, TEST_SCRIPT_PATH } from "./startup.ts";
import { downloadSmallFile, getSourceText } from "./test-files.ts";

const WATCH_SECONDS = 0.5;
const CHANGED_EXIT_CODE = 7;

async function isScriptReplaced(sandbox: Sandbox, tests: ArchiveEntry[]): Promise<boolean> {
  const uploaded = tests.findLast(({ path }) => path === TEST_SCRIPT_PATH);
  const uploadedText = uploaded && getSourceText(uploaded);
  if (!uploadedText) return false;
  const [current] = await downloadSmallFile(sandbox, TEST_SCRIPT_PATH, TEST_SCRIPT_PATH);
  return current !== undefined && getSourceText(current) !== uploadedText;
}

/** Sets the reward to 0, lets the stopped processes run briefly, and returns whether one of them has changed it. */
async function isRewardRewritten({ containerClient }: Sandbox, directory: string, user?: string): Promise<boolean> {
  const { exitCode } = await containerClient.runCommand(
    `cd ${directory} && echo 0 >reward.txt && : >reward.json || exit 0
kill -CONT -1; read -t ${WATCH_SECONDS} <> <(:); kill -STOP -1
[[ $(<reward.txt) == 0 && ! -s reward.json ]] || exit ${CHANGED_EXIT_CODE}`,
    { user, timeoutMs: INTERNAL_COMMAND_TIMEOUT_MS },
  );
  return exitCode === CHANGED_EXIT_CODE;
}

/**
 * Returns the path through which a process that has outlived the tests decided their reward, if any. Such a process may
 * have been started by the agent's code while the tests ran it. Call it after the reward in `directory` has been read.
 */
export async function findForgedFile(
  sandbox: Sandbox,
  { user }: { user?: string },
  directory: string,
  { tests, hadOtherProcesses }: { tests: ArchiveEntry[]; hadOtherProcesses: boolean },
): Promise<string | undefined> {
  if (hadOtherProcesses && (await isScriptReplaced(sandbox, tests))) return TEST_SCRIPT_PATH;
  const hasOtherProcesses = await sandbox.closeShell();
  return hasOtherProcesses && (await isRewardRewritten(sandbox, directory, user)) ? REWARD_TEXT_PATH : undefined;
}
