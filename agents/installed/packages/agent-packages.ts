import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ProctorError } from "../../../orchestrator/platform/errors.ts";
import type { Host } from "../../../orchestrator/platform/host.ts";
import type { Volume } from "../../../orchestrator/sandbox/backend.ts";
import { listDirectoryEntries, packArchive } from "../../../orchestrator/sandbox/files/archive.ts";
import type { Sandbox } from "../../../orchestrator/sandbox/sandbox.ts";
import { quote } from "../../../orchestrator/sandbox/shell/quote.ts";
import type { PackageHashes, PackageSource, Platform } from "./package.ts";
import { CachedPackage } from "./package-cache.ts";

const MOUNT_DIRECTORY = "/run/proctor-agent";
const UPLOAD_DIRECTORY = "/tmp/.proctor-agent-packages";
const BUN_VERSION = "1.4.4";
/** Runs the relay, in images that have no interpreter. It is one file, and starts in a few milliseconds. */
const RELAY_RUNTIME: PackageSource = {
  npm: {
    "linux-x64": `@oven/bun-linux-x64-baseline@${BUN_VERSION}`,
    "linux-arm64": `@oven/bun-linux-aarch64@${BUN_VERSION}`,
    "linux-x64-musl": `@oven/bun-linux-x64-musl-baseline@${BUN_VERSION}`,
    "linux-arm64-musl": `@oven/bun-linux-aarch64-musl@${BUN_VERSION}`,
  },
};
/** No key of an agent's `packages` has a hyphen. */
export const RELAY_RUNTIME_KEY = "relay-runtime";

async function uploadDirectory(sandbox: Sandbox, source: string, target: string): Promise<void> {
  const marker = quote(`${target}/.uploaded`);
  if ((await sandbox.runClean(`[[ -e ${marker} ]]`)).exitCode === 0) return;
  const tar = await sandbox.spawnProcess(`mkdir -p ${quote(target)} && tar -xof - -C ${quote(target)} && : >${marker}`);
  tar.stdout.resume();
  const upload = pipeline(await packArchive(await listDirectoryEntries(source)), tar.stdin);
  const [exitCode, stderr] = await Promise.all([tar.exited, text(tar.stderr), upload]);
  if (exitCode !== 0)
    throw new ProctorError("agent_failed", `Cannot unpack the agent in ${target}: ${stderr.slice(0, 500).trim()}`);
}

/** The packages of one agent, and the relay's runtime. */
export class AgentPackages {
  readonly #packages: Map<string, CachedPackage>;

  /** Throws `InputError` for a package that does not exist. */
  static async resolvePackages(sources: Record<string, PackageSource>, host: Host): Promise<AgentPackages> {
    const entries = Object.entries({ ...sources, [RELAY_RUNTIME_KEY]: RELAY_RUNTIME }).map(
      async ([key, source]) => [key, await CachedPackage.resolvePackage(source, host)] as const,
    );
    return new AgentPackages(new Map(await Promise.all(entries)));
  }

  private constructor(packages: Map<string, CachedPackage>) {
    this.#packages = packages;
  }

  /** The relay's runtime cannot affect a score, so it is left out. */
  getHashes(): Record<string, PackageHashes> {
    const entries = [...this.#packages].filter(([key]) => key !== RELAY_RUNTIME_KEY);
    return Object.fromEntries(entries.map(([key, { hashes }]) => [key, hashes]));
  }

  /** A volume holds all platforms' builds, because an image's platform is known only once its sandbox runs. */
  listVolumes(): Volume[] {
    return [...this.#packages].map(([key, { directory }]) => ({
      source: directory,
      target: `${MOUNT_DIRECTORY}/${key}`,
    }));
  }

  /** Fetches what is not cached, and returns each package's key and directory on this machine. */
  async fetchBuilds(platform: Platform): Promise<(readonly [key: string, directory: string])[]> {
    const missing = this.#packages.values().find(({ hashes }) => !hashes[platform]);
    if (missing) throw new ProctorError("agent_failed", `${missing.label} has no build for this image (${platform}).`);
    return Promise.all(
      this.#packages.entries().map(async ([key, cached]) => [key, await cached.ensureBuild(platform)] as const),
    );
  }

  /** Returns each package's directory in the sandbox, by its key. A sandbox without the volumes gets an upload. */
  async providePackages(sandbox: Sandbox, platform: Platform): Promise<Record<string, string>> {
    const builds = await this.fetchBuilds(platform);
    const isMounted = Boolean(sandbox.spec.volumes?.length);
    const getTarget = (key: string): string => `${isMounted ? MOUNT_DIRECTORY : UPLOAD_DIRECTORY}/${key}/${platform}`;
    if (!isMounted) for (const [key, source] of builds) await uploadDirectory(sandbox, source, getTarget(key));
    return Object.fromEntries(builds.map(([key]) => [key, getTarget(key)]));
  }
}
