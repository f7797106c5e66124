import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import Docker from "dockerode";
import { getErrorCode, getErrorMessage, InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import type { EngineCapacity } from "../../backend.ts";
import { getConfigDirectory, readClientConfig, readSettings } from "./client-config.ts";

type Env = Host["env"];

/** The oldest API version with every feature that Proctor uses. A newer one is used only if the engine requires it. */
const API_VERSION = "1.41";
const RESPONSE_TIMEOUT_MS = 10_000;

export interface Engine {
  docker: Docker;
  address: string;
  podman: boolean;
  version: string;
  /** Set by the first `getEngineCapacity`. */
  isLocal?: boolean;
}

export interface EngineEndpoint {
  address: string;
  /** Contains ca.pem, cert.pem and key.pem. */
  tlsDirectory?: string;
}

function getContextEndpoint(env: Env): EngineEndpoint | undefined {
  const name = env.DOCKER_CONTEXT || readClientConfig(env).currentContext;
  if (!name || name === "default") return undefined;
  const id = createHash("sha256").update(name).digest("hex");
  const meta = join(getConfigDirectory(env), "contexts/meta", id, "meta.json");
  if (!existsSync(meta))
    throw new InputError(`The Docker context "${name}" does not exist. See \`docker context ls\`.`);
  const address = readSettings(meta)?.Endpoints?.docker?.Host;
  if (!address) throw new InputError(`The Docker context "${name}" names no engine. See \`docker context ls\`.`);
  const tlsDirectory = join(getConfigDirectory(env), "contexts/tls", id, "docker");
  return { address, tlsDirectory: existsSync(tlsDirectory) ? tlsDirectory : undefined };
}

/** Returns candidate endpoints in priority order. An explicitly configured engine is the only candidate. */
export function listEngineEndpoints(env: Env): EngineEndpoint[] {
  if (env.DOCKER_HOST) {
    const tlsDirectory = env.DOCKER_TLS_VERIFY ? env.DOCKER_CERT_PATH || getConfigDirectory(env) : undefined;
    return [{ address: env.DOCKER_HOST, tlsDirectory }];
  }
  const context = getContextEndpoint(env);
  if (context) return [context];
  const joinPaths = (directory: string | undefined, ...paths: string[]): string[] =>
    directory ? paths.map((path) => join(directory, path)) : [];
  return [
    "/var/run/docker.sock",
    ...joinPaths(env.XDG_RUNTIME_DIR, "docker.sock"),
    ...joinPaths(env.HOME, ".docker/run/docker.sock", ".docker/desktop/docker.sock"),
    ...joinPaths(env.XDG_RUNTIME_DIR, "podman/podman.sock"),
    "/run/podman/podman.sock",
  ].map((socket) => ({ address: `unix://${socket}` }));
}

function buildClientOptions({ address, tlsDirectory }: EngineEndpoint, env: Env): Docker.DockerOptions {
  // dockerode reads DOCKER_HOST itself, which overrides `socketPath` unless `host` is explicitly undefined.
  const socket = /^(?:unix|npipe):\/\/(.+)/.exec(address)?.[1];
  if (socket) return { socketPath: socket, host: undefined, protocol: "http" };
  const { protocol, hostname: host, port, username } = new URL(address.includes("://") ? address : `tcp://${address}`);
  if (protocol === "ssh:") {
    return { protocol: "ssh", host, port: port || 22, username, sshOptions: { agent: env.SSH_AUTH_SOCK } };
  }
  if (!tlsDirectory) return { protocol: "http", host, port: port || 2375 };
  const [ca, cert, key] = ["ca", "cert", "key"].map((name) => readFileSync(join(tlsDirectory, `${name}.pem`)));
  return { protocol: "https", host, port: port || 2376, ca, cert, key };
}

async function connectToEngine(endpoint: EngineEndpoint, env: Env): Promise<Engine> {
  const options = buildClientOptions(endpoint, env);
  const versionInfo = await new Docker({ ...options, timeout: RESPONSE_TIMEOUT_MS }).version();
  if (!versionInfo?.ApiVersion) throw new Error("the server is not a Docker engine");
  const getNewerVersion = (a: string, b: string): string => (a.localeCompare(b, "en", { numeric: true }) > 0 ? a : b);
  const minimumVersion = getNewerVersion(API_VERSION, versionInfo.MinAPIVersion ?? API_VERSION);
  const version =
    getNewerVersion(minimumVersion, versionInfo.ApiVersion) === minimumVersion
      ? versionInfo.ApiVersion
      : minimumVersion;
  return {
    docker: new Docker({ ...options, version: `v${version}` }),
    address: endpoint.address,
    podman: versionInfo.Components?.some(({ Name }) => Name.startsWith("Podman")) ?? false,
    version: versionInfo.Version,
  };
}

/** Connects to the first reachable engine. Throws `InputError` if there is none. */
export async function findEngine(env: Env): Promise<Engine> {
  const failures: string[] = [];
  for (const endpoint of listEngineEndpoints(env)) {
    try {
      return await connectToEngine(endpoint, env);
    } catch (error) {
      const messagesByCode: Record<string, string> = {
        ENOENT: "no such socket",
        ECONNREFUSED: "nothing listens there",
        EACCES: "permission denied (is your user in the docker group?)",
      };
      failures.push(`${endpoint.address}: ${messagesByCode[getErrorCode(error) ?? ""] ?? getErrorMessage(error)}`);
    }
  }
  throw new InputError(
    `No Docker engine answers.\n  ${failures.join("\n  ")}\nStart Docker or Podman's socket, or set DOCKER_HOST.`,
  );
}

export async function getEngineCapacity(engine: Engine): Promise<EngineCapacity> {
  const { NCPU, MemTotal, DockerRootDir, Name } = await engine.docker.info();
  // Docker Desktop has a local socket, but its disk is in a virtual machine.
  const local = engine.address.startsWith("unix://") && Name === hostname();
  engine.isLocal = local;
  const disk = local ? await statfs(DockerRootDir).catch(() => undefined) : undefined;
  return {
    cpus: NCPU,
    memoryBytes: MemTotal,
    ...(disk && { freeDiskBytes: disk.bavail * disk.bsize, dataDirectory: DockerRootDir }),
  };
}

/** Whether containers run on this machine's kernel. Never throws. */
export async function isLocalEngine(engine: Engine): Promise<boolean> {
  if (!engine.isLocal) await getEngineCapacity(engine).catch(() => {});
  return engine.isLocal ?? false;
}

/** Returns the HTTP status of an engine API error. */
export function getHttpStatus(error: unknown): number | undefined {
  return (error as { statusCode?: number }).statusCode;
}
