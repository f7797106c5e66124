import type { Sandbox } from "../sandbox/sandbox.ts";
import type { HistoryPair, Observation } from "../trajectory/events.ts";

/** Two results have the same key if their exit codes and their output, ignoring cell numbers, are equal. */
function getResultKey([, observation]: HistoryPair): string {
  const { observation: kind, content, extras } = observation;
  const { exit_code, dropped_bytes }: Observation["extras"] = extras;
  return `${kind} ${exit_code} ${dropped_bytes} ${content.replace(/<cell \d+>/g, "")}`;
}

function isError([, { observation, content }]: HistoryPair): boolean {
  return observation === "error" || (observation === "run_ipython" && /^(Syntax|Indentation|Tab)Error:/m.test(content));
}

/** Whether the agent's last action equals one of its two preceding actions. Every kind of loop ends in such an action. */
function isLastActionRepeated(history: HistoryPair[]): boolean {
  const actions = history
    .slice(-6)
    .filter(([{ source }]) => source === "agent")
    .slice(-3)
    .map(([{ action, args }]) => action + JSON.stringify(args));
  const lastAction = actions.pop();
  return lastAction !== undefined && actions.includes(lastAction);
}

/** Detects equal actions with equal results, and three consecutive invalid actions. */
export function findLoop(history: HistoryPair[]): "stuck" | "invalid_actions" | undefined {
  const recent = history
    .slice(-12)
    .filter(([{ source }]) => source === "agent")
    .map((pair) => ({
      pair,
      kind: pair[0].action,
      action: pair[0].action + JSON.stringify(pair[0].args),
      result: getResultKey(pair),
    }));
  const getLastSteps = (count: number): typeof recent | undefined =>
    recent.length >= count ? recent.slice(-count) : undefined;
  const hasRepetition = (count: number, period: number): boolean | undefined =>
    getLastSteps(count)?.every(
      ({ action, result }, index, all) =>
        action === all[index % period]?.action && result === all[index % period]?.result,
    );

  if (getLastSteps(3)?.every(({ kind }) => kind === "null")) return "invalid_actions";
  const isRepeatedError = hasRepetition(3, 1) && getLastSteps(3)?.every(({ pair }) => isError(pair));
  const isRepeatedMessage = recent.at(-1)?.kind === "message" && hasRepetition(3, 1);
  return isRepeatedError || isRepeatedMessage || hasRepetition(4, 1) || hasRepetition(6, 2) ? "stuck" : undefined;
}

type JobMonitor = Pick<Sandbox, "getJobActivity">;

/** An idle server may be waiting for a timer or the network, so this many repetitions beside it count as polling. */
const MAX_IDLE_POLL_COUNT = 8;

/** Applies `findLoop` to one episode. Steps that repeat while a background job is running are polling, not a loop. */
export class LoopDetector {
  readonly #jobMonitor: JobMonitor | undefined;
  /** The index in the history of the first step that can be part of a loop. */
  #startIndex = 0;
  /** The number of consecutive repetitions during which only idle servers were running. */
  #idlePollCount = 0;

  /** `jobMonitor` is `undefined` if the episode has no sandbox. */
  constructor(jobMonitor: JobMonitor | undefined) {
    this.#jobMonitor = jobMonitor;
  }

  /** Call after every step. Returns the stop reason if the agent must be stopped. */
  async checkHistory(history: HistoryPair[]): Promise<ReturnType<typeof findLoop>> {
    if (findLoop(history) === "invalid_actions") return "invalid_actions";
    if (!isLastActionRepeated(history)) {
      this.#idlePollCount = 0;
      return undefined;
    }
    // Queried on every repetition, because the job may exit during the poll that would complete the loop.
    const activity = await this.#jobMonitor?.getJobActivity();
    this.#idlePollCount = activity === "idle_servers" ? this.#idlePollCount + 1 : 0;
    const isPolling =
      activity === "running" || (activity === "idle_servers" && this.#idlePollCount <= MAX_IDLE_POLL_COUNT);
    if (isPolling) this.#startIndex = history.length;
    return findLoop(history.slice(this.#startIndex));
  }
}
