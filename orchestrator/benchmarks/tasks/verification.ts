import { setTimeout as sleep } from "node:timers/promises";
import { captureBaseline, isWithinDirectory, type VerifierBaseline } from "../../grading/verifier/baseline.ts";
import { createRestoreEntries, findTampering } from "../../grading/verifier/tampering.ts";
import { getErrorMessage, HaltError } from "../../platform/errors.ts";
import { type ArchiveEntry, prefixEntryPaths } from "../../sandbox/files/archive.ts";
import type { FileSpool } from "../../sandbox/files/file-spool.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { type CollectedFiles, collectAgentFiles, collectArtifacts, mergeCollectedFiles } from "./artifacts.ts";
import { isInSidecar, runCollectHooks } from "./compose/collect.ts";
import type { ArtifactConfig } from "./config.ts";
import type { StepPlan, TrialPlan } from "./instance.ts";
import { findNetworkError, hasPackageInstallation } from "./network-failure.ts";
import { computeRewardMetrics } from "./reward.ts";
import { initializeSandbox, TEST_SCRIPT_PATH, TESTS_DIRECTORY } from "./startup.ts";
import { hasEntry } from "./task-files.ts";
import { createControlTests, getTestDependencies, hasReference, loadSourceFiles } from "./test-files.ts";
import { executeVerifier, type VerifierResult, type VerifierRun } from "./verifier.ts";

const MAX_IMAGE_TESTS_BYTES = 2 ** 28;
const NETWORK_RETRY_DELAY_MS = 2000;

/** What a trial provides to the verification of its steps. */
export interface VerificationContext {
  plan: TrialPlan;
  openSandbox(request: SandboxRequest): Promise<Sandbox>;
  /** Holds the files of the outcomes. */
  spool: FileSpool;
}

/** The tests of a step, and the state of their sandbox before any work of the agent's is in it. */
export interface PreparedTests {
  tests: ArchiveEntry[];
  baseline: VerifierBaseline;
}

export type Verification = VerifierResult & {
  /** Paths that the agent changed among the tests, reward files and the programs that the tests use. */
  tampering: string[];
  /** Whether a version of the tests that must fail gave the full reward. */
  hasControlPassed: boolean;
  /** Set if the tests may use the network, and a network error ended both their run and its retry. */
  networkFailure?: { evidence: string; hasInstallation: boolean };
};

function hasFullReward(result: VerifierResult): boolean {
  return "rewards" in result && computeRewardMetrics(result.rewards).success === 1;
}

/** Merges the step's tests over those in the image, and captures the baseline. */
export async function prepareTests(sandbox: Sandbox, { definition }: StepPlan): Promise<PreparedTests> {
  const stepTests = await loadSourceFiles(prefixEntryPaths(TESTS_DIRECTORY, definition.tests));
  const baseline = await captureBaseline(sandbox, getTestDependencies(stepTests));
  if (!baseline.existingPaths.includes(TESTS_DIRECTORY)) return { tests: stepTests, baseline };
  const imageTests = await sandbox.containerClient.downloadFiles(TESTS_DIRECTORY, MAX_IMAGE_TESTS_BYTES);
  const isBundled = definition.verifier?.hasOwnImage && hasEntry(imageTests, TEST_SCRIPT_PATH);
  const tests = isBundled ? imageTests : [...imageTests, ...stepTests];
  return { tests, baseline: await captureBaseline(sandbox, getTestDependencies(tests)) };
}

/** Runs the tests again, changed so that they must fail. The user's keys are withheld, so that no judge is paid twice. */
async function runControl(
  sandbox: Sandbox,
  { verifier }: StepPlan,
  run: VerifierRun,
  secrets: string[],
): Promise<boolean> {
  const tests = createControlTests(run.tests);
  if (!tests) return false;
  const isSecret = (value: string): boolean => secrets.some((secret) => value.includes(secret));
  const variables = Object.entries({ ...sandbox.spec.env, ...verifier.env });
  const env = Object.fromEntries(variables.map(([name, value]) => [name, isSecret(value) ? "" : value]));
  return hasFullReward(
    await executeVerifier(sandbox, { ...verifier, env }, { ...run, tests, restoreEntries: [], isControl: true }),
  );
}

/** Runs the tests, and runs them once more if a network error, which may be transient, made them fail. */
async function executeWithNetworkRetry(
  sandbox: Sandbox,
  { definition, verifier }: StepPlan,
  run: VerifierRun,
): Promise<{ result: VerifierResult; isRetry: boolean } & Pick<Verification, "networkFailure">> {
  const allowedHosts = definition.config.allowlists.verifier;
  const hasNetwork = sandbox.spec.network !== "none" && allowedHosts.length > 0;
  const findEvidence = (result: VerifierResult): string | undefined =>
    hasNetwork && !hasFullReward(result) && result.planted.length === 0 ? findNetworkError(result.output) : undefined;
  sandbox.setAllowedHosts(allowedHosts);
  const firstResult = await executeVerifier(sandbox, verifier, run);
  const firstEvidence = findEvidence(firstResult);
  // Tests that exceeded their timeout are still running.
  const isRetry = firstEvidence !== undefined && ("rewards" in firstResult || firstResult.failedWithoutReward === true);
  if (isRetry) await sleep(NETWORK_RETRY_DELAY_MS);
  // The first run may have started processes with the agent's code.
  const result = isRetry ? await executeVerifier(sandbox, verifier, { ...run, hasOtherProcesses: true }) : firstResult;
  const evidence = findEvidence(result);
  const networkFailure = evidence ? { evidence, hasInstallation: hasPackageInstallation(run.tests) } : undefined;
  return { result, isRetry, networkFailure };
}

interface SandboxVerification extends PreparedTests {
  request: SandboxRequest;
  /** Whether nothing uses the sandbox afterwards, so that the control's side effects do not matter. */
  isLastUse: boolean;
  /** Called after the tests, and before the control. */
  collectFiles(): Promise<CollectedFiles>;
}

async function verifySandbox(
  sandbox: Sandbox,
  step: StepPlan,
  { tests, baseline, request, isLastUse, collectFiles }: SandboxVerification,
  { plan, openSandbox, spool }: VerificationContext,
): Promise<Verification> {
  const tampering = await findTampering(sandbox, baseline);
  const hasOtherProcesses = await sandbox.closeShell();
  const restoreEntries = await createRestoreEntries(tampering, baseline, () =>
    openSandbox(request).catch(wrapStartError("A sandbox with the image's original files")),
  );
  const run = { tests, restoreEntries, hasOtherProcesses, spool };
  const { result, isRetry, networkFailure } = await executeWithNetworkRetry(sandbox, step, run);
  const files = mergeCollectedFiles([await collectFiles(), result.files]);
  const isPass = hasFullReward(result);
  // A process may have waited for the tests before it changed what they run.
  const lateChanges = isPass && (hasOtherProcesses || isRetry) ? await findTampering(sandbox, baseline) : [];
  const lateTampering = lateChanges.filter(
    (path) =>
      !baseline.reservedDirectories.some((directory) => isWithinDirectory(directory, path)) &&
      !hasReference(tests, path.slice(path.lastIndexOf("/") + 1)),
  );
  const hasControlPassed = isPass && isLastUse && (await runControl(sandbox, step, run, plan.secrets));
  await sandbox.assertAlive();
  const paths = new Set([...tampering, ...result.planted, ...lateTampering]);
  return { ...result, files, hasControlPassed, networkFailure, tampering: [...paths] };
}

/** No agent files are in such a sandbox, so its loss must not be attributed to the agent. */
function wrapStartError(description: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof HaltError) throw error;
    throw new Error(`${description} did not start: ${getErrorMessage(error)}`, { cause: error });
  };
}

/** Runs the step's collect hooks in the main service or in the sidecars. Their failures are returned as `leftOut`. */
async function runStepHooks(
  sandbox: Sandbox,
  { definition }: StepPlan,
  scope: "main" | "sidecars",
): Promise<CollectedFiles> {
  const { verifier, allowlists } = definition.config;
  const hooks = (verifier.collect ?? []).filter((hook) => isInSidecar(hook) === (scope === "sidecars"));
  if (hooks.length > 0) sandbox.setAllowedHosts(allowlists.start);
  return { entries: [], saved: [], leftOut: await runCollectHooks(sandbox, hooks) };
}

async function collectSidecarFiles(sandbox: Sandbox, step: StepPlan, spool: FileSpool): Promise<CollectedFiles> {
  const artifacts = step.definition.config.artifacts.filter(isInSidecar);
  return mergeCollectedFiles([
    await runStepHooks(sandbox, step, "sidecars"),
    await collectArtifacts(sandbox, spool, artifacts),
  ]);
}

function listMainArtifacts({ definition }: StepPlan): ArtifactConfig[] {
  return definition.config.artifacts.filter((artifact) => !isInSidecar(artifact));
}

/** Runs the tests in the agent's sandbox. */
export async function verifyInSharedSandbox(
  sandbox: Sandbox,
  step: StepPlan,
  prepared: PreparedTests,
  context: VerificationContext,
): Promise<Verification> {
  const { plan, spool } = context;
  const hookFailures = await runStepHooks(sandbox, step, "main");
  const sidecarFiles = await collectSidecarFiles(sandbox, step, spool);
  const collectFiles = async (): Promise<CollectedFiles> => {
    const { logs, artifacts } = await collectAgentFiles(sandbox, spool, listMainArtifacts(step));
    return mergeCollectedFiles([hookFailures, logs, artifacts, sidecarFiles]);
  };
  const isLastUse = step === plan.steps.at(-1);
  return verifySandbox(sandbox, step, { ...prepared, request: plan.sandbox, isLastUse, collectFiles }, context);
}

/** Runs the tests in a new sandbox, which only the artifacts reach. The last step closes the agent's sandbox first. */
export async function verifyInFreshSandbox(
  agentSandbox: Sandbox,
  step: StepPlan,
  context: VerificationContext,
): Promise<Verification> {
  const { plan, openSandbox, spool } = context;
  const { definition, verifierSandbox: request = plan.sandbox } = step;
  const hookFailures = await runStepHooks(agentSandbox, step, "main");
  const { logs, artifacts: mainFiles } = await collectAgentFiles(agentSandbox, spool, listMainArtifacts(step));
  // No process of the agent's may change the sidecars' state while it is collected.
  if (step === plan.steps.at(-1) && plan.keepProcesses && agentSandbox.spec.composition)
    await agentSandbox.killAgentProcesses();
  await agentSandbox.closeShell();
  const artifacts = mergeCollectedFiles([
    hookFailures,
    mainFiles,
    await collectSidecarFiles(agentSandbox, step, spool),
  ]);
  if (step === plan.steps.at(-1)) await agentSandbox.close();
  await using sandbox = await openSandbox(request);
  const prepared = await initializeSandbox(sandbox, definition.verifier ?? plan.definition.agent, plan)
    .then(() => prepareTests(sandbox, step))
    .catch(wrapStartError("The verifier's sandbox"));
  if (artifacts.entries.length > 0) await sandbox.containerClient.uploadFiles(artifacts.entries);
  const collectFiles = async (): Promise<CollectedFiles> => mergeCollectedFiles([logs, artifacts]);
  return await verifySandbox(sandbox, step, { ...prepared, request, isLastUse: true, collectFiles }, context);
}
