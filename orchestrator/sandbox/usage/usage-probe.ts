/** Reads what the host's kernel knows about one sandbox. No method throws. */
export interface UsageProbe {
  /** Whether the kernel schedules the sandbox as one unit, so that more threads do not get it more CPU time. */
  readonly hasCpuCgroup: boolean;
  /** Returns the host's ids of the sandbox's threads. Empty if they are on another machine. */
  listThreads(): Promise<number[]>;
  /**
   * Whether one of its processes may have been killed because the host, and not the sandbox, ran out of memory. Call it
   * before the sandbox is destroyed.
   */
  hasHostMemoryKill(): Promise<boolean>;
}

/** A command, or a spawned process, that has ended. */
export interface OperationResult {
  output?: string;
  exitCode?: number;
  timedOut?: boolean;
}

/** Is told what a sandbox does, in order to detect results that the host may have changed. */
export interface SandboxObserver {
  /**
   * Returns the function to call when the operation ends. `agentCommand` is the code of a command in the persistent
   * shell or interpreter.
   */
  beginOperation(agentCommand?: string): (result?: OperationResult) => void;
  /** See `Sandbox.reportTimeout`. */
  reportTimeout(timeoutMs: number): void;
  /** See `Sandbox.reportResult`. */
  reportResult(result: OperationResult): void;
  /** Awaited before the sandbox is destroyed. Never rejects. */
  finishObservation(): Promise<void>;
}

/** Runs `runOperation` as one operation of `observer`. */
export async function observeOperation<Result extends OperationResult>(
  observer: SandboxObserver | undefined,
  runOperation: () => Promise<Result>,
  agentCommand?: string,
): Promise<Result> {
  const endOperation = observer?.beginOperation(agentCommand);
  let result: Result | undefined;
  try {
    result = await runOperation();
    return result;
  } finally {
    endOperation?.(result);
  }
}
