import { InputError } from "../../../platform/errors.ts";
import type { HealthProbe, ServiceLayout } from "../../../sandbox/composition.ts";
import type { ComposeFile, ServiceConfig } from "./schema.ts";

type Services = Map<string, ServiceConfig>;

/** When a service starts, and when it counts as ready. */
export interface ServiceStartup {
  name: string;
  /** The condition to wait for, by service name. */
  dependencies: Map<string, ServiceConfig["depends_on"][string]["condition"]>;
  healthProbe: HealthProbe;
  /** The TCP ports that it declares. */
  ports: number[];
}

function getJoinedService({ network_mode }: ServiceConfig): string | undefined {
  return /^service:(.+)/.exec(network_mode ?? "")?.[1];
}

function getDependencies(name: string, service: ServiceConfig, services: Services): ServiceStartup["dependencies"] {
  const implied = [...service.links.map((link) => link.replace(/:.*/, "")), getJoinedService(service) ?? []].flat();
  const dependencies: ServiceStartup["dependencies"] = new Map(implied.map((other) => [other, "service_started"]));
  for (const [other, { condition, required }] of Object.entries(service.depends_on))
    if (required || services.has(other)) dependencies.set(other, condition);
  const missing = dependencies.keys().find((other) => !services.has(other));
  if (missing) throw new InputError(`"services.${name}" depends on the service ${missing}, which is not defined.`);
  return dependencies;
}

function getHealthProbe({ healthcheck }: ServiceConfig): HealthProbe {
  const { disable, test, interval, timeout, start_period, retries } = healthcheck ?? {};
  return {
    test: disable ? ["NONE"] : test,
    intervalMs: interval,
    timeoutMs: timeout,
    startPeriodMs: start_period,
    retries,
  };
}

/** Returns the services in dependency order. Throws `InputError` for an unknown dependency or a cycle. */
export function planStartup(services: Services): ServiceStartup[] {
  const ordered = new Map<string, ServiceStartup>();
  const visitService = (name: string, dependents: string[]): void => {
    const service = services.get(name);
    if (!service || ordered.has(name)) return;
    if (dependents.includes(name))
      throw new InputError(`The services depend on each other in a cycle: ${[...dependents, name].join(" -> ")}.`);
    const dependencies = getDependencies(name, service, services);
    for (const other of dependencies.keys()) visitService(other, [...dependents, name]);
    const ports = [...service.expose, ...service.ports].flatMap((port) => /(\d+)(?:\/tcp)?$/.exec(port)?.[1] ?? []);
    ordered.set(name, { name, dependencies, healthProbe: getHealthProbe(service), ports: ports.map(Number) });
  };
  for (const name of services.keys()) visitService(name, []);
  return [...ordered.values()];
}

function listNetworks({ network_mode, networks }: ServiceConfig): string[] {
  if (network_mode === "none") return [];
  return Object.keys(networks).length > 0 ? Object.keys(networks) : ["default"];
}

/** Call it after `planStartup`, which rejects cycles. Throws `InputError` for an unknown network. */
export function planNetwork(
  name: string,
  service: ServiceConfig,
  services: Services,
  file: ComposeFile,
): Omit<ServiceLayout, "mounts" | "tmpfs"> {
  const joinedName = getJoinedService(service) ?? "";
  const joinedService = services.get(joinedName);
  const joined = joinedService && planNetwork(joinedName, joinedService, services, file);
  const networks = joined?.networks ?? listNetworks(service);
  const unknown = networks.find((network) => network !== "default" && !Object.hasOwn(file.networks, network));
  if (unknown) throw new InputError(`"services.${name}.networks": ${unknown} is not defined under "networks".`);
  const links = [...services.values()].flatMap(({ links }) => links.filter((link) => link.startsWith(`${name}:`)));
  return {
    name,
    hostname: service.hostname,
    aliases: [
      service.container_name ?? [],
      Object.values(service.networks).flatMap(({ aliases }) => aliases),
      links.map((link) => link.slice(name.length + 1)),
    ].flat(),
    networks,
    hasEgress: networks.some((network) => !file.networks[network]?.internal),
    networkOwner: joined && (joined.networkOwner ?? joined.name),
    extraHosts: service.extra_hosts,
  };
}
