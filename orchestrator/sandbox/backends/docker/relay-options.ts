import type Docker from "dockerode";
import type { SandboxSpec } from "../../backend.ts";
import { createRelaySpec } from "../../network/public.ts";
import type { Engine } from "./engine.ts";
import { buildContainerOptions } from "./launch.ts";

/** Returns the options of a container that configures a network namespace without an external route. */
export function buildRelayOptions(
  spec: SandboxSpec,
  argv: string[],
  overrides: Docker.HostConfig = {},
): Docker.ContainerCreateOptions {
  const options = buildContainerOptions({ ...createRelaySpec(spec), user: "0", workdir: "/" }, argv);
  const HostConfig = {
    ...options.HostConfig,
    CapAdd: ["NET_ADMIN", "NET_BIND_SERVICE"],
    ExtraHosts: ["sandbox:127.0.0.1"],
    ...overrides,
    Mounts: [...(options.HostConfig?.Mounts ?? []), ...(overrides.Mounts ?? [])],
  };
  return { ...options, NetworkDisabled: false, HostConfig };
}

/** Returns the options of a sandbox in the network namespace of the container `networkId`. */
export function buildJoinedOptions(
  { podman }: Engine,
  spec: SandboxSpec,
  argv: string[],
  networkId: string,
  proxyVariables: Record<string, string>,
): Docker.ContainerCreateOptions {
  const options = buildContainerOptions({ ...spec, network: "public", env: { ...proxyVariables, ...spec.env } }, argv);
  const HostConfig = { ...options.HostConfig, NetworkMode: `container:${networkId}` };
  // On Docker the host name is inherited with the network namespace and cannot be set.
  return { ...options, Hostname: podman ? options.Hostname : undefined, HostConfig };
}
