import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { isIP } from "node:net";
import { Duplex, Readable } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { Sandbox } from "../../sandbox/sandbox.ts";

/** Connects to host $1 and port $2, prints one byte, and copies both directions until either ends. */
const BRIDGE_SCRIPT = `{ command exec 3<>"/dev/tcp/$1/$2"; } 2>&1 || exit
printf '\\0'
cat <&3 & cat <&0 >&3 &
wait -n
kill 0`;
const BODILESS_STATUSES = [204, 205, 304];

/** The sandbox cannot open a TCP connection to a server. */
export class ConnectionError extends Error {}

async function openConnection(sandbox: Sandbox, host: string, port: string, signal: AbortSignal): Promise<Duplex> {
  const bridge = await sandbox.spawnProcess(["bash", "--norc", "-c", BRIDGE_SCRIPT, "bash", host, port]);
  sandbox.excludeFromJobs(bridge.pid);
  bridge.stderr.resume();
  // The type declarations omit the documented pair of Node streams.
  const socket = Duplex.from({ readable: bridge.stdout, writable: bridge.stdin } as never);
  socket.on("error", () => {}).once("close", () => bridge.kill("SIGTERM"));
  try {
    await once(socket, "readable", { signal });
    const output: Buffer = socket.read() ?? Buffer.alloc(0);
    if (output[0] !== 0)
      throw new ConnectionError(`cannot connect to ${host}:${port}: ${String(output).trim().split(": ").at(-1)}`);
    socket.unshift(output.subarray(1));
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

function convertResponse(response: IncomingMessage): Response {
  const status = response.statusCode ?? 0;
  const headers = Object.entries(response.headersDistinct).flatMap(([name, values = []]) =>
    values.map((value): [string, string] => [name, value]),
  );
  const hasBody = !BODILESS_STATUSES.includes(status);
  if (!hasBody) response.resume();
  return new Response(hasBody ? (Readable.toWeb(response) as ReadableStream) : null, { status, headers });
}

/**
 * Like `fetch` with `redirect: "manual"`, but the sandbox's bash opens the connection. So the sandbox's names and network
 * mode apply, and no URL reaches the host's network.
 */
export async function fetchInSandbox(sandbox: Sandbox, input: string | URL, init?: RequestInit): Promise<Response> {
  const outgoing = new Request(input, init);
  const { method } = outgoing;
  const signal = init?.signal ?? outgoing.signal;
  const url = new URL(outgoing.url);
  const isSecure = url.protocol === "https:";
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const body = await outgoing.bytes();
  const socket = await openConnection(sandbox, host, url.port || (isSecure ? "443" : "80"), signal);
  const clientRequest = request({
    method,
    signal,
    path: url.pathname + url.search,
    headers: { host: url.host, ...Object.fromEntries(outgoing.headers) },
    createConnection: () => (isSecure ? connectTls({ socket, host, servername: isIP(host) ? "" : host }) : socket),
  });
  clientRequest.on("error", () => {}).once("close", () => socket.destroy());
  const [response] = await once(clientRequest.end(body), "response");
  return convertResponse(response);
}
