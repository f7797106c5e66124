import { hash } from "node:crypto";
import { z } from "zod";
import { readPackageFile } from "../../platform/package.ts";
import { PRIVATE_DIRECTORY } from "../../sandbox/backend.ts";
import { FileError, type Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";

const SOURCES = ["tracer.py", "tracer_records.py", "tracer_system.py"].map((name) => ({
  name,
  text: readPackageFile(`sandbox-images/runtime/${name}`),
}));
const KEY_BYTES = 32;
const DIGEST_BYTES = 64;
/** The exit code of `Tracer.command` if the script was not started. */
export const EXIT_NOT_STARTED = 75;

/** One exec, with its threads and forks, as recorded by sandbox-images/runtime/tracer.py. */
const programSchema = z.object({
  /** The index of the nearest ancestor, which always precedes it in the list. */
  parent: z.int().nullable(),
  argv: z.array(z.string()),
  executable: z.string(),
  isExecutableModified: z.boolean(),
  directory: z.string(),
  python: z.boolean(),
  /** The environment variables that the script set, and those that configure Python, the linker and CUDA. */
  variables: z.record(z.string(), z.string()),
  /** Excludes the libraries of the image and of package indexes. "Modified" means since the sandbox started. */
  files: z.array(
    z.object({
      use: z.enum(["executed", "imported", "opened", "configuration"]),
      path: z.string(),
      /** An index into `sources`, or null if the file is binary, too large or unreadable. */
      source: z.int().nullable(),
      isModified: z.boolean(),
    }),
  ),
  /** The installed packages that it imported. */
  packages: z.array(z.string()),
  stdin: z.string(),
  /** Negative for a signal; null while it was still running. */
  status: z.int().nullable(),
  /** Another process of the script, such as `timeout`, signalled it to terminate. */
  stopped: z.boolean(),
  /** It was active when it was stopped, or when the trace ended. */
  working: z.boolean(),
});
export type TracedProgram = z.infer<typeof programSchema>;

const traceSchema = z.object({
  /** The script's exit status, or null at the time limit. */
  status: z.int().nullable(),
  seconds: z.number(),
  programs: z.array(programSchema),
  sources: z.array(z.string().transform((bytes) => Buffer.from(bytes, "latin1"))),
});
export type ProcessTrace = z.infer<typeof traceSchema>;

const evidenceSchema = z.union([traceSchema, z.object({ unavailable: z.string() })]);
export type Evidence = z.infer<typeof evidenceSchema>;

export interface ScriptInvocation {
  path: string;
  /** Prepares the script's environment in a new shell. */
  setupCommand: string;
  timeoutMs: number;
}

export interface Tracer {
  /** Runs the script under the tracer, once. Its output is the script's. */
  command: string;
  /** Returns `undefined` unless this tracer wrote the evidence. */
  readEvidence(): Promise<Evidence | undefined>;
}

/**
 * Starts the tracer as a service of the sandbox. Call it before the agent's first action, while the image's Python is
 * unmodified and no other process can read the key.
 */
export async function startTracer(
  sandbox: Sandbox,
  { path, setupCommand, timeoutMs }: ScriptInvocation,
): Promise<Tracer | { unavailable: string }> {
  const [mainScript] = SOURCES.map(({ name, text }) => sandbox.uploadScript(name, text));
  const chunks: Buffer[] = [];
  const { exitCode, output } = await sandbox.runClean(
    `start_tracer() {
       local python
       for python in python3 python; do
         hash $python 2>/dev/null || continue
         has_python=1
         $python -I -S -B ${mainScript} "$BASH" ${quote(path)} ${timeoutMs / 1000} && exit
       done
     }
     start_tracer; ${setupCommand} && start_tracer
     [[ $has_python ]] || echo "the sandbox has no Python"; exit 1`,
    { onOutput: (chunk) => chunks.push(chunk) },
  );
  const bytes = Buffer.concat(chunks);
  const secret = bytes.subarray(-2 * KEY_BYTES);
  const pid = /(\d+).$/s.exec(bytes.subarray(0, -2 * KEY_BYTES).toString("latin1"))?.[1];
  if (exitCode !== 0 || !pid) return { unavailable: output.trim().split("\n").at(-1) ?? "" };
  sandbox.recordServiceProcesses();

  const token = secret.subarray(KEY_BYTES).toString("hex");
  return {
    command: `{ ${setupCommand} && [[ -p ${PRIVATE_DIRECTORY}/done ]] && kill -CONT ${pid} &&
        { printf '%s\\0' ${token}; command -p env -0; } >${PRIVATE_DIRECTORY}/request && exec 9<${PRIVATE_DIRECTORY}/done &&
        kill -USR1 ${pid}; } || exit ${EXIT_NOT_STARTED}
      while read -r -u 9; do :; done`,
    async readEvidence() {
      const file = await sandbox.readFile(`${PRIVATE_DIRECTORY}/evidence`).catch((error) => {
        if (error instanceof FileError) return Buffer.alloc(0);
        throw error;
      });
      const content = file.subarray(DIGEST_BYTES);
      const digest = hash("blake2b512", Buffer.concat([secret.subarray(0, KEY_BYTES), content]), "buffer");
      if (!digest.equals(file.subarray(0, DIGEST_BYTES))) return undefined;
      return evidenceSchema.parse(JSON.parse(content.toString()));
    },
  };
}
