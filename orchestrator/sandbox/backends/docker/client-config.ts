import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage, InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";

/** The keys of the Docker client's config.json that Proctor uses. */
export interface ClientConfig {
  currentContext?: string;
  auths?: Record<string, { auth?: string; identitytoken?: string } | undefined>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
  /** By the engine's address, or `default`. */
  proxies?: Record<string, Record<string, string> | undefined>;
}

export function getConfigDirectory(env: Host["env"]): string {
  return env.DOCKER_CONFIG || join(env.HOME ?? "", ".docker");
}

/** Reads one of the Docker client's JSON files. Throws `InputError`. */
export function readSettings(path: string) {
  try {
    return JSON.parse(readFileSync(path, "utf8").trim() || "{}");
  } catch (error) {
    throw new InputError(`Cannot read Docker's ${path}: ${getErrorMessage(error)}\nFix or remove the file.`);
  }
}

export function readClientConfig(env: Host["env"]): ClientConfig {
  const path = join(getConfigDirectory(env), "config.json");
  return (existsSync(path) && readSettings(path)) || {};
}

/** Returns the proxy variables that `docker build` passes as build arguments. The engine keeps them out of the image. */
export function getProxyBuildArguments(engineAddress: string, env: Host["env"]): Record<string, string> {
  const { proxies } = readClientConfig(env);
  const settings = proxies?.[engineAddress] ?? proxies?.default ?? {};
  return Object.fromEntries(
    ["http", "https", "ftp", "all", "no"].flatMap((scheme) => {
      const value = settings[`${scheme}Proxy`];
      const names = [`${scheme}_proxy`, `${scheme}_proxy`.toUpperCase()];
      return value ? names.map((name) => [name, value]) : [];
    }),
  );
}
