import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Host } from "../platform/host.ts";
import { replaceControlCharacters } from "../report/format/table.ts";

/** Completes `overrides` with this process's environment and standard error. No other module outside cli/ uses either. */
export function createHost(overrides: Partial<Host> = {}): Host {
  const env = overrides.env ?? process.env;
  const userCacheDirectory = env.XDG_CACHE_HOME || join(homedir(), ".cache");
  return {
    env,
    cacheFolder: resolve(overrides.cacheFolder || env.PROCTOR_CACHE || join(userCacheDirectory, "proctor")),
    notify: overrides.notify ?? ((message) => void process.stderr.write(`${replaceControlCharacters(message)}\n`)),
    signal: overrides.signal ?? new AbortController().signal,
  };
}
