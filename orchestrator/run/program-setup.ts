import type { AgentProgram } from "../environment/agent.ts";
import { getErrorMessage, HaltError, InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { SandboxSpec } from "../sandbox/backend.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import type { SandboxRequest } from "../sandbox/provisioning/request.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { quote } from "../sandbox/shell/quote.ts";
import { type Job, listJobInstances } from "./job.ts";

/** Where instances have their own images, a run is refused after the agent has failed in this many. */
const MAX_CHECKED_IMAGES = 3;

/** Starts a sandbox with the program's volumes. Returns `undefined` if the engine cannot see this machine's files. */
async function startWithVolumes(
  { backend }: SandboxProvisioner,
  spec: SandboxSpec,
  { volumes }: AgentProgram,
  signal: AbortSignal,
): Promise<Sandbox | undefined> {
  if (backend.cluster) return undefined;
  const sandbox = await Sandbox.start(backend, { ...spec, volumes }, signal).catch(() => undefined);
  const command = volumes.map(({ target }) => `compgen -G ${quote(`${target}/*`)}`).join(" && ");
  const result = await sandbox?.runClean(command).catch(() => undefined);
  if (result?.exitCode === 0) return sandbox;
  await sandbox?.close();
  return undefined;
}

async function checkProgram(
  program: AgentProgram,
  provisioner: SandboxProvisioner,
  request: SandboxRequest,
  { signal, notify }: Host,
): Promise<void> {
  using lease = await provisioner.catalog.leaseSpec(request);
  const spec: SandboxSpec = provisioner.backend.cluster
    ? lease.spec
    : { ...lease.spec, network: "none", allowedHosts: undefined };
  const mountedSandbox = await startWithVolumes(provisioner, spec, program, signal);
  await using sandbox = mountedSandbox ?? (await Sandbox.start(provisioner.backend, spec, signal));
  provisioner.volumes = mountedSandbox && program.volumes;
  if (!mountedSandbox) notify("Sandboxes cannot mount the cache directory, so the agent is uploaded to each.");
  await program.checkStart(sandbox);
}

/**
 * If the jobs' agent is a program, adds its volumes to the run's sandboxes and starts it once, without a model request.
 * Throws `InputError` if it does not start.
 */
export async function prepareProgram(
  jobs: Job[],
  provisioner: SandboxProvisioner | undefined,
  host: Host,
): Promise<void> {
  const program = jobs[0]?.agent.program;
  if (!program || !provisioner) return;
  const requests = listJobInstances(jobs).flatMap(({ sandbox }) => sandbox ?? []);
  const requestsByImage = new Map(requests.map((request) => [JSON.stringify(request.image), request]));
  let firstError: unknown;
  for (const request of requestsByImage.values().take(MAX_CHECKED_IMAGES)) {
    try {
      return await checkProgram(program, provisioner, request, host);
    } catch (error) {
      host.signal.throwIfAborted();
      firstError ??= error;
      if (error instanceof HaltError) break;
    }
  }
  if (firstError) throw new InputError(`The agent cannot run, and no request was sent. ${getErrorMessage(firstError)}`);
}
