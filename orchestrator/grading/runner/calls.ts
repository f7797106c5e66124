import { constants } from "node:os";
import { encodeValue } from "../values/marshal.ts";
import { createRunnerDecoder, type GraderWorker } from "./grader-worker.ts";

/** A larger value is returned as its size and digest. */
export const MAX_VALUE_BYTES = 2 ** 14;
const RESULT_HEADER_BYTES = 9;
const MAX_ERROR_BYTES = 2000;

/** Sequential calls of one function in a new process. Times are CPU time plus sleep, in seconds. */
export interface CallBatch {
  program: string;
  /** The first of these names that the program defines is called. */
  entryPoints: string[];
  /** One encoded argument list per call. */
  inputs: Buffer[];
  /** The limit for the program's top-level statements and all calls together. */
  totalSeconds: number;
  callSeconds?(index: number, stateless: boolean): number;
  maxValueBytes?: number;
  /** Requests each result's `seconds`. That value is reported by the program's process, so it is untrusted. */
  timed?: boolean;
  /** Runs exclusively, after all other batches have finished. */
  alone?: boolean;
  /**
   * Receives a fingerprint that is equal for programs that differ only in comments and formatting. Returning `false`
   * kills the process.
   */
  onCompiled?(fingerprint: string): boolean;
  /** Receives the process's time several times per second. Returning `false` kills the process. */
  onTick?(seconds: number, progress: Pick<ExecutionResult, "finished" | "stateless">): boolean;
  /** Returning `false` kills the process. Otherwise the calls continue, even after an exception. It must not throw. */
  onResult(result: CallResult, index: number): boolean;
}

export type CallResult =
  /** `converted` when the value had another type, such as a subclass or one of NumPy's. */
  | { bytes: Buffer; converted: boolean; seconds: number; error?: undefined }
  /** The exception's type and message. */
  | { error: string };

export interface ExecutionResult {
  /**
   * `unloadable`: a top-level statement raised. `slow`: a call exceeded `callSeconds`. `overrun`: the batch exceeded
   * `totalSeconds`. `killed`: the process received SIGKILL or SIGTERM, as from an OOM killer. `crash`: it ended in any
   * other way before its last result.
   */
  end: "done" | "stopped" | "unloadable" | "slow" | "overrun" | "killed" | "crash";
  error?: string;
  /** The number of results, which is also the index of the call in progress. */
  finished: number;
  loaded: boolean;
  /** No call can affect another, so their order does not matter. */
  stateless: boolean;
  /** Total duration of the completed calls. */
  seconds: number;
}

function describeStatus(status: number): string {
  const signal = Object.entries(constants.signals).find(([, number]) => number === (status & 0x7f))?.[0];
  return signal ? `The process was ended by ${signal}.` : `The process exited early, with status ${status >> 8}.`;
}

/** Handles one process's messages and enforces its time limits. */
class ExecutionMonitor {
  readonly state: Omit<ExecutionResult, "end"> & Partial<ExecutionResult> = {
    finished: 0,
    loaded: false,
    stateless: false,
    seconds: 0,
  };
  readonly #calls: CallBatch;
  readonly #frames = createRunnerDecoder(RESULT_HEADER_BYTES);
  #hasProgressed = false;

  constructor(calls: CallBatch) {
    this.#calls = calls;
  }

  handleMessage(kind: string, content: Buffer): boolean {
    if (kind === "F")
      return this.#calls.onCompiled?.(content.toString("base64")) !== false || this.#endExecution("stopped");
    if (kind === "T") return this.#handleTick(content.readDoubleLE());
    this.#hasProgressed = true;
    return this.#frames.pushChunk(content, (result, bytes, data, offset) =>
      this.#handleResult(String.fromCharCode(result), bytes, data.readFloatLE(offset + 5)),
    );
  }

  #endExecution(end: ExecutionResult["end"], error?: string): false {
    Object.assign(this.state, { end, error });
    return false;
  }

  #handleTick(seconds: number): boolean {
    const { state } = this;
    if (this.#hasProgressed) state.seconds = seconds;
    this.#hasProgressed = false;
    if (this.#calls.onTick?.(seconds, state) === false) return this.#endExecution("stopped");
    if (seconds > this.#calls.totalSeconds) return this.#endExecution("overrun");
    const limit = state.loaded ? this.#calls.callSeconds?.(state.finished, state.stateless) : undefined;
    return limit === undefined || seconds - state.seconds <= limit || this.#endExecution("slow");
  }

  #handleResult(kind: string, bytes: Buffer, seconds: number): boolean {
    const { state } = this;
    const { inputs, maxValueBytes = MAX_VALUE_BYTES } = this.#calls;
    const validKinds = state.loaded ? "vcx" : "lx";
    if (!validKinds.includes(kind) || bytes.length > Math.max(maxValueBytes, MAX_ERROR_BYTES))
      return this.#endExecution("crash", "The process wrote over its results.");
    if (!state.loaded) {
      if (kind === "x") return this.#endExecution("unloadable", bytes.toString());
      Object.assign(state, { loaded: true, stateless: bytes[0] === 1 });
    } else {
      const result = kind === "x" ? { error: bytes.toString() } : { bytes, converted: kind === "c", seconds };
      if (!this.#calls.onResult(result, state.finished++)) return this.#endExecution("stopped");
    }
    return state.finished < inputs.length || this.#endExecution("done");
  }
}

/** Throws `SandboxLostError`. A failure of the program is returned, never thrown. */
export async function runCalls(worker: GraderWorker, calls: CallBatch): Promise<ExecutionResult> {
  const { program, entryPoints, inputs, maxValueBytes = MAX_VALUE_BYTES, timed = false } = calls;
  const monitor = new ExecutionMonitor(calls);
  const job = encodeValue([program, entryPoints, inputs, BigInt(maxValueBytes), timed]);
  const status = await worker.runJob(job, (kind, content) => monitor.handleMessage(kind, content));
  const end = status === constants.signals.SIGKILL || status === constants.signals.SIGTERM ? "killed" : "crash";
  return { end, error: describeStatus(status), ...monitor.state };
}
