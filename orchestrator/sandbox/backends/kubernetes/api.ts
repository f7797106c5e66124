import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import WebSocket from "ws";
import { getErrorCode, isSystemError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import { retryWithBackoff } from "../../../platform/retry.ts";
import { Authenticator } from "./auth/authenticator.ts";
import type { ClusterContext } from "./auth/kubeconfig.ts";
import { ExecChannels } from "./channels.ts";

const CALL_TIMEOUT_MS = 30_000;
const RETRY_DELAYS_MS = [250, 1000, 3000];
const NETWORK_POLICY_RESOURCE = "networkpolicies";

/** An error response from the API server. */
class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function hasApiStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

async function readApiError(response: IncomingMessage): Promise<ApiError> {
  const body = await text(response);
  const status = response.statusCode ?? 0;
  const message = response.headers["content-type"] === "application/json" && JSON.parse(body).message;
  return new ApiError(status, message || `HTTP ${status} ${body.trim().slice(0, 200)}`);
}

function isTransientError(error: unknown): boolean {
  return getErrorCode(error) === "ECONNRESET" || isSystemError(error) || hasApiStatus(error, 429, 500, 502, 503, 504);
}

/** A client for one namespace. Paths start at the resource, as in `pods/NAME`. Transient errors are retried. */
export class KubernetesApi {
  readonly server: string;
  readonly namespace: string;
  readonly #authenticator: Authenticator;

  constructor(context: ClusterContext, namespace: string | undefined, host: Host) {
    this.#authenticator = new Authenticator(context, host);
    this.server = context.cluster.server;
    this.namespace = namespace ?? context.namespace ?? "default";
  }

  requestJson<T>(method: "GET" | "POST" | "DELETE", path: string, body?: object): Promise<T> {
    return this.#runAuthenticated(async (options) =>
      JSON.parse(await text(await this.#sendRequest({ ...options, method }, path, body))),
    );
  }

  /** Deletes a pod. A 404 response is ignored. */
  async deletePod(name: string): Promise<void> {
    await this.requestJson("DELETE", `pods/${name}`).catch(
      (error) => hasApiStatus(error, 404) || Promise.reject(error),
    );
  }

  /** Yields each state of the objects that `path` selects, starting with the current one. Ends after `seconds`. */
  async *watchResources<T>(path: string, seconds: number, signal: AbortSignal): AsyncGenerator<T> {
    const response = await this.#runAuthenticated((options) =>
      this.#sendRequest(options, `${path}&watch=true&timeoutSeconds=${seconds}`),
    );
    try {
      for await (const line of createInterface({ input: response, signal })) {
        const event = JSON.parse(line);
        if (event.type !== "ERROR") yield event.object;
      }
    } catch {
      // A disconnected watch is treated as one that ended early.
    } finally {
      response.destroy();
    }
  }

  /** Opens the streams of an `attach` or an `exec`. */
  openChannels(path: string): Promise<ExecChannels> {
    return this.#runAuthenticated(async (authOptions) => {
      const options = { ...authOptions, handshakeTimeout: CALL_TIMEOUT_MS, perMessageDeflate: false };
      const socket = new WebSocket(this.#buildUrl(path), ExecChannels.PROTOCOLS, options as WebSocket.ClientOptions);
      const channels = new ExecChannels(socket);
      await new Promise((resolve, reject) => {
        socket.once("open", resolve);
        socket.once("error", (error) =>
          reject(/timed out/.test(error.message) ? new ApiError(504, error.message) : error),
        );
        socket.once("unexpected-response", (_, response) => readApiError(response).then(reject, reject));
      }).catch((error) => {
        channels.destroyConnection();
        throw error;
      });
      return channels;
    });
  }

  #buildUrl(path: string): string {
    const group = path.startsWith(NETWORK_POLICY_RESOURCE) ? "apis/networking.k8s.io" : "api";
    return `${this.server}/${group}/v1/namespaces/${this.namespace}/${path}`;
  }

  /** Retries transient errors, and once a 401 response if a new credential is available. */
  #runAuthenticated<T>(runOperation: (options: RequestOptions) => Promise<T>): Promise<T> {
    const runAttempt = async (): Promise<T> => {
      const { options, invalidateCredential } = await this.#authenticator.authenticateRequest();
      try {
        return await runOperation(options);
      } catch (error) {
        if (!hasApiStatus(error, 401) || !invalidateCredential()) throw error;
        return runOperation((await this.#authenticator.authenticateRequest()).options);
      }
    };
    return retryWithBackoff(runAttempt, { delaysMs: RETRY_DELAYS_MS, isRetryable: isTransientError });
  }

  async #sendRequest(requestOptions: RequestOptions, path: string, body?: object): Promise<IncomingMessage> {
    const options = { ...requestOptions, timeout: CALL_TIMEOUT_MS };
    const request = (this.server.startsWith("http:") ? http : https).request(this.#buildUrl(path), options);
    request.on("timeout", () => request.destroy(new ApiError(504, `No answer within ${CALL_TIMEOUT_MS / 1000} s`)));
    // An error after the headers is delivered through the response stream.
    request.on("error", () => {});
    request.setHeader("Content-Type", "application/json").end(body && JSON.stringify(body));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if ((response.statusCode ?? 0) >= 300) throw await readApiError(response);
    return response;
  }
}
