import type { ServiceLayout } from "../../../composition.ts";

/** The relay's address on the bridge. Services have the following addresses of its /24 subnet. */
export const BRIDGE_ADDRESS = "172.18.0.1";

/** What relay.py needs to connect a network namespace to its bridge. */
export interface LinkSettings {
  address: string;
  /** Without `BRIDGE_ADDRESS` among them, the namespace gets a default route. */
  unreachable: string[];
}

export interface ServiceNetwork {
  /** Absent for a service that is in no network. */
  link?: LinkSettings;
  /** Lines of /etc/hosts, as `name:address`. */
  hosts: string[];
}

export function listHostNames({ name, hostname, aliases }: ServiceLayout): string[] {
  return [...new Set([name, hostname ?? name, ...aliases])];
}

/** Returns the network of `owner`, which is one of `services` and has no `networkOwner`. */
export function planServiceNetwork(owner: ServiceLayout, services: ServiceLayout[], isOnline: boolean): ServiceNetwork {
  const owners = services.filter(({ networkOwner }) => !networkOwner);
  const isLinked = owner.networks.length > 0;
  const getAddress = (service: ServiceLayout): string =>
    isLinked ? BRIDGE_ADDRESS.replace(/1$/, `${owners.indexOf(service) + 2}`) : "127.0.0.1";
  const isPeer = (service: ServiceLayout): boolean =>
    service === owner || service.networks.some((network) => owner.networks.includes(network));
  const listMembers = (service: ServiceLayout): ServiceLayout[] =>
    services.filter(({ name, networkOwner = name }) => networkOwner === service.name);
  const peerHosts = owners.filter(isPeer).flatMap((peer) =>
    listMembers(peer)
      .flatMap(listHostNames)
      .map((name) => `${name}:${getAddress(peer)}`),
  );
  const unreachable = owners.filter((service) => !isPeer(service)).map(getAddress);
  if (!(isOnline && owner.hasEgress)) unreachable.push(BRIDGE_ADDRESS);
  return {
    link: isLinked ? { address: getAddress(owner), unreachable } : undefined,
    hosts: [...listMembers(owner).flatMap(({ extraHosts }) => extraHosts), ...peerHosts],
  };
}
