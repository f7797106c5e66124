import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createRedactor } from "../orchestrator/model/config/credentials.ts";
import { resolveModel } from "../orchestrator/model/config/resolve-model.ts";
import {
  createErrorResponse,
  createFinishResponse,
  createToolCallResponse,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeMlBenchTasks } from "./support/repository.ts";

const TOKEN = "made-up-token-4711";

function writeConfig(directory, baseUrl, completionKwargs) {
  const path = join(directory, "config.toml");
  writeFileSync(path, `[llm.lab]\nmodel = "m"\nbase_url = "${baseUrl}"\ncompletion_kwargs = { ${completionKwargs} }\n`);
  return path;
}

function createBenchmark() {
  const cwd = createTemporaryDirectory();
  const args = ["run", "ml-bench", "--dataset", writeMlBenchTasks(cwd, 1).dataset, "--sandbox", "bubblewrap", "--json"];
  return { cwd, runModel: (flags) => runProctor([...args, "--model", "lab", ...flags], { cwd }) };
}

function readAllFiles(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8")).join("\n");
}

test("extra_headers are sent as headers, and no credential is stored or exported", async () => {
  using server = await startModelServer((_, { headers }) =>
    createToolCallResponse(["finish", { message: headers.authorization }]),
  );
  const { cwd, runModel } = createBenchmark();
  const kwargs = `min_p = 0.1, aws_session_token = "${TOKEN}-aws", extra_headers = { Authorization = "Bearer ${TOKEN}" }`;
  const out = join(cwd, "out");
  const { stdout, stderr } = await runModel(["--config", writeConfig(cwd, server.url, kwargs), "--out", out]);
  const html = await runProctor(["export", out, "--format", "html"]);

  const [{ headers, body }] = server.requests;
  expect(headers.authorization).toBe(`Bearer ${TOKEN}`);
  expect(body).not.toHaveProperty("extra_headers");
  expect(body).toMatchObject({ min_p: 0.1, aws_session_token: `${TOKEN}-aws` });
  expect(readRunRecords(out)).toMatchObject([{ status: "scored", metadata: { model_settings: { min_p: 0.1 } } }]);
  expect(html.stdout).toContain("[redacted]");
  expect(readAllFiles(out) + html.stdout + stdout + stderr).not.toContain(TOKEN);
});

test("a query value that a server's error quotes is not stored", async () => {
  using server = await startModelServer((_, request) => createErrorResponse(400, `Cannot POST ${request.url}`));
  const { cwd, runModel } = createBenchmark();
  const out = join(cwd, "out");
  const { stdout, stderr } = await runModel(["--base-url", `${server.url}?key=${TOKEN}`, "--out", out]);
  expect(readRunRecords(out)[0].error).toContain("key=[redacted]");
  expect(readAllFiles(out) + stdout + stderr).not.toContain(TOKEN);
});

test("a run whose manifest holds a header from version 0.1.0 resumes", async () => {
  using server = await startModelServer(createFinishResponse);
  const { cwd, runModel } = createBenchmark();
  const flags = ["--config", writeConfig(cwd, server.url, `extra_headers = { x-key = "${TOKEN}" }`)];
  const { path } = JSON.parse((await runModel(flags)).stdout);
  const oldPath = path.replace(/.{8}$/, "00000000");
  renameSync(join(cwd, path), join(cwd, oldPath));
  const manifestPath = join(cwd, oldPath, "manifest.json");
  const manifest = JSON.parse(readFileSync(manifestPath, "utf8"));
  manifest.settings.model.extra_body = { extra_headers: { "x-key": TOKEN } };
  writeFileSync(manifestPath, JSON.stringify(manifest));
  const requestCount = server.requests.length;

  expect(JSON.parse((await runModel(flags)).stdout).path).toBe(oldPath);
  expect(server.requests).toHaveLength(requestCount);
});

test("headers and credential fields go only to the entry's own server", async () => {
  const kwargs = `min_p = 0.1, api_key = "${TOKEN}", client_secret = "${TOKEN}", headers = { x-key = "${TOKEN}" }`;
  const configFile = writeConfig(createTemporaryDirectory(), "http://localhost:1/v1", kwargs);
  const resolveAt = (base_url) => resolveModel({ name: "lab", configFile, overrides: { base_url } }, {});
  expect(await resolveAt(undefined)).toMatchObject({ apiKey: TOKEN, headers: { "x-key": TOKEN } });
  const moved = await resolveAt("http://localhost:2/v1");
  expect(moved.extra_body).toEqual({ min_p: 0.1 });
  expect(JSON.stringify(moved)).not.toContain(TOKEN);
});

test("an invalid header value is rejected without being quoted", async () => {
  const configFile = writeConfig(
    createTemporaryDirectory(),
    "http://localhost:1/v1",
    `extra_headers = { x-key = "${TOKEN}\\nx" }`,
  );
  const { message } = await resolveModel({ name: "lab", configFile }, {}).catch((error) => error);
  expect(message).toMatch(/extra_headers.x-key.*printable ASCII/);
  expect(message).not.toContain(TOKEN);
});

test.each([
  ["?key=abc", "POST /v1?key=abc failed", "POST /v1?key=[redacted] failed"],
  ["?sig=a%2Fb%2Bc%3Dmade-up", "bad signature a/b+c=made-up", "bad signature [redacted]"],
  ["?a=1&key=x%2fy", "/v1?a=1&amp;key=x%2fy", "/v1?a=[redacted]&amp;key=[redacted]"],
  ["?api-version=2024-10-21", "2024-10-21 is retired", "2024-10-21 is retired"],
])("with the query %s, the error %j becomes %j", (query, text, expected) => {
  expect(createRedactor({ base_url: `http://localhost:1/v1${query}` }).redactError(text)).toBe(expected);
});

test("a reply keeps the value of a header that is no credential", () => {
  const headers = { "x-title": "Code evaluation", "x-api-key": TOKEN };
  const { redactReply } = createRedactor({ base_url: "http://localhost:1/v1", headers });
  expect(redactReply(`Code evaluation ${TOKEN}`)).toBe("Code evaluation [redacted]");
});
