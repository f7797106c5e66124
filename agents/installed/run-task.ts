import type { AgentContext } from "../../orchestrator/environment/agent.ts";
import type { ProgramSession } from "../../orchestrator/environment/program-session.ts";
import { ModelProxy, type ProxyOptions } from "../../orchestrator/model/proxy/model-proxy.ts";
import type { ProxiedApi } from "../../orchestrator/model/proxy/proxied-request.ts";
import { Deadline } from "../../orchestrator/platform/deadline.ts";
import { ContextOverflowError } from "../../orchestrator/platform/errors.ts";
import type { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";
import type { StopReason } from "../../orchestrator/trajectory/record.ts";
import { type AgentInstallation, startAgentProcess } from "./agent-process.ts";
import { StepRecorder } from "./step-recorder.ts";

const TIME_LIMIT_POLL_MS = 100;
/** How long an agent may take to send its first request. */
const START_TIMEOUT_MS = 300_000;
/** How long an agent without a time limit may send no request. It ends a command that never returns. */
const IDLE_TIMEOUT_MS = 3_600_000;
/** SIGHUP, SIGINT, SIGKILL and SIGTERM, which the model's own command may send. Other signals are crashes. */
const KILLED_EXIT_CODES = [129, 130, 137, 143];
const CHECK_TASK = { instruction: "Reply with one word." };

type Outcome = { stopReason: StopReason } | { error: unknown };
/** What must follow the latest request or reply. Nothing must follow a reply without tool calls. */
type PendingEvent = "reply" | "tool_result" | undefined;

/** Returns why the result of an agent that has exited by itself is not a score, if it is not. */
export function findExitFailure(pendingEvent: PendingEvent, exitCode: number | undefined): string | undefined {
  if (exitCode === undefined || KILLED_EXIT_CODES.includes(exitCode)) return undefined;
  if (pendingEvent === "reply") return "exited before it got the reply to its last request";
  // Some agents end with a tool call and exit code 0.
  return pendingEvent && exitCode !== 0 ? "failed before it returned a tool call's result" : undefined;
}

/** Starts the agent, and stops it at its first request, which is not sent. Throws if it does not get that far. */
export async function checkAgentStart(
  installation: AgentInstallation,
  api: ProxiedApi,
  sandbox: Sandbox,
): Promise<void> {
  const { promise: requested, resolve } = Promise.withResolvers<boolean>();
  const admitRequest = (): boolean => {
    resolve(true);
    return false;
  };
  const proxy = new ModelProxy({
    api,
    model: { generate: () => Promise.reject(new Error("The start check sends no request.")) },
    hasNetwork: false,
    volatilePatterns: [],
    listener: { admitRequest, admitReply: () => false, onFatalError: () => resolve(false) },
    signal: new AbortController().signal,
  });
  const agent = await startAgentProcess(installation, sandbox, CHECK_TASK, proxy);
  using deadline = new Deadline(START_TIMEOUT_MS);
  deadline.signal.addEventListener("abort", () => resolve(false));
  const hasRequested = await Promise.race([requested, agent.ended.then(() => false)]);
  const exitCode = await agent.stopProcess();
  if (!hasRequested) throw agent.createError(`sent no ${api} request (exit code ${exitCode})`);
}

/** Runs the agent on one task. Its traffic through the proxy decides whether the result is a score. */
export async function runAgentTask(
  installation: AgentInstallation,
  api: ProxiedApi,
  { task, model, maxIterations, signal }: AgentContext,
  session: ProgramSession,
): Promise<StopReason> {
  if (!model) throw new Error("An installed agent needs the run's model.");
  const { sandbox } = session;
  const recorder = new StepRecorder(session);
  const stopped = Promise.withResolvers<void>();
  let outcome: Outcome | undefined;
  let hasRequested = false;
  let pendingEvent: PendingEvent;
  const stopAgent = (newOutcome: Outcome): false => {
    outcome ??= newOutcome;
    stopped.resolve();
    return false;
  };
  const listener: ProxyOptions["listener"] = {
    admitRequest({ toolResults, isAuxiliary }) {
      if (outcome) return false;
      // The agent's start-up time depends on the host alone.
      if (!hasRequested) session.restartTimer();
      hasRequested = true;
      if (!isAuxiliary) pendingEvent = "reply";
      recorder.recordResults(toolResults);
      return recorder.stepCount < maxIterations || stopAgent({ stopReason: "max_iterations" });
    },
    admitReply(reply, { isAuxiliary }) {
      if (outcome) return false;
      if (session.getRemainingMs() <= 0) return stopAgent({ stopReason: "time_limit" });
      recorder.recordReply(reply, isAuxiliary);
      if (!isAuxiliary) pendingEvent = reply.toolCalls.length > 0 ? "tool_result" : undefined;
      return true;
    },
    onFatalError: (error) => void stopAgent({ error }),
  };
  const volatilePatterns = installation.definition.volatile_text.map((source) => new RegExp(source, "g"));
  const hasNetwork = sandbox.spec.network !== "none" && !sandbox.spec.allowedHosts;
  const proxy = new ModelProxy({ api, model, hasNetwork, volatilePatterns, listener, signal });
  const agent = await startAgentProcess(installation, sandbox, task, proxy);
  const startTime = performance.now();
  const getRemainingMs = (): number => {
    if (!hasRequested) return startTime + START_TIMEOUT_MS - performance.now();
    const remainingMs = session.getRemainingMs();
    return Number.isFinite(remainingMs) ? remainingMs : proxy.lastResponseTime + IDLE_TIMEOUT_MS - performance.now();
  };
  // The time that a request has waited for a rate limit is refunded only when it ends.
  const timer = setInterval(() => {
    if (getRemainingMs() <= 0 && !proxy.hasRequestsInFlight) stopAgent({ stopReason: "time_limit" });
  }, TIME_LIMIT_POLL_MS);
  await Promise.race([stopped.promise, agent.ended]).catch((error) => stopAgent({ error }));
  clearInterval(timer);
  const isSelfStopped = !outcome;
  const result = outcome ?? { stopReason: "finished" };
  stopAgent(result);
  const exitCode = await agent.stopProcess();
  await proxy.waitForRequests();
  const failure = proxy.unresolvedFailure;
  recorder.flushSteps(isSelfStopped && !failure);
  session.saveLogs(await agent.readLogs());
  if ("error" in result) throw result.error;
  await sandbox.assertAlive();
  if (!hasRequested) throw agent.createError(`sent no ${api} request (exit code ${exitCode})`);
  // An agent that has filled the context window is scored as it stands, unless the task alone does not fit.
  if (failure instanceof ContextOverflowError && recorder.stepCount > 0) return "context_overflow";
  if (failure) throw failure;
  if (isSelfStopped && recorder.stepCount === 0)
    throw agent.createError(`exited before its first reply (exit code ${exitCode})`);
  const exitFailure = isSelfStopped && findExitFailure(pendingEvent, exitCode);
  if (exitFailure) throw agent.createError(`${exitFailure} (exit code ${exitCode})`);
  return result.stopReason;
}
