import { z } from "zod";

export const PLATFORMS = ["linux-x64", "linux-arm64", "linux-x64-musl", "linux-arm64-musl"] as const;
/** An image's architecture and C library. Without a suffix, the library is glibc. */
export type Platform = (typeof PLATFORMS)[number];

const npmSpecifierSchema = z.string().regex(/^(@[\w.-]+\/)?[\w.-]+@(\d|\{\{version\}\})\S*$/, "expected NAME@VERSION");

export const packageSourceSchema = z.union(
  [
    z.strictObject({ npm: z.union([npmSpecifierSchema, z.partialRecord(z.enum(PLATFORMS), npmSpecifierSchema)]) }),
    z.strictObject({ pypi: z.string().regex(/^\w[\w.-]*==\S+$/), python: z.string().regex(/^3\.\d+$/) }),
  ],
  `expected npm: NAME@VERSION, or one of those for each of ${PLATFORMS.join(", ")}; or pypi: NAME==VERSION with python: "3.N"`,
);
export type PackageSource = z.infer<typeof packageSourceSchema>;

/** The hash that the registry publishes for each platform that has a build. */
export type PackageHashes = Partial<Record<Platform, string>>;

/** Fetches one package from one kind of registry. It never runs the package's code. */
export interface PackageInstaller {
  /** Names the package in messages and in the cache. */
  label: string;
  fetchHashes(): Promise<PackageHashes>;
  /** Creates `directory`, from the build whose hash is `hash`. */
  installPackage(directory: string, platform: Platform, hash: string): Promise<void>;
}

/** Returns the architecture as `uname -m` names it. */
export function getMachineName(platform: Platform): string {
  return platform.includes("x64") ? "x86_64" : "aarch64";
}
