import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { delimiter, dirname, join, resolve, sep } from "node:path";
import type { Cluster, Context, User } from "@kubernetes/client-node";
import { parse } from "yaml";
import { readText } from "../../../../input/text.ts";
import { getErrorMessage, InputError } from "../../../../platform/errors.ts";
import type { Host } from "../../../../platform/host.ts";

const SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";
const EXEC_EXTENSION_NAME = "client.authentication.k8s.io/exec";

/** The cluster and user of one context, with absolute paths and the keys that the client library drops. */
export interface ClusterContext {
  cluster: Cluster & { execExtension?: unknown };
  user: User & { tokenFile?: string };
  namespace?: string;
}

interface KubeconfigFile {
  clusters: ClusterContext["cluster"][];
  users: ClusterContext["user"][];
  contexts: Context[];
  currentContext?: string;
}

interface RawKubeconfig {
  clusters?: { cluster: { extensions?: { name: string; extension: unknown }[] } }[];
  users?: { user?: { tokenFile?: string } }[];
}

async function loadInClusterContext(host: string, port = "443"): Promise<ClusterContext> {
  const name = "in-cluster";
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    cluster: { name, server, caFile: `${SERVICE_ACCOUNT_DIRECTORY}/ca.crt`, skipTLSVerify: false },
    user: { name, tokenFile: `${SERVICE_ACCOUNT_DIRECTORY}/token` },
    namespace: (await readText(`${SERVICE_ACCOUNT_DIRECTORY}/namespace`)).trim(),
  };
}

/** Resolves relative paths against the file's directory. A command without a separator is left for the PATH search. */
async function readKubeconfigFile(path: string): Promise<KubeconfigFile> {
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  const directory = dirname(resolve(path));
  const text = (await readText(path)).trimEnd() || "{}";
  try {
    config.loadFromString(text);
    config.makePathsAbsolute(directory);
    const raw: RawKubeconfig = parse(text, { merge: true, logLevel: "error" });
    const clusters = config.clusters.map((cluster, index) => {
      const extensions = raw.clusters?.[index]?.cluster.extensions;
      return { ...cluster, execExtension: extensions?.find(({ name }) => name === EXEC_EXTENSION_NAME)?.extension };
    });
    const users = config.users.map(({ exec, ...user }, index) => {
      const tokenFile = raw.users?.[index]?.user?.tokenFile;
      return {
        ...user,
        tokenFile: tokenFile && resolve(directory, tokenFile),
        exec: exec?.command?.includes(sep) ? { ...exec, command: resolve(directory, exec.command) } : exec,
      };
    });
    return { clusters, users, contexts: config.contexts, currentContext: config.currentContext };
  } catch (error) {
    // Later lines of the message quote the file, which contains credentials.
    throw new InputError(`${path} is not a kubeconfig: ${getErrorMessage(error).split("\n")[0]}`);
  }
}

/** Loads a context in kubectl's search order. There is no default server address. Throws `InputError`. */
export async function loadClusterContext(env: Host["env"], contextName: string | undefined): Promise<ClusterContext> {
  const paths = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (paths.length === 0 && env.HOME) paths.push(join(env.HOME, ".kube/config"));
  const files = await Array.fromAsync(paths.filter(existsSync), readKubeconfigFile);
  if (files.length === 0) {
    if (!env.KUBECONFIG && !contextName && env.KUBERNETES_SERVICE_HOST)
      return loadInClusterContext(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT);
    throw new InputError(
      `There is no kubeconfig at ${paths.join(" or ") || "~/.kube/config"}. Set KUBECONFIG to your cluster's.`,
    );
  }
  // The first file that sets a value, or has an entry with a given name, takes precedence.
  const selectedName = contextName || files.find(({ currentContext }) => currentContext)?.currentContext;
  const contexts = files.flatMap((file) => file.contexts);
  const context = contexts.find(({ name }) => name === selectedName);
  const cluster = files.flatMap((file) => file.clusters).find(({ name }) => name === context?.cluster);
  const user = files.flatMap((file) => file.users).find(({ name }) => name === context?.user) ?? { name: "anonymous" };
  if (cluster) return { cluster, user, namespace: context?.namespace };
  const names = contexts.map(({ name }) => name).join(", ") || "none";
  const missingItem = selectedName ? `no cluster for the context ${selectedName}` : "no current context";
  throw new InputError(`The kubeconfig has ${missingItem}. Its contexts are: ${names}.`);
}
