import { setTimeout as sleep } from "node:timers/promises";
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { McpServer } from "../../benchmarks/benchmark.ts";
import { getErrorMessage } from "../../platform/errors.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { ConnectionError, fetchInSandbox } from "./sandbox-fetch.ts";
import { SandboxStdioTransport } from "./stdio-transport.ts";

const RETRY_INTERVAL_MS = 500;

/** Throws `ConnectionError` if nothing listens at the server's address. */
async function connectOnce(
  sandbox: Sandbox,
  server: McpServer,
  mode: "legacy" | "auto",
  timeout: number,
): Promise<Client> {
  let connectionError: ConnectionError | undefined;
  let isConnected = false;
  const client = new Client({ name: "proctor", version: "1" }, { versionNegotiation: { mode } });
  const fetch = (url: string | URL, init?: RequestInit): Promise<Response> =>
    fetchInSandbox(sandbox, url, init).catch((error) => {
      // The SSE transport replaces the error.
      if (error instanceof ConnectionError) connectionError = error;
      // The transports would otherwise keep reconnecting.
      if (isConnected && !init?.signal?.aborted) setImmediate(() => client.close().catch(() => {}));
      throw error;
    });
  const transport =
    server.transport === "stdio"
      ? new SandboxStdioTransport(sandbox, [server.command, ...server.args])
      : new (server.transport === "sse" ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(server.url), {
          fetch,
          requestInit: { headers: server.headers },
        });
  // `timeout` covers requests alone, and not an event stream that never names its endpoint.
  const timedOut = Promise.withResolvers<never>();
  using _timer = setTimeout(() => timedOut.reject(new Error("it did not answer in time")), timeout);
  try {
    await Promise.race([client.connect(transport, { timeout }), timedOut.promise]);
    isConnected = true;
    return client;
  } catch (error) {
    await transport.close();
    const errorOutput = transport instanceof SandboxStdioTransport ? transport.errorOutput : "";
    throw connectionError ?? new Error(`${getErrorMessage(error)}\n${errorOutput}`.trim(), { cause: error });
  }
}

/**
 * Connects to `server`, and waits up to `timeoutMs` for it to listen. The `initialize` handshake comes before the newer
 * negotiation, because some older servers exit at any other first request.
 */
export async function connectToServer(sandbox: Sandbox, server: McpServer, timeoutMs: number): Promise<Client> {
  const deadline = performance.now() + timeoutMs;
  const getRemainingMs = (): number => deadline - performance.now();
  for (;;) {
    try {
      return await connectOnce(sandbox, server, "legacy", getRemainingMs());
    } catch (error) {
      await sandbox.assertAlive();
      if (getRemainingMs() < 4 * RETRY_INTERVAL_MS) throw error;
      if (!(error instanceof ConnectionError))
        return connectOnce(sandbox, server, "auto", getRemainingMs()).catch(() => Promise.reject(error));
      await sleep(RETRY_INTERVAL_MS);
    }
  }
}
