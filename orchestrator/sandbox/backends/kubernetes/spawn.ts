import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { KILLED_EXIT_CODE, type ProcessStreams, type SpawnRequest } from "../../backend.ts";
import type { ExecChannels } from "./channels.ts";
import { RELAY_DIRECTORY } from "./manifest.ts";

/** Creates the named pipes with prefix $1, opens them in the supervisor's order, and copies them to its own streams. */
const PIPE_RELAY_SCRIPT = `mkfifo -m 666 "$1.stdin" "$1.stdout" "$1.stderr" "$1.status" || exit
echo ready >&2
exec 4>"$1.stdin" 5<"$1.stdout" 6<"$1.stderr" 7<"$1.status" 8<&0
rm "$1".*
{ cat >&4 2>/dev/null; exec cat >/dev/null 4>&-; } <&8 >/dev/null 2>&1 & input_pid=$!
exec 4>&-
cat <&5 & stdout_pid=$!
cat <&6 >&2
wait $stdout_pid
read -r _ <&7 && read -r status <&7
kill $input_pid 2>/dev/null
exit \${status:-${KILLED_EXIT_CODE}}`;

/**
 * The supervisor starts the process, and an exec in the relay container carries its streams. An exec in the sandbox
 * container would run the sandbox's bash as root when the pod switches to its user after starting.
 */
export async function spawnThroughRelay(
  execInRelay: (argv: string[]) => Promise<ExecChannels>,
  { launchOnPipes }: SpawnRequest,
  signal: AbortSignal,
): Promise<ProcessStreams> {
  const pathPrefix = `${RELAY_DIRECTORY}/${randomUUID()}`;
  const channels = await execInRelay(["sh", "-c", PIPE_RELAY_SCRIPT, "sh", pathPrefix]);
  signal.addEventListener("abort", () => channels.destroyConnection());
  if (signal.aborted) channels.destroyConnection();
  const exited = channels.closed.then((exitCode) => {
    channels.stdin.destroy();
    if (exitCode === undefined) throw new Error(`spawnProcess: no exit code was received: ${channels.errorMessage}`);
    return exitCode;
  });
  await Promise.race([once(channels.stderr, "readable"), exited]);
  launchOnPipes(pathPrefix);
  return { stdin: channels.stdin, stdout: channels.stdout, stderr: channels.stderr, exited };
}
