import { SandboxLostError } from "../../platform/errors.ts";
import { FrameDecoder } from "../../platform/frames.ts";
import { readPackageFile } from "../../platform/package.ts";
import type { SandboxProcess } from "../../sandbox/backend.ts";
import { CappedOutput } from "../../sandbox/shell/output.ts";

/** A sandbox sends several messages per second while it runs a job. */
const HEARTBEAT_TIMEOUT_MS = 120_000;
const HEADER_BYTES = 5;

/** Reads one of the Python files that run in a grading sandbox. */
export function readRuntimeSource(name: string): string {
  return readPackageFile(`sandbox-images/runtime/functions/${name}.py`);
}

const LOADER_SOURCE = `import sys
sys.path[:] = filter(None, sys.path)
for name, source in zip(sys.argv[1::2], sys.argv[2::2]):
    sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(sys.modules[name]))
del sys.argv[1:]
sys.modules[name].main()`;

/**
 * A fixed hash seed makes the order of string sets deterministic. A single thread keeps NumPy's thread pools from
 * inflating CPU time.
 */
const BOOT_SCRIPT = `python=$(type -P python3 || type -P python) || { echo "There is no python3." >&2; exit 127; }
PYTHONHASHSEED=0 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 exec "$python" -s -B -W ignore -c "$@"`;

export function buildWorkerCommand(): string[] {
  const modules = ["confinement", "plain", "inspection", "candidate", "monitor"];
  return [
    "bash",
    "--norc",
    "-c",
    BOOT_SCRIPT,
    "proctor",
    LOADER_SOURCE,
    ...modules.flatMap((name) => [name, readRuntimeSource(name)]),
  ];
}

/** For the frames of monitor.py and candidate.py, whose header starts with a letter and a little-endian length. */
export function createRunnerDecoder(headerBytes: number): FrameDecoder {
  return new FrameDecoder({ headerBytes, readPayloadLength: (data, offset) => data.readUInt32LE(offset + 1) });
}

/** Receives monitor.py's messages for one job. Returning `false` kills the job and stops further messages. */
export type JobListener = (kind: string, content: Buffer) => boolean;

/** A sandbox that runs one program at a time. */
export class GraderWorker {
  lost = false;
  readonly #process: SandboxProcess;
  readonly #diagnostics = new CappedOutput(1000);
  readonly #frames = createRunnerDecoder(HEADER_BYTES);
  #currentJob?: {
    listener?: JobListener;
    heartbeatTimer: NodeJS.Timeout;
    resolveStatus(status: number | undefined): void;
  };
  #destroyed?: Promise<void>;

  constructor(process: SandboxProcess) {
    this.#process = process;
    process.stdout.on("data", (chunk: Buffer) => this.#handleChunk(chunk));
    process.stderr.on("data", (chunk: Buffer) => this.#diagnostics.pushChunk(chunk));
    process.stdout.on("close", () => this.#markWorkerLost());
    // A write error means that the sandbox has exited, which the stdout close event already reports.
    process.stdin.on("error", () => {});
  }

  /** Returns the wait status of the job's process. Throws `SandboxLostError`. */
  async runJob(job: Buffer, listener: JobListener): Promise<number> {
    const heartbeatTimer = setTimeout(() => this.#markWorkerLost(), HEARTBEAT_TIMEOUT_MS);
    const status = await new Promise<number | undefined>((resolveStatus) => {
      this.#currentJob = { listener, heartbeatTimer, resolveStatus };
      if (this.lost) resolveStatus(undefined);
      else this.#sendFrame("J", job);
    });
    clearTimeout(heartbeatTimer);
    this.#currentJob = undefined;
    if (status !== undefined) return status;
    const cause = this.#destroyed ? "The grader was closed." : (await this.#process.getTerminationCause()).message;
    const stderrText = this.#diagnostics.getText().trim();
    throw new SandboxLostError(stderrText ? `${cause} Standard error: ${stderrText}` : cause, "outside");
  }

  close(): Promise<void> {
    this.#destroyed ??= this.#process.destroySandbox();
    this.#markWorkerLost();
    return this.#destroyed;
  }

  #markWorkerLost(): void {
    this.lost = true;
    this.#currentJob?.resolveStatus(undefined);
  }

  #sendFrame(kind: string, content: Buffer): void {
    const header = Buffer.alloc(HEADER_BYTES, kind);
    header.writeUInt32LE(content.length, 1);
    this.#process.stdin.write(Buffer.concat([header, content]));
  }

  #handleChunk(chunk: Buffer): void {
    const currentJob = this.#currentJob;
    currentJob?.heartbeatTimer.refresh();
    this.#frames.pushChunk(chunk, (kindCode, content) => {
      const kind = String.fromCharCode(kindCode);
      if (kind === "E") {
        currentJob?.resolveStatus(content.readUInt32LE());
      } else if (currentJob?.listener?.(kind, content) === false) {
        currentJob.listener = undefined;
        this.#sendFrame("K", Buffer.alloc(0));
      }
      return true;
    });
  }
}
