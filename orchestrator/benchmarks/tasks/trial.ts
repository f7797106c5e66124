import { posix } from "node:path";
import { ProctorError } from "../../platform/errors.ts";
import { redactSecrets } from "../../platform/secrets.ts";
import { PRIVATE_DIRECTORY } from "../../sandbox/backend.ts";
import { type ArchiveEntry, prefixEntryPaths } from "../../sandbox/files/archive.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { getSolutionVariables, type StepPlan } from "./instance.ts";
import { createSharedRewardDirectory } from "./reward-directory.ts";
import { loadShellProfile } from "./shell-profile.ts";
import {
  AGENT_LOGS_DIRECTORY,
  createEmptyDirectoryEntries,
  getWorkingDirectory,
  initializeSandbox,
  TESTS_DIRECTORY,
  waitUntilHealthy,
} from "./startup.ts";
import { hasEntry } from "./task-files.ts";
import {
  type PreparedTests,
  prepareTests,
  type Verification,
  type VerificationContext,
  verifyInFreshSandbox,
  verifyInSharedSandbox,
} from "./verification.ts";
import { continueProcesses } from "./verifier.ts";

const SOLUTION_DIRECTORY = "/solution";
/** A file, so that the values do not appear in the recorded command. */
const SOLUTION_ENV_FILE = `${PRIVATE_DIRECTORY}/solution.env`;
export const SOLVE_COMMAND = `(. ${SOLUTION_ENV_FILE}; ${SOLUTION_DIRECTORY}/solve.sh)`;
const SETUP_SCRIPT = "setup.sh";
const MAX_QUOTED_LENGTH = 500;

export type StepOutcome = Verification & { killedServer: boolean };

/** One task in one sandbox, from its start to the reward of its last step. */
export class TaskTrial {
  readonly #sandbox: Sandbox;
  readonly #context: VerificationContext;
  /** Whether each step's solution is uploaded, as `SOLVE_COMMAND` requires. */
  readonly #isOracle: boolean;
  #step?: StepPlan;
  /** Set if the step's tests run in the agent's sandbox. */
  #preparedTests?: PreparedTests;

  constructor(sandbox: Sandbox, context: VerificationContext, isOracle: boolean) {
    this.#sandbox = sandbox;
    this.#context = context;
    this.#isOracle = isOracle;
  }

  /** Prepares the sandbox for the agent. Throws `ProctorError` (`setup_failed`) if a script or health check fails. */
  async beginStep(step: StepPlan): Promise<void> {
    const sandbox = this.#sandbox;
    const { plan } = this.#context;
    const { files, config, verifier } = step.definition;
    const entries = [...prefixEntryPaths(getWorkingDirectory(sandbox), files), ...this.#prepareSolution(step)];
    // The agent's processes may still run, so the network of the start returns only where a script needs it.
    if (hasEntry(files, SETUP_SCRIPT) || config.healthcheck) sandbox.setAllowedHosts(config.allowlists.start);
    if (this.#step) await this.#resetSandbox(this.#step, entries);
    else await initializeSandbox(sandbox, plan.definition.agent, plan, entries);
    this.#step = step;
    if (hasEntry(files, SETUP_SCRIPT)) await this.#runSetupScript();
    if (config.healthcheck) await waitUntilHealthy(sandbox.containerClient, config.healthcheck, plan);
    // As in Harbor, solve.sh runs without the profile.
    if (plan.loadsProfile && !this.#isOracle) await loadShellProfile(sandbox);
    this.#preparedTests = verifier ? undefined : await prepareTests(sandbox, step);
    sandbox.setAllowedHosts(config.allowlists.agent);
  }

  /** Ends the agent's phase and runs the tests. After the last step, the sandbox cannot be used. */
  async verifyStep(step: StepPlan): Promise<StepOutcome> {
    const sandbox = this.#sandbox;
    const context = this.#context;
    const killedServer = !context.plan.keepProcesses && (await sandbox.killAgentProcesses()).killedServer;
    const verification = await (this.#preparedTests
      ? verifyInSharedSandbox(sandbox, step, this.#preparedTests, context)
      : verifyInFreshSandbox(sandbox, step, context));
    return { ...verification, killedServer };
  }

  /** Stores the solution's variables in the sandbox, and returns the entries of its files. */
  #prepareSolution(step: StepPlan): ArchiveEntry[] {
    if (!this.#isOracle) return [];
    const variables = Object.entries(getSolutionVariables(this.#context.plan));
    const lines = variables.map(([name, value]) => `export ${quote(`${name}=${value}`)}\n`);
    this.#sandbox.uploadScript("solution.env", lines.join(""));
    return [
      ...createEmptyDirectoryEntries(SOLUTION_DIRECTORY),
      ...prefixEntryPaths(SOLUTION_DIRECTORY, step.definition.solution ?? []),
    ];
  }

  /** Removes the previous step's tests and reward, and uploads `entries`. */
  async #resetSandbox(previous: StepPlan, entries: ArchiveEntry[]): Promise<void> {
    const testEntries = [...createEmptyDirectoryEntries(TESTS_DIRECTORY), ...createSharedRewardDirectory().entries];
    const uploadedEntries = this.#preparedTests ? [...testEntries, ...entries] : entries;
    if (uploadedEntries.length > 0) await this.#sandbox.containerClient.uploadFiles(uploadedEntries);
    if (this.#preparedTests) await continueProcesses(this.#sandbox, previous.verifier);
  }

  /** The output goes to a file, which the processes that the script starts can keep open. */
  async #runSetupScript(): Promise<void> {
    const { containerClient, spec } = this.#sandbox;
    const { definition, secrets } = this.#context.plan;
    const log = `${AGENT_LOGS_DIRECTORY}/setup.log`;
    const script = quote(posix.join(getWorkingDirectory(this.#sandbox), SETUP_SCRIPT));
    const timeoutSeconds = definition.config.environment.build_timeout_sec;
    const { exitCode, timedOut, output } = await containerClient.runCommand(
      `bash ${script} </dev/null &>${log} || { status=$?; cat ${log}; exit $status; }`,
      { user: spec.user, timeoutMs: timeoutSeconds * 1000 },
    );
    if (exitCode === 0) return;
    const exitDescription = timedOut ? `took more than ${timeoutSeconds} s` : `ended with status ${exitCode}`;
    const outputTail = redactSecrets(output, secrets).trim().slice(-MAX_QUOTED_LENGTH);
    throw new ProctorError("setup_failed", `The step's ${SETUP_SCRIPT} ${exitDescription}.\n${outputTail}`.trim());
  }
}
