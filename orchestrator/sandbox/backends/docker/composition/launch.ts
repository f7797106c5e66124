import type { SandboxProcess, SandboxSpec, SidecarProcess } from "../../../backend.ts";
import type { Composition, ServiceLayout } from "../../../composition.ts";
import { linkRelayLifetime, type PublicNetwork } from "../../../network/public.ts";
import type { Engine } from "../engine.ts";
import { startContainer } from "../launch.ts";
import { buildJoinedOptions, buildRelayOptions } from "../relay-options.ts";
import { type Anchor, startAnchor } from "./anchor.ts";
import { createSidecar } from "./sidecar.ts";
import { BRIDGE_ADDRESS, listHostNames, planServiceNetwork } from "./topology.ts";
import { VolumeSet } from "./volumes.ts";

export interface CompositionLaunch {
  engine: Engine;
  network: PublicNetwork;
  spec: SandboxSpec;
  /** As `spec`, with an image that has Python. */
  relaySpec: SandboxSpec;
  composition: Composition<SandboxSpec>;
  argv: string[];
}

/** Disposes of resources concurrently, including those whose creation is still pending. */
class ResourceGroup implements AsyncDisposable {
  readonly #resources: Promise<AsyncDisposable>[] = [];

  addResource<T extends AsyncDisposable>(resource: Promise<T>): Promise<T> {
    resource.catch(() => {});
    this.#resources.push(resource);
    return resource;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.allSettled(this.#resources.map(async (resource) => (await resource)[Symbol.asyncDispose]()));
  }
}

async function startAnchors(
  { engine, spec, relaySpec }: CompositionLaunch,
  services: ServiceLayout[],
  relayId: string,
  resources: ResourceGroup,
): Promise<Map<string, Anchor>> {
  const anchors = new Map<string, Anchor>();
  const startServiceAnchor = async (service: ServiceLayout): Promise<void> => {
    const owner = anchors.get(service.networkOwner ?? "");
    const { link, hosts } = owner ? {} : planServiceNetwork(service, services, spec.network !== "none");
    const settings = owner
      ? { hostConfig: { NetworkMode: `container:${owner.id}`, ExtraHosts: [] } }
      : { link, hostname: service.hostname ?? service.name, hostConfig: { ExtraHosts: hosts } };
    anchors.set(service.name, await resources.addResource(startAnchor(engine, relaySpec, relayId, settings)));
  };
  await Promise.all(services.filter(({ networkOwner }) => !networkOwner).map(startServiceAnchor));
  await Promise.all(services.filter(({ networkOwner }) => networkOwner).map(startServiceAnchor));
  return anchors;
}

async function startServices(
  launch: CompositionLaunch,
  volumes: VolumeSet,
  relayId: string,
  proxyVariables: Record<string, string>,
): Promise<SandboxProcess> {
  const { engine, spec, composition, argv } = launch;
  const { main } = composition;
  await using cleanup = new AsyncDisposableStack();
  const anchorGroup = cleanup.use(new ResourceGroup());
  const serviceGroup = cleanup.use(new ResourceGroup());
  const anchors = await startAnchors(launch, [main, ...composition.sidecars], relayId, anchorGroup);
  const getAnchor = (name: string): Anchor => anchors.get(name) as Anchor;
  const getNetworkId = ({ name, networkOwner = name }: ServiceLayout): string => getAnchor(networkOwner).id;
  const sidecars = new Map<string, SidecarProcess>();
  // One at a time, because the first container that mounts an empty volume fills it.
  for (const sidecar of composition.sidecars) {
    const context = {
      anchor: getAnchor(sidecar.name),
      networkId: getNetworkId(sidecar),
      mounts: volumes.getMounts(sidecar),
      proxyVariables,
    };
    sidecars.set(sidecar.name, await serviceGroup.addResource(createSidecar(engine, sidecar, context)));
  }
  const options = buildJoinedOptions(engine, spec, argv, getNetworkId(main), proxyVariables);
  const { Mounts = [], Tmpfs } = options.HostConfig ?? {};
  const HostConfig = {
    ...options.HostConfig,
    Mounts: [...Mounts, ...volumes.getMounts(main)],
    Tmpfs: { ...main.tmpfs, ...Tmpfs },
  };
  const sandbox = await startContainer(engine, { ...options, HostConfig });
  const resources = cleanup.move();
  const anchorEnded = Promise.race(anchors.values().map(({ ended }) => ended));
  return linkRelayLifetime({ ...sandbox, sidecars }, { destroySandbox: () => resources.disposeAsync() }, anchorEnded);
}

/**
 * Starts a sandbox, and creates its sidecars. No network of the engine's is involved: the relay holds a bridge in its
 * own network namespace, which has no external route, and each service has a veth device on that bridge.
 */
export async function startComposition(launch: CompositionLaunch): Promise<SandboxProcess> {
  const { engine, network, spec, relaySpec, composition } = launch;
  await using cleanup = new AsyncDisposableStack();
  const volumes = cleanup.use(new VolumeSet(engine));
  await volumes.createVolumes(composition.volumes);
  const { mounts, entries } = volumes.getInitialContent();
  const sandbox = await network.startSandbox(spec, {
    bridge: { address: BRIDGE_ADDRESS, hostNames: [composition.main, ...composition.sidecars].flatMap(listHostNames) },
    startRelay: (argv) =>
      startContainer(engine, buildRelayOptions(relaySpec, argv, { Mounts: mounts, IpcMode: "shareable" })),
    startSandbox: async (relay, proxyVariables) => {
      if (entries.length > 0) await relay.access?.uploadEntries(entries, new AbortController().signal);
      return startServices(launch, volumes, relay.id, proxyVariables);
    },
  });
  const resources = cleanup.move();
  return { ...sandbox, destroySandbox: () => sandbox.destroySandbox().then(() => resources.disposeAsync()) };
}
