import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

function findPackageRoot(directory: string): string {
  return existsSync(join(directory, "package.json")) ? directory : findPackageRoot(dirname(directory));
}

const packageRoot = findPackageRoot(import.meta.dirname);

/** The path of a file that ships with Proctor, such as `configs/models.yaml`. */
export function resolvePackagePath(path: string): string {
  return join(packageRoot, path);
}

export function readPackageFile(path: string): string {
  return readFileSync(resolvePackagePath(path), "utf8");
}

export const VERSION: string = JSON.parse(readPackageFile("package.json")).version;

/** The commit of this checkout, or `null` for an installed package. */
export async function getCheckoutCommit(): Promise<string | null> {
  if (!existsSync(resolvePackagePath(".git"))) return null;
  return new Promise((resolve) => {
    execFile("git", ["-C", packageRoot, "rev-parse", "HEAD"], (error, commit) => resolve(error ? null : commit.trim()));
  });
}
