// The first process in a page's network namespace. It serves the model APIs, the dataset hub and the npm registry on
// loopback, and then runs bash on its own standard streams. Usage: node mock-services.ts FIXTURE_DIRECTORY
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { ProviderMock } from "../support/api-mocks/provider-mock.ts";
import { NPM_RELEASE } from "../support/stand-in-data.ts";

const LOCAL_MODEL_PORT = 8000;
const PROXY_PORT = 3128;
const APIS_BY_PATH = {
  "/v1/chat/completions": "chat",
  "/v1/completions": "completion",
  "/v1/responses": "responses",
  "/v1/messages": "anthropic",
};
const CODE = "```python\ndef double(x):\n    return x * 2\n```";

const readFixture = (path) => readFileSync(join(process.argv[2], path));

/** An agent with tools runs one command and finishes. Any other request gets an answer in the format that it asks for. */
function createReply(request, turn) {
  const prompt = JSON.stringify(request);
  if (prompt.includes('"execute_bash"'))
    return {
      calls: [turn === 0 ? ["execute_bash", { command: "echo true > run.sh" }] : ["finish", { message: "Done." }]],
    };
  if (request.tools) return { calls: [[request.tools[0].name ?? request.tools[0].function.name, {}]] };
  if (prompt.includes("E5")) return { text: '{"category": "E5", "reason": "The script is incomplete.", "step": 1}' };
  if (prompt.includes("QUALITY")) return { text: "QUALITY=3\nANSWERS=```Multiply by two.```" };
  if (prompt.includes("some factor") && turn === 0) return { text: "By which factor?" };
  return { text: CODE };
}

async function createResponse(request) {
  const api = APIS_BY_PATH[request.url];
  if (api) {
    const body = await json(request);
    return new ProviderMock(api, (turn) => createReply(body, turn)).handleRequest(body, request);
  }
  if (request.headers.host === "registry.npmjs.org") return { body: NPM_RELEASE };
  if (request.url.startsWith("/api/datasets/"))
    return { body: { sha: "0", siblings: [{ rfilename: "quarter-full-test.jsonl" }] } };
  const dataset = /^\/datasets\/.*(ml-bench|swe-bench).*\/resolve\//i.exec(request.url)?.[1];
  if (dataset) return { body: readFixture(`${dataset.toLowerCase()}.jsonl`).toString() };
  return { status: 404, body: { error: { message: `No route ${request.url}` } } };
}

async function handleRequest(request, response) {
  const { status = 200, headers, body } = await createResponse(request);
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}

// The proxy forwards nothing: it answers every tunnel itself, with a certificate that only the page's shell trusts.
const tlsServer = https.createServer({ cert: readFixture("cert.pem"), key: readFixture("key.pem") }, handleRequest);
const proxy = http.createServer().on("connect", (_, socket) => {
  socket.write("HTTP/1.1 200 OK\r\n\r\n");
  tlsServer.emit("connection", socket);
});
await once(proxy.listen(PROXY_PORT, "127.0.0.1"), "listening");
await once(http.createServer(handleRequest).listen(LOCAL_MODEL_PORT, "127.0.0.1"), "listening");

const env = {
  ...process.env,
  HTTPS_PROXY: `http://127.0.0.1:${PROXY_PORT}`,
  NODE_EXTRA_CA_CERTS: join(process.argv[2], "cert.pem"),
};
spawn("bash", ["-O", "expand_aliases", "-o", "pipefail"], { stdio: "inherit", env }).on("exit", () => process.exit());
