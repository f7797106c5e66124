import type { RequestOptions } from "node:https";
import type { KubeConfig, User } from "@kubernetes/client-node";
import { readText } from "../../../../input/text.ts";
import { InputError } from "../../../../platform/errors.ts";
import type { Host } from "../../../../platform/host.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import type { ClusterContext } from "./kubeconfig.ts";

/** A `KubeConfig` caches its HTTP agent with the client certificate, so each credential gets a new one. */
interface Credential {
  config: KubeConfig;
  expiryTime: number;
}

interface Authentication {
  options: RequestOptions;
  /** Discards the credential after a 401 response. Returns whether a retry will use another. */
  invalidateCredential(): boolean;
}

const encodeBase64 = (pem: string | null | undefined): string | undefined =>
  pem ? Buffer.from(pem).toString("base64") : undefined;

/** Provides the TLS settings and the credential of each request, with kubectl's precedence and refresh rules. */
export class Authenticator {
  readonly #context: ClusterContext;
  readonly #host: Host;
  readonly #usesPlugin: boolean;
  /** Shared by concurrent requests, so that the plugin runs once for all of them. */
  #credential?: Promise<Credential>;
  #lastFileToken?: string;

  constructor(context: ClusterContext, host: Host) {
    const { exec, token, tokenFile, username, certData, certFile } = context.user;
    this.#context = context;
    this.#host = host;
    this.#usesPlugin = Boolean(exec) && !(token || tokenFile || username || certData || certFile);
  }

  async authenticateRequest(): Promise<Authentication> {
    const cachedCredential = this.#credential;
    if (cachedCredential && (await cachedCredential).expiryTime <= Date.now())
      this.#discardCredential(cachedCredential);
    this.#credential ??= this.#createCredential();
    const credential = this.#credential;
    const { config } = await credential.catch((error) => {
      this.#discardCredential(credential);
      throw error;
    });
    const options: RequestOptions = { headers: { "User-Agent": "proctor" } };
    await config.applyToHTTPSOptions(options);
    const token = await this.#readTokenFile();
    if (token) options.headers = { ...options.headers, Authorization: `Bearer ${token}` };
    const invalidateCredential = (): boolean => {
      if (this.#usesPlugin) this.#discardCredential(credential);
      return this.#usesPlugin;
    };
    return { options, invalidateCredential };
  }

  #discardCredential(credential: Promise<Credential>): void {
    if (this.#credential === credential) this.#credential = undefined;
  }

  async #createCredential(): Promise<Credential> {
    const { cluster } = this.#context;
    const status = this.#usesPlugin ? await runExecPlugin(this.#context, this.#host) : undefined;
    const user: User = {
      ...this.#context.user,
      exec: undefined,
      ...(status && {
        token: status.token ?? undefined,
        certData: encodeBase64(status.clientCertificateData),
        keyData: encodeBase64(status.clientKeyData),
      }),
    };
    const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
    const config = new KubeConfig();
    config.loadFromClusterAndUser(cluster, user);
    const expiry = status?.expirationTimestamp;
    return { config, expiryTime: expiry ? Date.parse(expiry) : Number.POSITIVE_INFINITY };
  }

  /** The file is rotated during a run. While it is missing or empty, the last token from it, or else `token`, is used. */
  async #readTokenFile(): Promise<string | undefined> {
    const { tokenFile, token } = this.#context.user;
    if (!tokenFile) return undefined;
    try {
      const fileToken = (await readText(tokenFile)).trim();
      if (!fileToken) throw new InputError(`The kubeconfig's tokenFile ${tokenFile} is empty.`);
      this.#lastFileToken = fileToken;
    } catch (error) {
      if (!this.#lastFileToken && !token) throw error;
    }
    return this.#lastFileToken;
  }
}
