import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { execa } from "execa";
import { generate } from "selfsigned";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  buildTestEnvironment,
  createTemporaryDirectory,
  createTestHost,
  MAIN,
  readJsonl,
} from "../../../../../tests/support/proctor.ts";
import { openCluster } from "../cluster.ts";

const API_VERSION = "client.authentication.k8s.io/v1";
const createCertificate = (value) =>
  generate([{ name: "commonName", value }], {
    keyType: "ec",
    algorithm: "sha256",
    extensions: [{ name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] }],
  });
const SERVER_CERTIFICATE = await createCertificate("server");

/** Logs its input, and prints the item of statuses.json whose index is the number of earlier calls. */
const PLUGIN_SOURCE = `#!/usr/bin/env node
const fs = require("node:fs");
const info = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
const logPath = __dirname + "/calls.jsonl";
const callIndex = fs.readFileSync(logPath, "utf8").split("\\n").length - 1;
const call = { info, args: process.argv.slice(2), profile: process.env.PROFILE, hasTerminal: process.stdin.isTTY };
fs.appendFileSync(logPath, JSON.stringify(call) + "\\n");
const statuses = require("./statuses.json");
console.log(JSON.stringify({ apiVersion: info.apiVersion, kind: info.kind, status: statuses[callIndex] }));`;

/** Starts an API server with no pods, and writes a kubeconfig for it beside the plugin `bin/plugin.cjs`. */
async function startMockCluster(user, statuses = []) {
  const identities = [];
  const rejectedIdentities = new Set();
  const { cert, private: key } = SERVER_CERTIFICATE;
  const server = createServer({ cert, key, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    const identity = request.headers.authorization ?? request.socket.getPeerCertificate().subject?.CN;
    identities.push(identity);
    response.writeHead(rejectedIdentities.has(identity) ? 401 : 200).end('{"items": []}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const url = `https://127.0.0.1:${server.address().port}`;
  const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "lab" } }];
  const directory = createTemporaryDirectory();
  const writeFile = (path, content) => writeFileSync(join(directory, path), content, { mode: 0o755 });
  const kubeconfig = {
    "current-context": "lab",
    clusters: [{ name: "lab", cluster: { server: url, "certificate-authority": "ca.crt", extensions } }],
    users: [{ name: "alice", user }],
    contexts: [{ name: "lab", context: { cluster: "lab", user: "alice" } }],
  };
  mkdirSync(join(directory, "bin"));
  writeFile("config", JSON.stringify(kubeconfig));
  writeFile("ca.crt", cert);
  writeFile("bin/plugin.cjs", PLUGIN_SOURCE);
  writeFile("bin/statuses.json", JSON.stringify(statuses));
  writeFile("bin/calls.jsonl", "");
  const host = createTestHost({ KUBECONFIG: join(directory, "config") });
  return {
    ...{ url, directory, host, identities, rejectedIdentities, writeFile },
    readPluginCalls: () => readJsonl(join(directory, "bin/calls.jsonl")),
    /** Sends one request, and returns a function that sends another. */
    async connectClient() {
      const { api } = await openCluster(host, undefined);
      return () => api.requestJson("GET", "pods");
    },
  };
}

const createExecUser = (overrides) => ({
  exec: { apiVersion: API_VERSION, command: "./bin/plugin.cjs", ...overrides },
});

describe("tokenFile", () => {
  test("is relative to the kubeconfig, and a rotated token is used", async () => {
    const cluster = await startMockCluster({ tokenFile: "token" });
    cluster.writeFile("token", "first\n");
    const listPods = await cluster.connectClient();
    cluster.writeFile("token", "second\r\n");
    await listPods();
    rmSync(join(cluster.directory, "token"));
    await listPods();
    expect(cluster.identities).toEqual(["Bearer first", "Bearer second", "Bearer second"]);
  });

  test("takes precedence over token once it is readable, and over a plugin", async () => {
    const cluster = await startMockCluster({ tokenFile: "token", token: "inline", ...createExecUser() });
    const listPods = await cluster.connectClient();
    cluster.writeFile("token", "from-file");
    await listPods();
    expect(cluster.identities).toEqual(["Bearer inline", "Bearer from-file"]);
    expect(cluster.readPluginCalls()).toEqual([]);
  });

  test("is named in the error if it is missing or empty", async () => {
    const cluster = await startMockCluster({ tokenFile: "token" });
    await expect(cluster.connectClient()).rejects.toThrow(join(cluster.directory, "token"));
    cluster.writeFile("token", "\n");
    await expect(cluster.connectClient()).rejects.toThrow(/tokenFile .*token is empty/);
    expect(cluster.identities).toEqual([]);
  });
});

describe("an exec plugin", () => {
  test("gets its arguments, its variables and KUBERNETES_EXEC_INFO, and its token is cached", async () => {
    const user = createExecUser({ args: ["get-token"], env: [{ name: "PROFILE", value: "lab" }] });
    const cluster = await startMockCluster(user, [{ token: "first" }]);
    await (await cluster.connectClient())();
    const info = { kind: "ExecCredential", apiVersion: API_VERSION, spec: { interactive: false } };
    expect(cluster.readPluginCalls()).toEqual([{ info, args: ["get-token"], profile: "lab" }]);
    expect(cluster.identities).toEqual(["Bearer first", "Bearer first"]);
  });

  test("gets the server, its certificate authority and its extension with provideClusterInfo", async () => {
    const cluster = await startMockCluster(createExecUser({ provideClusterInfo: true }), [{ token: "first" }]);
    await cluster.connectClient();
    expect(cluster.readPluginCalls()[0].info.spec.cluster).toEqual({
      server: cluster.url,
      "certificate-authority-data": readFileSync(join(cluster.directory, "ca.crt"), "base64"),
      config: { audience: "lab" },
    });
  });

  test("runs once for concurrent requests after its credential has expired", async () => {
    const statuses = [
      { token: "first", expirationTimestamp: "2020-01-01T00:00:00Z" },
      { token: "second", expirationTimestamp: "2999-01-01T00:00:00+02:00" },
    ];
    const cluster = await startMockCluster(createExecUser(), statuses);
    const listPods = await cluster.connectClient();
    await Promise.all([listPods(), listPods(), listPods()]);
    expect(cluster.identities).toEqual(["Bearer first", ...Array(3).fill("Bearer second")]);
    expect(cluster.readPluginCalls()).toHaveLength(2);
  });

  test("runs again after a 401, and its new client certificate is used", async () => {
    const certificates = await Promise.all(["old", "new"].map(createCertificate));
    const statuses = certificates.map((pair) => ({ clientCertificateData: pair.cert, clientKeyData: pair.private }));
    const cluster = await startMockCluster(createExecUser(), statuses);
    const listPods = await cluster.connectClient();
    cluster.rejectedIdentities.add("old");
    await listPods();
    expect(cluster.identities).toEqual(["old", "old", "new"]);
  });

  test("is not run a third time if the server rejects its new credential too", async () => {
    const cluster = await startMockCluster(createExecUser(), Array(3).fill({ token: "revoked" }));
    cluster.rejectedIdentities.add("Bearer revoked");
    await expect(cluster.connectClient()).rejects.toThrow("HTTP 401");
    expect(cluster.readPluginCalls()).toHaveLength(2);
  });

  test("runs again for the next request after it has failed", async () => {
    const statuses = [{ token: "first", expirationTimestamp: "2020-01-01T00:00:00Z" }, {}, { token: "third" }];
    const cluster = await startMockCluster(createExecUser(), statuses);
    const listPods = await cluster.connectClient();
    await expect(listPods()).rejects.toThrow('no valid "status"');
    await listPods();
    expect(cluster.identities).toEqual(["Bearer first", "Bearer third"]);
  });

  test.for([
    ["IfAvailable", true],
    ["Never", false],
  ])("with interactiveMode: %s on a terminal has interactive: %s", async ([interactiveMode, isInteractive]) => {
    const cluster = await startMockCluster(createExecUser({ interactiveMode }), [{ token: "first" }]);
    cluster.writeFile("cluster.yaml", "{}");
    const command = ["node", MAIN, "clean", "--dry-run", "--kubernetes", "cluster.yaml"];
    await execa("python3", ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", ...command], {
      cwd: cluster.directory,
      env: buildTestEnvironment({ KUBECONFIG: "config", DOCKER_HOST: `unix://${cluster.directory}/none.sock` }),
      extendEnv: false,
    });
    const [{ info, hasTerminal = false }] = cluster.readPluginCalls();
    expect(info.spec.interactive).toBe(isInteractive);
    expect(hasTerminal).toBe(isInteractive);
  });

  test("has its standard error shown", async () => {
    const user = createExecUser({ command: "sh", args: ["-c", "echo 'Log in first.' >&2; exit 3"] });
    const cluster = await startMockCluster(user);
    await expect(cluster.connectClient()).rejects.toThrow("The credential plugin sh failed with exit code 3.");
    expect(cluster.host.notices).toEqual(["Log in first."]);
  });

  test.for([
    [{ command: "absent-plugin", installHint: "Install the SDK." }, "absent-plugin was not found. Install the SDK."],
    [{ interactiveMode: "Always" }, "standard input is no terminal"],
    [{ apiVersion: "client.authentication.k8s.io/v1alpha1" }, '"apiVersion"'],
    [{ command: "echo", args: ["made-up-secret"] }, "is not JSON"],
    [{ command: "echo", args: ['{"apiVersion": "v0", "status": {"token": "made-up-secret"}}'] }, 'valid "apiVersion"'],
    [
      { command: "echo", args: [`{"apiVersion": "${API_VERSION}", "status": {"clientKeyData": "made-up-secret"}}`] },
      'valid "status"',
    ],
  ])("with %j is rejected, without its output in the message", async ([overrides, expectedMessage]) => {
    const cluster = await startMockCluster(createExecUser(overrides));
    const { message } = await cluster.connectClient().catch((error) => error);
    expect(message).toContain(expectedMessage);
    expect(message).not.toContain("made-up-secret");
  });
});
