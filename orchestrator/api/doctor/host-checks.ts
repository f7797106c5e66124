import { existsSync } from "node:fs";
import { access, constants, stat, statfs } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { execa } from "execa";
import type { Host } from "../../platform/host.ts";
import { formatGib } from "../../sandbox/provisioning/preflight.ts";
import { type Check, createFailedCheck } from "./check.ts";

const MIN_FREE_BYTES = 2 ** 29;
const RECOMMENDED_FREE_BYTES = 5 * 2 ** 30;

export function checkFreeSpace(location: string, freeBytes: number, fix: string): Check {
  const detail = `${formatGib(freeBytes)} free for ${location}`;
  if (freeBytes >= RECOMMENDED_FREE_BYTES) return { name: "disk", status: "ok", detail };
  return { name: "disk", status: freeBytes < MIN_FREE_BYTES ? "problem" : "warning", detail, fix };
}

/** Checks `directory`, or its nearest existing ancestor. `settingName` is the flag or variable that changes it. */
export async function checkDirectory(directory: string, settingName: string): Promise<Check> {
  let existingPath = resolve(directory);
  while (!existsSync(existingPath)) existingPath = dirname(existingPath);
  const alternative = `choose another with ${settingName}`;
  try {
    if (!(await stat(existingPath)).isDirectory()) throw new Error(`${existingPath} is a file`);
    await access(existingPath, constants.W_OK);
    const { bavail, bsize } = await statfs(existingPath);
    return checkFreeSpace(directory, bavail * bsize, `Free some disk space, or ${alternative}.`);
  } catch (error) {
    return createFailedCheck("disk", error, `Make ${directory} a writable directory, or ${alternative}.`);
  }
}

export async function checkGit({ env }: Host): Promise<Check> {
  const { failed, stdout } = await execa("git", ["--version"], { env, extendEnv: false, reject: false });
  if (!failed) return { name: "git", status: "ok", detail: stdout };
  return { name: "git", status: "warning", detail: "not found; tasks with a repository need it", fix: "Install git." };
}
