// Implements client-go's credential plugin protocol. The client library's version does not set KUBERNETES_EXEC_INFO.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { isatty } from "node:tty";
import { z } from "zod";
import { parseInput, validateValue } from "../../../../input/schema.ts";
import type { Host } from "../../../../platform/host.ts";
import type { ClusterContext } from "./kubeconfig.ts";

const STDIN_FD = 0;

const execConfigSchema = z.object({
  apiVersion: z.enum(["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string().min(1), value: z.string().nullish() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.enum(["Never", "IfAvailable", "Always"]).nullish(),
});

const statusSchema = z
  .object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  })
  .refine((status) => !status.clientCertificateData === !status.clientKeyData, "expected both a certificate and a key")
  .refine((status) => status.token || status.clientCertificateData, "expected a token or a client certificate");
type PluginCredential = z.infer<typeof statusSchema>;

async function describeCluster(cluster: ClusterContext["cluster"]): Promise<object> {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "insecure-skip-tls-verify": cluster.skipTLSVerify || undefined,
    "certificate-authority-data": cluster.caData ?? (cluster.caFile && (await readFile(cluster.caFile, "base64"))),
    "proxy-url": cluster.proxyUrl,
    config: cluster.execExtension ?? null,
  };
}

/** No error quotes `output`, which holds the credential. */
function parsePluginOutput(output: string, apiVersion: string, command: string): PluginCredential {
  let value: unknown;
  try {
    value = JSON.parse(output);
  } catch {
    throw new Error(`The output of the credential plugin ${command} is not JSON.`);
  }
  const result = validateValue(z.object({ apiVersion: z.literal(apiVersion), status: statusSchema }), value);
  if ("value" in result) return result.value.status;
  throw new Error(
    `The output of the credential plugin ${command} has no valid "${result.path.join(".") || "status"}". ` +
      `Expected an ExecCredential of ${apiVersion} with a token, or a client certificate and key.`,
  );
}

/** Runs the `exec` plugin of the context's user. Its standard error may hold login instructions, so it is shown. */
export async function runExecPlugin({ cluster, user }: ClusterContext, host: Host): Promise<PluginCredential> {
  const config = parseInput(execConfigSchema, user.exec, `The "exec" of the kubeconfig user ${user.name}`);
  const { apiVersion, command, interactiveMode } = config;
  const interactive = interactiveMode !== "Never" && isatty(STDIN_FD);
  if (interactiveMode === "Always" && !interactive)
    throw new Error(`The credential plugin ${command} has interactiveMode: Always, but standard input is no terminal.`);
  const spec = { interactive, cluster: config.provideClusterInfo ? await describeCluster(cluster) : undefined };
  const { execa } = await import("execa");
  const subprocess = execa(command, config.args ?? [], {
    env: {
      ...host.env,
      ...Object.fromEntries((config.env ?? []).map(({ name, value }) => [name, value ?? ""])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
    },
    extendEnv: false,
    stdin: interactive ? "inherit" : "ignore",
    stderr: interactive ? "inherit" : "pipe",
    reject: false,
  });
  if (subprocess.stderr) createInterface({ input: subprocess.stderr }).on("line", (line) => host.notify(line));
  const { failed, code, exitCode, signal, stdout } = await subprocess;
  if (!failed) return parsePluginOutput(stdout, apiVersion, command);
  if (code === "ENOENT")
    throw new Error(`The credential plugin ${command} was not found. ${config.installHint ?? ""}`.trim());
  throw new Error(`The credential plugin ${command} failed with ${code ?? signal ?? `exit code ${exitCode}`}.`);
}
