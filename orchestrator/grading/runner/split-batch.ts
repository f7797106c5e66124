import type { CallBatch, CallResult, ExecutionResult } from "./calls.ts";
import type { FunctionRunner } from "./runner.ts";

/** A process that has run for less time is not worth a second one. */
const MIN_SPLIT_SECONDS = 0.05;

type BatchRunner = Pick<FunctionRunner, "runBatch" | "hasIdleCore">;

/** The calls in [`start`, `end`), which one process makes. */
interface Segment {
  start: number;
  end: number;
  /** The process's time so far. */
  seconds: number;
  /** The results that wait for those of earlier segments, each with the process's time when it arrived. */
  pendingResults: { result: CallResult; seconds: number }[];
  execution?: Promise<ExecutionResult>;
  next?: Segment;
}

class SplitExecution {
  readonly #runner: BatchRunner;
  readonly #calls: CallBatch;
  /** The segment whose results are being delivered. */
  #current: Segment;
  #deliveredCount = 0;
  /** The time of the segments before `#current`. */
  #earlierSeconds = 0;
  /** Once set, every process is killed. */
  #end?: ExecutionResult["end"];

  constructor(runner: BatchRunner, calls: CallBatch) {
    this.#runner = runner;
    this.#calls = calls;
    this.#current = this.#startSegment(0, calls.inputs.length);
  }

  async collectResults(): Promise<ExecutionResult> {
    try {
      for (;;) {
        this.#deliverResults();
        const execution = await (this.#current.execution as Promise<ExecutionResult>);
        const { end, next } = this.#current;
        this.#earlierSeconds += execution.seconds;
        if (this.#end || this.#deliveredCount < end || !next) {
          const totals = { finished: this.#deliveredCount, seconds: this.#earlierSeconds };
          return { ...execution, ...totals, end: this.#end ?? execution.end };
        }
        this.#current = next;
      }
    } finally {
      this.#end ??= "stopped";
    }
  }

  #startSegment(start: number, end: number, next?: Segment): Segment {
    const { inputs, callSeconds, onCompiled } = this.#calls;
    const segment: Segment = { start, end, next, seconds: 0, pendingResults: [] };
    segment.execution = this.#runner.runBatch({
      ...this.#calls,
      inputs: inputs.slice(start, end),
      callSeconds: callSeconds && ((index, stateless) => callSeconds(start + index, stateless)),
      onCompiled: start === 0 ? onCompiled : undefined,
      onTick: (seconds, { finished, stateless }) => {
        segment.seconds = seconds;
        if (!this.#deliverResults()) return false;
        if (stateless && seconds > MIN_SPLIT_SECONDS && this.#runner.hasIdleCore) this.#splitSegment(segment, finished);
        return true;
      },
      onResult: (result, index) => {
        segment.pendingResults.push({ result, seconds: segment.seconds });
        return this.#deliverResults() && (!segment.next || start + index + 1 < segment.end);
      },
    });
    // A sandbox error matters only if the segment's results are needed.
    segment.execution.catch(() => {});
    return segment;
  }

  #splitSegment(segment: Segment, finishedCount: number): void {
    const middle = Math.ceil((segment.start + finishedCount + segment.end) / 2);
    if (middle >= segment.end) return;
    segment.next = this.#startSegment(middle, segment.end, segment.next);
    segment.end = middle;
  }

  /** Returns whether the batch continues. */
  #deliverResults(): boolean {
    const remainingSeconds = this.#calls.totalSeconds - this.#earlierSeconds;
    for (const { result, seconds } of this.#current.pendingResults.splice(0)) {
      if (this.#end || seconds > remainingSeconds) break;
      if (!this.#calls.onResult(result, this.#deliveredCount++)) this.#end = "stopped";
    }
    if (this.#current.seconds > remainingSeconds) this.#end ??= "overrun";
    return !this.#end;
  }
}

/**
 * Like `runner.runBatch`, but while a core is idle, another process takes the later half of a stateless program's
 * remaining calls. Results arrive in order and `totalSeconds` limits the sum, so the outcome is that of one process.
 */
export function runSplitBatch(runner: BatchRunner, calls: CallBatch): Promise<ExecutionResult> {
  return new SplitExecution(runner, calls).collectResults();
}
