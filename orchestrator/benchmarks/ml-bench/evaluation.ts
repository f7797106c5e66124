import { type CommandResult, FileError, type Sandbox } from "../../sandbox/sandbox.ts";
import { truncateText } from "../../sandbox/shell/output.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { type Evidence, EXIT_NOT_STARTED, type ScriptInvocation, startTracer, type Tracer } from "./tracer.ts";

/** The tracer enforces the time limit. It is considered hung after this additional delay. */
const TRACER_GRACE_MS = 60_000;
const MAX_SCRIPT_BYTES = 100_000;
const EXIT_MISSING = 127;
const EXIT_TIMEOUT = 124;
const EXIT_KILLED = 137;
const INTERRUPT_MARKER = "KeyboardInterrupt";

export interface ScriptEvaluation {
  /** Absent when there is no run.sh. */
  script?: string;
  exitCode: number;
  output: string;
  timedOut: boolean;
  seconds: number;
  /** Whether the full output contained "KeyboardInterrupt", including any truncated part. */
  interrupted: boolean;
  killedTracer?: boolean;
  evidence: Evidence;
}

/** OpenHands' published rule. */
export function isSuccess({ exitCode, interrupted }: ScriptEvaluation): boolean {
  return exitCode === 0 || exitCode === EXIT_TIMEOUT || interrupted;
}

async function runAndDetectInterrupt(
  sandbox: Sandbox,
  command: string,
  timeoutMs: number,
): Promise<CommandResult & { interrupted: boolean }> {
  let interrupted = false;
  let tail = "";
  const scanOutput = (chunk: Buffer): void => {
    const text = tail + chunk.toString("latin1");
    interrupted ||= text.includes(INTERRUPT_MARKER);
    tail = text.slice(-INTERRUPT_MARKER.length);
  };
  return { ...(await sandbox.runClean(command, { timeoutMs, onOutput: scanOutput })), interrupted };
}

type ScriptRun = Omit<ScriptEvaluation, "script">;

async function runUntraced(sandbox: Sandbox, invocation: ScriptInvocation, unavailable: string): Promise<ScriptRun> {
  const { path, setupCommand, timeoutMs } = invocation;
  const startTime = performance.now();
  const result = await runAndDetectInterrupt(sandbox, `${setupCommand} && exec bash ${quote(path)}`, timeoutMs);
  const seconds = (performance.now() - startTime) / 1000;
  return { ...result, exitCode: result.timedOut ? EXIT_TIMEOUT : result.exitCode, seconds, evidence: { unavailable } };
}

async function runTraced(sandbox: Sandbox, invocation: ScriptInvocation, tracer: Tracer): Promise<ScriptRun> {
  const result = await runAndDetectInterrupt(sandbox, tracer.command, invocation.timeoutMs + TRACER_GRACE_MS);
  if (result.exitCode === EXIT_NOT_STARTED && !result.timedOut)
    return runUntraced(sandbox, invocation, "the agent killed or disabled the tracer");
  const { output, interrupted } = result;
  const evidence = await tracer.readEvidence();
  if (!evidence) {
    const unavailable = "the tracer was killed";
    const killed = { exitCode: EXIT_KILLED, timedOut: false, seconds: 0, killedTracer: true };
    return { ...killed, output, interrupted, evidence: { unavailable } };
  }
  if ("unavailable" in evidence) return runUntraced(sandbox, invocation, evidence.unavailable);
  const { status, seconds } = evidence;
  if (status === null) sandbox.reportTimeout(invocation.timeoutMs);
  return { exitCode: status ?? EXIT_TIMEOUT, output, timedOut: status === null, seconds, interrupted, evidence };
}

/**
 * Starts the tracer, which must precede the agent's first action. Returns a function that runs the script in a clean
 * shell; the caller first kills the agent's processes.
 */
export async function prepareEvaluation(
  sandbox: Sandbox,
  invocation: ScriptInvocation,
): Promise<() => Promise<ScriptEvaluation>> {
  const tracer = await startTracer(sandbox, invocation);
  return async () => {
    let script: string;
    try {
      script = truncateText((await sandbox.readFile(invocation.path)).toString(), MAX_SCRIPT_BYTES);
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      const missing = { exitCode: EXIT_MISSING, timedOut: false, seconds: 0, interrupted: false };
      return { ...missing, output: error.message, evidence: { unavailable: error.message } };
    }
    const run =
      "unavailable" in tracer
        ? await runUntraced(sandbox, invocation, tracer.unavailable)
        : await runTraced(sandbox, invocation, tracer);
    sandbox.reportResult(run);
    return { script, ...run };
  };
}
