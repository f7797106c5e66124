import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { mlBench } from "../orchestrator/benchmarks/ml-bench/index.ts";
import { readSettings } from "../orchestrator/benchmarks/ml-bench/settings.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { writeFixtureDataset } from "./ml-bench/fixture.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import { startModelServer } from "./support/model-server.ts";
import {
  createTemporaryDirectory,
  createTestHost,
  ENGINE,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { runGit, writeJsonl } from "./support/repository.ts";
import { startMockEngine } from "./support/sandboxes.ts";

const OFFLINE_FLAGS = ["--gpus", "none", "--network", "none"];
const REPOSITORY_OPTIONS = { benchmarkOptions: { environment: "repository" } };

/** Writes one row for each of `overrides`, on a mirror of the official repository `name`. */
function writeOfficialDataset(name, githubId, overrides = [{}]) {
  const [row] = readJsonl(writeFixtureDataset({ github_id: githubId }, name));
  const commit = runGit(new URL(row.github).pathname, "rev-parse", "HEAD");
  const rows = overrides.map((override, index) => ({ ...row, commit, id: index + 1, ...override }));
  return writeJsonl(join(createTemporaryDirectory(), "official.jsonl"), rows);
}

async function loadRequests(dataset, options = {}) {
  const { instances } = await mlBench.loadDataset({ dataset, ...options }, createTestHost());
  return instances.map(({ sandbox }) => sandbox);
}

test("official rows in a file need a GPU and the internet, and other rows do not", async () => {
  const [official] = await loadRequests(writeOfficialDataset("esm", 6));
  const [other] = await loadRequests(writeFixtureDataset());
  expect(official).toMatchObject({ gpus: 1, internet: true });
  expect(other).not.toHaveProperty("gpus");
  expect(other).not.toHaveProperty("internet");
});

test.each([
  [undefined, "cuda"],
  [false, "cpu"],
])("an official row with usesGpus=%s gets the %s variant of its repository's image", async (usesGpus, variant) => {
  const [request] = await loadRequests(writeOfficialDataset("esm", 6), { ...REPOSITORY_OPTIONS, usesGpus });
  expect(request.image.buildArguments).toEqual({ VARIANT: variant, FRAMEWORK: "torch2", RECIPE: "esm" });
});

test("a row gets only the checkpoint that it names", async () => {
  const dataset = writeOfficialDataset("bert", 2, [{ prefix_code: "DIR=./model/wwm_cased_L-24_H-1024_A-16" }]);
  const [{ repository }] = await loadRequests(dataset, REPOSITORY_OPTIONS);
  expect(repository.assets.map(({ path }) => path)).toEqual(["model/wwm_cased_L-24_H-1024_A-16"]);
});

test("every image layer has a lock file with exact versions", async () => {
  const { repositories, default_layers } = await readSettings();
  const names = [...repositories, default_layers].flatMap(({ framework, recipe }) => [
    framework,
    `${framework}.cpu`,
    `${framework}.cuda`,
    recipe,
  ]);
  const lines = names.flatMap((name) =>
    readFileSync(resolvePackagePath(`sandbox-images/ml-bench/locks/${name}.txt`), "utf8")
      .trim()
      .split("\n"),
  );
  expect(lines.filter((line) => !/^(# import: .+|# conda: [^=]+=[^=]+=[^=]+|[\w.-]+==[\w.]+)$/.test(line))).toEqual([]);
});

test("a failed pull of the official image names --environment repository", async () => {
  const { address } = await startMockEngine({}, (request, response) => {
    if (request.url.includes("/containers/json")) response.end("[]");
    else response.writeHead(404).end("{}");
  });
  const flags = ["--agent", "oracle", "--dataset", writeOfficialDataset("esm", 6), ...OFFLINE_FLAGS];
  const { stderr } = await runProctor(["run", "ml-bench", ...flags], { env: { DOCKER_HOST: address } });
  expect(stderr).toMatch(/Cannot pull.*--environment repository/s);
});

describe.runIf(ENGINE)("--environment repository", () => {
  async function runOracle(dataset, flags, env) {
    const out = join(createTemporaryDirectory(), "run");
    const commonFlags = ["--dataset", dataset, "--image", BASE_IMAGE, "--out", out, ...OFFLINE_FLAGS];
    const result = await runProctor(["run", "ml-bench", "--agent", "oracle", ...commonFlags, ...flags], { env });
    expect(result.exitCode, result.stderr).toBe(0);
    return out;
  }

  test("makes the checkout importable, and is shown by the manifest and by comparisons", async () => {
    const dataset = writeOfficialDataset("esm", 6, [{ output: "cd / && python3 -m lib.nets # a.py " }]);
    const repositoryRun = await runOracle(dataset, ["--environment", "repository"]);
    const customRun = await runOracle(dataset, []);
    expect(readRunRecords(repositoryRun)[0].eval_exit_code).toBe(0);
    expect(readRunRecords(customRun)[0].eval_exit_code).toBe(1);
    const { stdout } = await runProctor(["compare", repositoryRun, customRun, "--json"]);
    expect(JSON.parse(stdout).settings).toContainEqual({ setting: "environment", values: ["repository", "custom"] });
  });

  test("marks only the rows that lack a checkpoint or a named GPU as unable to pass", async () => {
    using proxy = await startModelServer(() => ({ status: 403, body: "" }));
    const rows = [{ prefix_code: "DIR=model/uncased_L-12_H-768_A-12" }, { instruction: "Use GPU 1." }, {}];
    const dataset = writeOfficialDataset("bert", 2, rows);
    const out = await runOracle(dataset, ["--environment", "repository"], { HTTPS_PROXY: proxy.origin });
    const reasons = Object.fromEntries(readRunRecords(out).map((record) => [record.key, record.unable_to_pass]));
    expect(reasons).toEqual({
      "2-1": "needs model/uncased_L-12_H-768_A-12, which could not be downloaded",
      "2-2": "names GPU 1, and the run has no GPUs",
      "2-3": undefined,
    });
  });

  test("a row whose checkpoint cannot be downloaded is an error, and costs no model request", async () => {
    using server = await startModelServer(() => ({ status: 403, body: "" }));
    const dataset = writeOfficialDataset("bert", 2, [{ prefix_code: "DIR=model/uncased_L-12_H-768_A-12" }]);
    const out = join(createTemporaryDirectory(), "run");
    const modelFlags = ["--model", "scripted", "--base-url", server.url];
    const flags = ["--dataset", dataset, "--image", BASE_IMAGE, "--environment", "repository", "--out", out];
    const env = { HTTPS_PROXY: server.origin };
    await runProctor(["run", "ml-bench", ...modelFlags, ...flags, ...OFFLINE_FLAGS], { env });
    expect(readRunRecords(out)).toMatchObject([{ status: "error", error_code: "network_unavailable" }]);
    expect(server.requests).toEqual([]);
  });
});
