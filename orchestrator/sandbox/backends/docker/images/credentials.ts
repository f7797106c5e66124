import type { Host } from "../../../../platform/host.ts";
import { readClientConfig } from "../client-config.ts";

/** The key under which `docker login` stores Docker Hub's credentials. */
const DOCKER_HUB_SERVER = "https://index.docker.io/v1/";
const HELPER_TIMEOUT_MS = 60_000;
/** The user name with which a credential helper marks its secret as an identity token. */
const TOKEN_USER_NAME = "<token>";

export type RegistryCredentials = { serveraddress: string } & (
  | { username: string; password: string }
  | { identitytoken: string }
);

function getServerHost(server: string): string {
  return server.replace(/^https?:\/\//, "").replace(/\/.*/, "");
}

/** The first component of an image name is a registry only if it has a dot or a port, or is `localhost`. */
function getRegistryServer(imageName: string): string {
  const registry = /^([^/]*[.:][^/]*|localhost)\//.exec(imageName)?.[1] ?? "docker.io";
  return /^(index\.|registry-1\.)?docker\.io$/.test(registry) ? DOCKER_HUB_SERVER : registry;
}

/** A helper fails when it has no entry for `serveraddress`, and the pull is then anonymous. */
async function queryHelper(
  helper: string,
  serveraddress: string,
  { env, signal }: Host,
): Promise<RegistryCredentials | undefined> {
  const { execa } = await import("execa");
  const options = { input: serveraddress, env, extendEnv: false, timeout: HELPER_TIMEOUT_MS, cancelSignal: signal };
  const { failed, stdout } = await execa(`docker-credential-${helper}`, ["get"], { ...options, reject: false });
  if (failed) return undefined;
  let entry: { Username: string; Secret: string };
  try {
    entry = JSON.parse(stdout);
  } catch {
    // The parser's message would quote the output, which may be a secret.
    throw new Error(`docker-credential-${helper} did not print JSON`);
  }
  if (!entry.Secret) return undefined;
  return entry.Username === TOKEN_USER_NAME
    ? { serveraddress, identitytoken: entry.Secret }
    : { serveraddress, username: entry.Username, password: entry.Secret };
}

/** Returns what `docker login` has stored for the registry of `imageName`, and for no other. */
export async function findRegistryCredentials(imageName: string, host: Host): Promise<RegistryCredentials | undefined> {
  const serveraddress = getRegistryServer(imageName);
  const { auths = {}, credHelpers = {}, credsStore } = readClientConfig(host.env);
  const findEntry = <T>(entries: Record<string, T>): T | undefined =>
    Object.entries(entries).find(([server]) => getServerHost(server) === getServerHost(serveraddress))?.[1];
  const helper = findEntry(credHelpers) ?? credsStore;
  const helperCredentials = helper && (await queryHelper(helper, serveraddress, host));
  if (helperCredentials) return helperCredentials;
  const { auth = "", identitytoken } = findEntry(auths) ?? {};
  if (identitytoken) return { serveraddress, identitytoken };
  const [username, password] = Buffer.from(auth, "base64").toString().split(/:(.*)/s);
  return username && password ? { serveraddress, username, password } : undefined;
}
