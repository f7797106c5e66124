import { PRIVATE_DIRECTORY } from "../../sandbox/backend.ts";
import type { CommandResult, Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { END_MARKER, EXIT_CODE_MARKER, START_MARKER } from "./log-grading.ts";
import { REPOSITORY_DIRECTORY } from "./settings.ts";

export const PATCH_PATH = "/tmp/patch.diff";
const SCRIPT_PATH = "/eval.sh";
const VARIABLES_PATH = `${PRIVATE_DIRECTORY}/test-variables.sh`;
const BACKUP_DIRECTORY = "/tmp/proctor-original";
const MAX_LOG_BYTES = 64 * 2 ** 20;
/** Proctor sets these in a sandbox, and the harness does not. They change buffering and encodings, and so the log. */
const SANDBOX_VARIABLES = ["PYTHONUNBUFFERED", "LANG", "TERM", "PAGER", "DEBIAN_FRONTEND"];
/** The harness's commands, in its order. */
const APPLY_COMMANDS = [
  "git apply --verbose",
  "git apply --verbose --3way",
  "git apply --verbose --reject",
  "patch --batch --forward --fuzz=5 -p1 -i",
];

export interface Evaluation {
  /** `log` is the output of the apply commands if the status is `patch_rejected`, and otherwise the script's. */
  status: "completed" | "patch_rejected" | "timeout";
  log: string;
  seconds: number;
}

/** The script exits with 0 if the patch in `PATCH_PATH` applies, or is applied already. */
export function buildApplyScript(): string {
  const attempts = APPLY_COMMANDS.map((command) => `${command} ${PATCH_PATH} && exit 0`);
  return `cd ${REPOSITORY_DIRECTORY}
${attempts.join("\ngit checkout -- .; git clean -fd\n")}
git apply --check --reverse ${PATCH_PATH}`;
}

/** Splits a row's script at its markers. Returns `undefined` if it lacks them. */
function splitEvalScript(script: string): { setup: string; tests: string } | undefined {
  const lines = script.split("\n");
  const startIndex = lines.findLastIndex((line) => line.includes(START_MARKER));
  const endIndex = lines.findLastIndex((line) => line.includes(END_MARKER));
  if (startIndex < 0 || endIndex < startIndex) return undefined;
  const exitCodeLines = [
    "SWEBENCH_TEST_EXIT_CODE=$?",
    lines[endIndex],
    `echo "${EXIT_CODE_MARKER}: $SWEBENCH_TEST_EXIT_CODE"`,
  ];
  return {
    setup: lines.slice(0, startIndex).join("\n"),
    tests: [...lines.slice(startIndex, endIndex), ...exitCodeLines].join("\n"),
  };
}

/**
 * Returns a row's script as it is run. It prints the tests' exit code, as the harness does, and saves its variables for
 * `rerunTests`. It ends after the tests, because the remaining lines only restore the test files.
 */
export function buildEvalScript(script: string): string {
  const parts = splitEvalScript(script);
  return parts ? `${parts.setup}\n{ export -p >${VARIABLES_PATH}; } 2>/dev/null\n${parts.tests}\n` : script;
}

/** Standard error is merged inside the sandbox, so the markers and the results stay in order. */
async function runScript(sandbox: Sandbox, script: string, timeoutMs: number): Promise<Evaluation> {
  await sandbox.writeFile(SCRIPT_PATH, script);
  const imageVariables = sandbox.spec.image.env;
  const removals = SANDBOX_VARIABLES.filter((name) => !(name in imageVariables)).map((name) => `-u ${name}`);
  const chunks: Buffer[] = [];
  let byteCount = 0;
  const onOutput = (chunk: Buffer): void => {
    byteCount += chunk.length;
    if (byteCount <= MAX_LOG_BYTES) chunks.push(chunk);
  };
  const startTime = performance.now();
  const command = `cd ${REPOSITORY_DIRECTORY} && exec env ${removals.join(" ")} bash ${SCRIPT_PATH}`;
  const { timedOut } = await sandbox.runClean(command, { timeoutMs, onOutput });
  const seconds = Math.round(performance.now() - startTime) / 1000;
  return { status: timedOut ? "timeout" : "completed", log: Buffer.concat(chunks).toString(), seconds };
}

/** Applies `patch`, and then gives `keptPaths` their contents from before it. */
async function applyPatch(sandbox: Sandbox, patch: string, keptPaths: string[]): Promise<CommandResult> {
  await sandbox.writeFile(PATCH_PATH, patch);
  if (keptPaths.length === 0) return sandbox.runClean(buildApplyScript());
  const paths = keptPaths.map(quote).join(" ");
  return sandbox.runClean(`cd ${REPOSITORY_DIRECTORY} && mkdir ${BACKUP_DIRECTORY} || exit
cp -a --parents -t ${BACKUP_DIRECTORY} -- ${paths} 2>/dev/null
(${buildApplyScript()}) || exit
rm -rf -- ${paths} && cp -a ${BACKUP_DIRECTORY}/. .`);
}

export interface EvaluationRequest {
  patch: string;
  script: string;
  timeoutMs: number;
  /** The files whose changes are undone before the script runs. */
  keptPaths?: string[];
}

/** Applies a patch in a new sandbox of the row's image, and runs the row's script. */
export async function evaluatePatch(sandbox: Sandbox, request: EvaluationRequest): Promise<Evaluation> {
  const { exitCode, timedOut, output } = await applyPatch(sandbox, request.patch, request.keptPaths ?? []);
  if (exitCode !== 0 || timedOut) return { status: "patch_rejected", log: output, seconds: 0 };
  return runScript(sandbox, buildEvalScript(request.script), request.timeoutMs);
}

/** After `evaluatePatch`, runs only the script's test command again, without pytest's tracebacks. */
export function rerunTests(sandbox: Sandbox, { script, timeoutMs }: EvaluationRequest): Promise<Evaluation> {
  const setup = `source ${VARIABLES_PATH}; cd "$PWD"; export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --tb=no"; set -x`;
  return runScript(sandbox, `${setup}\n${splitEvalScript(script)?.tests ?? ""}\n`, timeoutMs);
}
