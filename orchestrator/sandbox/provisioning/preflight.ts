import { networkInterfaces } from "node:os";
import { getErrorMessage, HaltError, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import type { Backend, EngineCapacity, SandboxSpec } from "../backend.ts";
import { Sandbox } from "../sandbox.ts";
import type { SandboxOptions, SandboxRequest } from "./request.ts";
import { GIB } from "./spec.ts";

/** Reads the routing tables, and sends no packet. */
const DEFAULT_ROUTE_CHECK =
  "grep -qE '^\\S+\\s+00000000\\s' /proc/net/route || grep -E '^0{32} 00 ' /proc/net/ipv6_route | grep -qv ' lo$'";

/** Runs a command in a new sandbox. On failure it throws `InputError`, with `formatError` applied to the reason. */
export async function assertSandboxStarts(
  backend: Backend,
  spec: SandboxSpec,
  { signal }: Host,
  formatError: (reason: string) => string,
): Promise<void> {
  try {
    await using sandbox = await Sandbox.start(backend, spec, signal);
    await sandbox.runClean("true");
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof HaltError ? error : new InputError(formatError(getErrorMessage(error).trim()));
  }
}

function isHostOnline({ env }: Host): boolean {
  const addresses = Object.values(networkInterfaces()).flat();
  return (
    addresses.some((address) => !address?.internal) || Object.keys(env).some((name) => /^https?_proxy$/i.test(name))
  );
}

/** Throws `InputError` unless a sandbox gets `spec.network`, with a route to the internet if `isInternetNeeded`. */
export async function checkNetwork(
  backend: Backend,
  spec: SandboxSpec,
  isInternetNeeded: boolean,
  host: Host,
): Promise<void> {
  if (spec.network === "public") {
    await assertSandboxStarts(
      backend,
      spec,
      host,
      (reason) =>
        `${backend.name} cannot enforce --network public here: ${reason}\n` +
        "Pass --network open, which also lets the model's code reach your local network, or --network none.",
    );
    if (isInternetNeeded && !backend.cluster && !isHostOnline(host)) {
      throw new InputError(
        "These tasks expect the internet, and this machine is offline. --network none runs them without.",
      );
    }
    host.notify("Network: the internet, but no local address");
  } else if (spec.network === "open" && isInternetNeeded) {
    await using sandbox = await Sandbox.start(backend, spec, host.signal);
    if ((await sandbox.runClean(DEFAULT_ROUTE_CHECK)).exitCode === 0) return;
    throw new InputError(
      `The sandbox has no default route (backend=${backend.name}, network=open). ` +
        "Fix the engine's network configuration or pass --network none.",
    );
  }
}

function formatNames(requests: SandboxRequest[]): string {
  return formatTruncatedList(requests.map(({ name = "" }) => name));
}

export function formatGib(bytes: number): string {
  return `${(bytes / GIB).toFixed(1)} GiB`;
}

/** Names the requests that ask for more than the engine has. */
export function reportCapacityShortfalls(
  requests: SandboxRequest[],
  { cpus, memoryBytes, freeDiskBytes = Number.POSITIVE_INFINITY }: EngineCapacity,
  options: SandboxOptions,
  host: Host,
): void {
  const resources: [string, (request: SandboxRequest) => boolean][] = [
    [`${cpus} cores`, (request) => (request.cpus ?? 0) > cpus],
    [`${formatGib(memoryBytes)} of memory`, (request) => !options.memory && (request.memoryBytes ?? 0) > memoryBytes],
    [`${formatGib(freeDiskBytes)} of free disk`, (request) => (request.diskBytes ?? 0) > freeDiskBytes],
  ];
  for (const [available, isExceeded] of resources) {
    const names = formatNames(requests.filter(isExceeded));
    if (names) host.notify(`The engine has ${available}. These ask for more, and may fail for that reason: ${names}.`);
  }
}
