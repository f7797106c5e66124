import { existsSync } from "node:fs";
import { join } from "node:path";
import { readText } from "../../../input/text.ts";
import { InputError } from "../../../platform/errors.ts";
import type { ImageSource } from "../../../sandbox/backend.ts";
import type { Composition, ServiceLayout, Sidecar } from "../../../sandbox/composition.ts";
import type { SandboxRequest } from "../../../sandbox/provisioning/request.ts";
import type { EnvironmentConfig } from "../config.ts";
import type { AllowedVariables } from "../variables.ts";
import { COMPOSE_FILE, ComposeDirectory, MAIN_IMAGE_NAME } from "./directory.ts";
import { MountPlanner, resolveProjectPath } from "./mounts.ts";
import { type ComposeFile, createDefaultService, MAIN_SERVICE, type ServiceConfig } from "./schema.ts";
import { planNetwork, planStartup, type ServiceStartup } from "./services.ts";

/** Harbor does not read these. */
const OTHER_COMPOSE_FILES = ["docker-compose.yml", "compose.yaml", "compose.yml"];
const IDLE_COMMAND_PATTERN = /^((\/bin\/)?(ba)?sh -c )?(sleep infinity|tail -f \/dev\/null)$/;

/** A Compose file, merged over the definition of the main service that task.toml and the Dockerfile give. */
export interface ComposeProject {
  main: Pick<
    Sidecar<ImageSource>,
    "image" | "entrypoint" | "command" | "env" | "user" | "workdir" | "cpus" | "memoryBytes"
  >;
  /** Whether any service may reach the hosts that the task's network mode allows. */
  hasEgress: boolean;
  /** Absent if a plain sandbox is enough. */
  composition?: Composition<ImageSource>;
  /** In dependency order, with the main service. */
  startup: ServiceStartup[];
}

interface ProjectOptions {
  config: EnvironmentConfig;
  allowed: AllowedVariables;
  /** The main service's image without the Compose file. */
  defaultImage?: ImageSource;
}

function getProcessSettings(service: ServiceConfig) {
  const { limits } = service.deploy?.resources ?? {};
  const { entrypoint, command, user, working_dir: workdir } = service;
  const cpus = limits?.cpus ?? service.cpus;
  return {
    entrypoint,
    command,
    user: user || undefined,
    workdir,
    cpus,
    memoryBytes: limits?.memory ?? service.mem_limit,
  };
}

function getSidecarSettings(service: ServiceConfig): Partial<Sidecar<never>> {
  const [name = "no", maxRetries] = service.restart?.split(":") ?? [];
  return {
    ...getProcessSettings(service),
    sharedMemoryBytes: service.shm_size,
    hasTerminal: service.tty,
    keepsStdinOpen: service.stdin_open,
    isReadOnly: service.read_only,
    restartPolicy: name === "no" || name === "false" ? undefined : { name, maxRetries: Number(maxRetries ?? 0) },
  };
}

function needsComposition({ mounts, tmpfs, extraHosts, aliases, hostname }: ServiceLayout): boolean {
  return hostname !== undefined || [mounts, Object.keys(tmpfs), extraHosts, aliases].some(({ length }) => length > 0);
}

async function createProject(
  path: string,
  directory: ComposeDirectory,
  file: ComposeFile,
  { config, defaultImage }: ProjectOptions,
): Promise<ComposeProject> {
  const main = file.services[MAIN_SERVICE] ?? createDefaultService();
  if (main.read_only) throw new InputError(`"services.${MAIN_SERVICE}.read_only": the tests could not be copied in.`);
  const enabled = Object.entries(file.services).filter(([, { profiles }]) => profiles.length === 0);
  const services = new Map(enabled).set(MAIN_SERVICE, main);
  const startup = planStartup(services);
  const mainImage =
    (config.docker_image ? undefined : directory.getBuildSource(MAIN_SERVICE, main)) ??
    defaultImage ??
    (main.image && main.image !== MAIN_IMAGE_NAME ? { name: main.image } : undefined);
  if (!mainImage)
    throw new InputError(`The service ${MAIN_SERVICE} has no image, and there is no Dockerfile or docker_image.`);
  const getSidecarImage = (name: string, service: ServiceConfig): ImageSource => {
    const { image } = service;
    const builder = service.build
      ? ([name, service] as const)
      : enabled.find(([, other]) => other.build && other.image === image);
    if (!service.build && !image) throw new InputError(`"services.${name}" has neither "image" nor "build".`);
    if (!service.build && (image === MAIN_IMAGE_NAME || image === main.image)) return mainImage;
    return (builder && directory.getBuildSource(...builder)) ?? { name: image ?? "" };
  };
  const planner = new MountPlanner(path, file);
  const planLayout = async (name: string, service: ServiceConfig): Promise<ServiceLayout> => ({
    ...planNetwork(name, service, services, file),
    ...(await planner.planMounts(name, service)),
  });
  const sidecars: Sidecar<ImageSource>[] = [];
  for (const { name } of startup) {
    const service = services.get(name);
    if (!service || name === MAIN_SERVICE) continue;
    const env = await directory.readEnvironment(name, service);
    sidecars.push({
      ...getSidecarSettings(service),
      ...(await planLayout(name, service)),
      image: getSidecarImage(name, service),
      env,
    });
  }
  const layout = await planLayout(MAIN_SERVICE, main);
  const isIdle = IDLE_COMMAND_PATTERN.test(main.command?.join(" ") ?? "") || main.command?.length === 0;
  return {
    main: {
      ...getProcessSettings(main),
      command: isIdle ? undefined : main.command,
      image: mainImage,
      env: await directory.readEnvironment(MAIN_SERVICE, main),
    },
    hasEgress: [layout, ...sidecars].some(({ hasEgress }) => hasEgress),
    composition:
      sidecars.length > 0 || needsComposition(layout)
        ? { main: layout, sidecars, volumes: planner.volumes }
        : undefined,
    startup,
  };
}

/** Returns `undefined` if `path` has no Compose file. Throws `InputError`, naming each key that is refused. */
export async function readComposeProject(path: string, options: ProjectOptions): Promise<ComposeProject | undefined> {
  if (!existsSync(join(path, COMPOSE_FILE))) {
    for (const name of OTHER_COMPOSE_FILES.filter((name) => existsSync(join(path, name)))) {
      if (/^\s+main:/m.test(await readText(resolveProjectPath(path, name, name))))
        throw new InputError(`${join(path, name)} defines the service main. Rename the file to ${COMPOSE_FILE}.`);
    }
    return undefined;
  }
  const directory = new ComposeDirectory(path, options.config);
  const document = await directory.readDocument();
  try {
    return await createProject(path, directory, await directory.parseDocument(document, options.allowed), options);
  } catch (error) {
    throw error instanceof InputError ? new InputError(`${join(path, COMPOSE_FILE)}: ${error.message}`) : error;
  }
}

/** Adds `project` to the request that task.toml gives, whose settings take precedence. */
export function applyComposeProject(request: SandboxRequest, project?: ComposeProject): SandboxRequest {
  if (!project) return request;
  const { main, hasEgress, composition } = project;
  return {
    ...request,
    ...(!hasEgress && { internet: false, allowedHosts: undefined }),
    composition,
    imageOverrides: { user: main.user, entrypoint: main.entrypoint },
    env: { ...main.env, ...request.env },
    workdir: request.workdir ?? main.workdir,
    cpus: request.cpus ?? main.cpus,
    memoryBytes: request.memoryBytes ?? main.memoryBytes,
  };
}
