import { hash } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { execa } from "execa";
import { z } from "zod";
import { downloadBytes } from "../../../orchestrator/benchmarks/datasets/download.ts";
import { getErrorMessage } from "../../../orchestrator/platform/errors.ts";
import type { Host } from "../../../orchestrator/platform/host.ts";
import { type PackageHashes, type PackageInstaller, PLATFORMS, type Platform } from "./package.ts";

const DEFAULT_REGISTRY = "https://registry.npmjs.org";
const releaseSchema = z.object({ dist: z.object({ tarball: z.url(), integrity: z.string() }) });

/** Returns `undefined` if the registry has no such release. */
async function fetchRelease(specifier: string, host: Host): Promise<z.infer<typeof releaseSchema>["dist"] | undefined> {
  const registry = (host.env.npm_config_registry || host.env.NPM_CONFIG_REGISTRY || DEFAULT_REGISTRY).replace(
    /\/$/,
    "",
  );
  try {
    const metadata = await downloadBytes(`${registry}/${specifier.replace(/(?<=.)@/, "/")}`, host);
    return releaseSchema.parse(JSON.parse(metadata.toString())).dist;
  } catch (error) {
    if (getErrorMessage(error) === "HTTP 404") return undefined;
    throw error;
  }
}

/** Unpacks the package's tarball. Its dependencies are not fetched, and its install scripts are not run. */
export function createNpmInstaller(source: string | Partial<Record<Platform, string>>, host: Host): PackageInstaller {
  const getSpecifier = (platform: Platform): string | undefined =>
    typeof source === "string" ? source : source[platform];
  const releases = new Map<string, ReturnType<typeof fetchRelease>>();
  const getRelease = async (platform: Platform): ReturnType<typeof fetchRelease> => {
    const specifier = getSpecifier(platform);
    return specifier ? releases.getOrInsertComputed(specifier, () => fetchRelease(specifier, host)) : undefined;
  };
  return {
    label: PLATFORMS.map(getSpecifier).find(Boolean) ?? "",
    async fetchHashes(): Promise<PackageHashes> {
      const entries = PLATFORMS.map(async (platform) => [platform, (await getRelease(platform))?.integrity]);
      return Object.fromEntries((await Promise.all(entries)).filter(([, integrity]) => integrity));
    },
    async installPackage(directory, platform, integrity) {
      const release = await getRelease(platform);
      if (!release) throw new Error("the registry no longer has it");
      const tarball = await downloadBytes(release.tarball, host);
      const [algorithm = ""] = integrity.split("-");
      const actualIntegrity = `${algorithm}-${hash(algorithm, tarball, "base64")}`;
      if (actualIntegrity !== integrity) throw new Error(`its hash is ${actualIntegrity}, not ${integrity}`);
      await mkdir(directory);
      await execa("tar", ["-xzf", "-", "--no-same-owner", "--strip-components=1", "-C", directory], {
        input: tarball,
        cancelSignal: host.signal,
      });
    },
  };
}
