import { InputError } from "../../../platform/errors.ts";
import { type ContainerClient, EngineRejectionError } from "../../../sandbox/container-client.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { ArtifactConfig, CollectHook } from "../config.ts";
import type { ComposeProject } from "./project.ts";
import { MAIN_SERVICE } from "./schema.ts";

export function isInSidecar({ service = MAIN_SERVICE }: { service?: string }): boolean {
  return service !== MAIN_SERVICE;
}

export function getServiceClient(sandbox: Sandbox, service = MAIN_SERVICE): ContainerClient {
  return service === MAIN_SERVICE ? sandbox.containerClient : sandbox.getSidecar(service).client;
}

/** Throws `InputError`, prefixed with `configPath`, if a hook or an artifact names a service that does not exist. */
export function assertServicesExist(
  configPath: string,
  references: (CollectHook | ArtifactConfig)[],
  project?: ComposeProject,
): void {
  const unknown = references
    .filter(isInSidecar)
    .find(({ service }) => !project?.startup.some(({ name }) => name === service));
  if (!unknown) return;
  const key = "command" in unknown ? "verifier.collect" : "artifacts";
  throw new InputError(`${configPath}: "${key}" names the service ${unknown.service}, which no Compose file defines.`);
}

function getShellArgv({ spec }: Sandbox, hook: CollectHook): string[] {
  // A sidecar need not have bash.
  if (isInSidecar(hook)) return ["sh", "-c"];
  // A hook may have more privilege than the agent's user, who may own a directory in PATH.
  return [spec.user === undefined ? "bash" : "/bin/bash", "--norc", "-c"];
}

/** Runs `hooks` in order, and returns a message for each that fails. As in Harbor, a failure does not end the trial. */
export async function runCollectHooks(sandbox: Sandbox, hooks: CollectHook[]): Promise<string[]> {
  const failures: string[] = [];
  for (const hook of hooks) {
    const { command, service = MAIN_SERVICE, user, timeout_sec } = hook;
    const reportFailure = (cause: string): number =>
      failures.push(`The collect hook \`${command}\` in ${service} ${cause}.`);
    try {
      const { exitCode, timedOut } = await getServiceClient(sandbox, service).runCommand(
        [...getShellArgv(sandbox, hook), command],
        { user, timeoutMs: timeout_sec * 1000 },
      );
      if (exitCode !== 0) reportFailure(timedOut ? `took more than ${timeout_sec} s` : `ended with status ${exitCode}`);
    } catch (error) {
      if (!(error instanceof EngineRejectionError)) throw error;
      reportFailure(`could not be run: ${error.message.trim()}`);
    }
  }
  return failures;
}
