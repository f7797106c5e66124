// The servers of tests/support/mock-network.ts. They run in a network namespace that has no external route.
import { createHash, randomUUID } from "node:crypto";
import { createSocket } from "node:dgram";
import { appendFileSync, createReadStream, existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";

const [directory, role] = process.argv.slice(2);
const appendLog = (line) => appendFileSync(join(directory, "log"), `${line}\n`);
const MIB = Buffer.alloc(2 ** 20, "proctor");
const DNS_RECORDS = {
  "files.example": ["12.0.0.1"],
  "six.example": ["2a00:2:0:0:0:0:0:1"],
  "mixed.example": ["10.0.0.2", "12.0.0.1"],
  "private.example": ["10.0.0.2"],
  "private6.example": ["fd00:0:0:0:0:0:0:2"],
  "mapped.example": ["0:0:0:0:0:ffff:a00:2"],
  "loopback.example": ["127.0.0.1"],
  "host.example": ["11.0.0.1"],
  "host6.example": ["2a00:1:0:0:0:0:0:1"],
};
const queriedNames = new Set();

/** A name under rebind.example is public the first time, and private on later queries. */
function resolveAddresses(name, type) {
  if (!name.endsWith(".rebind.example")) return DNS_RECORDS[name];
  if (type !== 1) return [];
  const wasQueried = queriedNames.has(name);
  queriedNames.add(name);
  return [wasQueried ? "10.0.0.2" : "12.0.0.1"];
}

function buildDnsResponse(query) {
  const labels = [];
  let end = 12;
  for (; query[end]; end += 1 + query[end]) labels.push(query.toString("latin1", end + 1, end + 1 + query[end]));
  const type = query.readUInt16BE(end + 1);
  const addresses = resolveAddresses(labels.join("."), type);
  const encodeAddress = (address) =>
    type === 1
      ? Buffer.from(address.split("."))
      : Buffer.from(
          address
            .split(":")
            .map((part) => part.padStart(4, "0"))
            .join(""),
          "hex",
        );
  const records = (addresses ?? [])
    .filter((address) => type === (net.isIPv4(address) ? 1 : 28))
    .map(encodeAddress)
    .map((bytes) => Buffer.from([0xc0, 12, 0, type, 0, 1, 0, 0, 0, 0, 0, bytes.length, ...bytes]));
  const header = Buffer.of(query[0], query[1], 0x81, addresses ? 0x80 : 0x83, 0, 1, 0, records.length, 0, 0, 0, 0);
  return Buffer.concat([header, query.subarray(12, end + 5), ...records]);
}

async function handleRequest(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://any");
  const file = join(directory, "files", decodeURIComponent(pathname).replace(/\/$/, "/index.html"));
  if (pathname === "/") response.end("reached");
  else if (pathname.endsWith("/unique.bin")) response.end(randomUUID());
  else if (existsSync(`${file}.redirect`))
    response.writeHead(302, { Location: readFileSync(`${file}.redirect`, "utf8") }).end();
  else if (pathname === "/redirect") response.writeHead(302, { Location: searchParams.get("to") }).end();
  else if (pathname === "/large") Readable.from(Array(Number(searchParams.get("mib"))).fill(MIB)).pipe(response);
  else if (pathname === "/cut") response.write("half", () => request.socket.resetAndDestroy());
  else if (pathname === "/hash") {
    const hash = createHash("sha256");
    for await (const chunk of request) hash.update(chunk);
    response.end(hash.digest("hex"));
  } else if (!existsSync(file)) response.writeHead(404).end();
  else {
    const headers = existsSync(`${file}.headers`) ? JSON.parse(readFileSync(`${file}.headers`, "utf8")) : {};
    const type = file.endsWith(".html") ? { "Content-Type": "text/html" } : {};
    createReadStream(file).pipe(response.writeHead(200, { ...type, ...headers }));
  }
}

/** Requires a password and tunnels only to port 443. With `strict`, it rejects IP addresses. */
function createUpstreamProxy(strict) {
  const isAuthorized = ({ method, url, headers }) => {
    appendLog(`proxy ${method} ${url}`);
    return headers["proxy-authorization"] === `Basic ${btoa("user:p@ss")}`;
  };
  const server = http.createServer((request, response) => {
    if (!isAuthorized(request)) return response.writeHead(407).end();
    const { hostname, pathname, search } = new URL(request.url);
    const options = { host: DNS_RECORDS[hostname][0], path: pathname + search, method: request.method };
    request.pipe(
      http.request(options, (upstreamResponse) =>
        upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers)),
      ),
    );
  });
  return server.on("connect", (request, client) => {
    const [host, port] = request.url.split(":");
    client.on("error", () => {});
    if (!isAuthorized(request)) return client.end("HTTP/1.1 407 No\r\n\r\n");
    if (port !== "443" || (strict && net.isIP(host))) return client.end("HTTP/1.1 403 No\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(net.connect(443, DNS_RECORDS[host]?.[0] ?? host).on("error", () => client.destroy())).pipe(client);
  });
}

const logConnections = (server) =>
  server.on("connection", ({ localAddress }) => appendLog(`at ${localAddress.replace("::ffff:", "")}`));
const servers = [[logConnections(http.createServer(handleRequest)), 80]];
if (role === "internet") {
  const [key, cert] = ["key.pem", "files/cert.pem"].map((name) => readFileSync(join(directory, name)));
  const echo = net.createServer({ allowHalfOpen: true }, (client) => client.on("error", () => {}).pipe(client));
  servers.push([logConnections(https.createServer({ key, cert }, handleRequest)), 443], [echo, 7000]);
  servers.push([createUpstreamProxy(false), 3128], [createUpstreamProxy(true), 3129]);
  const dns = createSocket("udp4").on("message", (query, from) =>
    dns.send(buildDnsResponse(query), from.port, from.address),
  );
  await new Promise((resolve) => dns.bind(53, resolve));
}
await Promise.all(servers.map(([server, port]) => new Promise((resolve) => server.listen(port, resolve))));
console.log("ready");
process.stdin.resume().on("end", () => process.exit());
