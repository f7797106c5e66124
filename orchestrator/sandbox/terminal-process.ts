import type { SandboxProcess, TerminalStreams } from "./backend.ts";
import { quote } from "./shell/quote.ts";
import type { SpawnedProcess } from "./spawned-process.ts";

const NO_PTY_MESSAGE =
  "No terminal is available: this backend needs util-linux's script or python3 in the sandbox to allocate one.";

/** Allocating a pseudoterminal takes an ioctl, which neither bash nor coreutils can make. */
function buildAllocationScript(argv: string[]): string {
  const command = argv.map(quote).join(" ");
  return `exec 2>&1
if [[ $(script --version 2>&1) == *util-linux* ]]; then SHELL=$BASH exec script -qfc ${quote(`exec ${command}`)} /dev/null; fi
if type -P python3 >/dev/null; then exec python3 -Ic 'import pty, sys; pty.spawn(sys.argv[1:])' ${command}; fi
echo ${quote(NO_PTY_MESSAGE)}`;
}

/** Implements `Sandbox.spawnTerminal`: by the engine if it can, or else by a program of the sandbox's. */
export async function spawnTerminal(
  process: SandboxProcess,
  spawnProcess: (script: string) => Promise<SpawnedProcess>,
  argv: string[],
  signal: AbortSignal,
): Promise<TerminalStreams> {
  if (process.spawnTerminal) return process.spawnTerminal(argv, signal);
  const { stdin, stdout, stderr } = await spawnProcess(buildAllocationScript(argv));
  stderr.resume();
  return { input: stdin, output: stdout };
}
