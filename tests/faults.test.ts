import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createSeededRandom } from "../orchestrator/platform/random.ts";
import { listOwnedContainers } from "../orchestrator/sandbox/backends/docker/container.ts";
import { mountEngineDisk, mountSmallDisk } from "./faults/disk.ts";
import { DRAFT_FILE_PATTERN, DRAFT_WRITERS } from "./faults/draft-datasets.ts";
import { runWithFaults } from "./faults/fault-injection.ts";
import { MODEL_FAULTS, startFlakyModelServer } from "./faults/flaky-model.ts";
import { CLOCK_PATTERN, WORKLOADS } from "./faults/workloads.ts";
import { createDockerClient, startPrivateEngine } from "./support/engine.ts";
import { createTemporaryDirectory, getBackendFlags, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";

// `make soak` sets these.
const SOAK = Number(process.env.PROCTOR_SOAK_INSTANCES);
const SEED = Number(process.env.PROCTOR_SOAK_SEED || 1);

const KEY = "sk-made-up-0123456789abcdef";
const TASKS = SOAK || 16;
const ROUNDS = Math.ceil(TASKS / 125);
const COMMON_FAULTS = [
  "Proctor killed",
  "Proctor killed",
  "sandbox killed",
  "sandbox killed",
  "disk full",
  ...(SOAK ? ["Proctor suspended"] : []),
];
const FAULTS = {
  bubblewrap: COMMON_FAULTS,
  // A killed daemon can take minutes to restart.
  docker: [...COMMON_FAULTS, "engine restarted", ...(SOAK ? ["engine killed"] : [])],
};
/** Further faults for task directories, whose engine has a small disk of its own. */
const TASK_FAULTS = ["engine disk full", "engine disk full", "Proctor suspended"];
const CASES = [
  ["ml-bench", "docker"],
  ["humaneval", "bubblewrap"],
  ...(SOAK
    ? [
        ["ml-bench", "bubblewrap"],
        ["humaneval", "docker"],
        ["tasks", "docker"],
      ]
    : []),
];

const NONDETERMINISTIC_KEYS = [
  "timestamp",
  "seconds",
  "eval_seconds",
  "metadata",
  "attempts",
  "reused_calls",
  "lost_requests",
  "rebuild",
  "rescored",
  "rerun",
];
/** The trial directory of an edited instance has its hashes in its name. */
const stripVersionSuffix = (text) => text.replace(/(trials\/[\w.-]+?)\.[\da-f]{16}\b/g, "$1");
function omitNondeterministicKeys(value) {
  const text = JSON.stringify(value, (key, item) => (NONDETERMINISTIC_KEYS.includes(key) ? undefined : item));
  return JSON.parse(stripVersionSuffix(text).replace(CLOCK_PATTERN, ""));
}
const countOccurrences = (names) =>
  Object.fromEntries(names.toSorted().map((name) => [name, names.filter((n) => n === name).length]));

function listFilesRecursively(directory) {
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true });
  return entries.map(({ parentPath, name }) => join(parentPath, name).slice(directory.length)).sort();
}

/** Returns a launcher for one repeatable command, with its own home and temporary directories. */
function createRunLauncher(benchmark, backend, dataset, model, engine, out) {
  const home = createTemporaryDirectory();
  const config = join(home, "models.yaml");
  const env = { HOME: home, TMPDIR: join(home, "tmp"), MY_KEY: KEY };
  mkdirSync(env.TMPDIR);
  const retrySettings = { timeout: 2, retries: 1000, retry_min_wait: 0.01, retry_max_wait: 0.05 };
  const entry = {
    model: "m",
    base_url: model.url,
    api_key_env: "MY_KEY",
    price: { input: 1, output: 2 },
    ...retrySettings,
  };
  writeFileSync(config, JSON.stringify({ models: { m: entry } }));
  const flags = [
    "--config",
    config,
    "--dataset",
    dataset,
    ...getBackendFlags(backend),
    "--workers",
    "4",
    "--max-attempts",
    "99",
  ];
  const launchRun = () =>
    runProctor(["run", benchmark, "--model", "m", ...flags, "--out", out, "--json"], {
      cwd: home,
      wrapper: engine?.disk?.wrapper,
      env: { ...env, ...(engine && { DOCKER_HOST: engine.address }) },
    });
  return { home, out, launch: launchRun };
}

test.runIf(process.getuid() === 0).each(CASES)(
  "%s on %s produces the same results with injected faults as without",
  { timeout: 600_000 + TASKS * 5000 },
  async (benchmark, backend) => {
    const random = createSeededRandom(SEED);
    const workload = WORKLOADS[benchmark];
    const dataset = workload.writeDataset(createTemporaryDirectory(), TASKS);
    using engineDisk = benchmark === "tasks" ? await mountEngineDisk() : undefined;
    const engine = backend === "docker" ? await startPrivateEngine(engineDisk) : undefined;
    onTestFinished(() => engine?.stop());

    using reliableModel = await startFlakyModelServer(workload.respondToRequest, () => undefined);
    const baselineRun = createRunLauncher(
      benchmark,
      backend,
      dataset,
      reliableModel,
      engine,
      join(createTemporaryDirectory(), "out"),
    );
    const baselineResult = await baselineRun.launch();
    expect(baselineResult.exitCode, baselineResult.stderr).toBe(0);
    const expected = readRunRecords(baselineRun.out);
    const scores = expected.map(({ metrics }) => metrics[workload.metric]);
    expect(scores).toEqual(Array.from({ length: TASKS }, (_, index) => workload.getExpectedScore(index + 1)));

    const failed = [];
    const failureRandom = createSeededRandom(SEED + 1);
    using model = await startFlakyModelServer(workload.respondToRequest, (request) => {
      // Each failure kind occurs once at the start, so that a short run covers all of them.
      const shouldFail = failed.length < MODEL_FAULTS.length ? request % 2 === 1 : failureRandom() < 0.1;
      return shouldFail && failed[failed.push(MODEL_FAULTS[failed.length % MODEL_FAULTS.length]) - 1];
    });
    using disk = await mountSmallDisk(4 + Math.ceil(TASKS / (benchmark === "tasks" ? 4 : 20)));
    const { home, out, launch } = createRunLauncher(benchmark, backend, dataset, model, engine, disk.path);
    const faults = Array.from({ length: ROUNDS }, () => [...FAULTS[backend], ...(engineDisk ? TASK_FAULTS : [])])
      .flat()
      .map((fault) => [random(), fault])
      .sort(([a], [b]) => a - b)
      .map(([, fault]) => fault);
    faults.splice(faults.length / 2, 0, "dataset edited");
    const correctDataset = DRAFT_WRITERS[benchmark](dataset, TASKS);
    const { struck: injectedFaults, results } = await runWithFaults({
      faults,
      tasks: TASKS,
      launch,
      model,
      engine,
      disk,
      engineDisk,
      correctDataset,
      random,
    });

    const records = readRunRecords(out);
    const formatVersion = ({ key, input_hash, grading_hash }) => `${key} ${input_hash} ${grading_hash}`;
    const expectedVersions = new Set(expected.map(formatVersion));
    const scoredRecords = records.filter(
      (record) => record.status !== "error" && expectedVersions.has(formatVersion(record)),
    );
    expect(omitNondeterministicKeys(scoredRecords)).toEqual(omitNondeterministicKeys(expected));
    const getTotals = ({ stdout }) => {
      const { records, errors, missing, metrics } = JSON.parse(stdout);
      return { records, errors, missing, metrics };
    };
    expect(getTotals(results.at(-1))).toEqual(getTotals(baselineResult));
    const draftFiles = listFilesRecursively(out).filter((file) => DRAFT_FILE_PATTERN.test(file));
    const draftReplies = draftFiles
      .filter((file) => file.endsWith(".replies.jsonl"))
      .flatMap((file) => readJsonl(out + file));
    const draftCost = draftReplies.reduce((sum, { reply }) => sum + reply.cost, 0);
    const getKnownCost = ({ stdout }) => JSON.parse(stdout).at_least.cost;
    expect(getKnownCost(results.at(-1))).toBeCloseTo(getKnownCost(baselineResult) + draftCost, 9);
    // Only a run with lost requests keeps its request journal.
    const files = listFilesRecursively(out).filter(
      (file) => !file.endsWith("/requests.jsonl") && !DRAFT_FILE_PATTERN.test(file),
    );
    expect([...new Set(files.map(stripVersionSuffix))].sort()).toEqual(listFilesRecursively(baselineRun.out));
    // The cache also has the expected results of the draft's problems.
    const listHomeFiles = (directory) =>
      listFilesRecursively(directory).filter((file) => !/\/expected\/[\da-f]+$/.test(file));
    expect(listHomeFiles(home)).toEqual(listHomeFiles(baselineRun.home));
    // No journaled reply was requested again.
    const journals = files.filter((file) => file.endsWith(".replies.jsonl"));
    expect(journals.flatMap((file) => readJsonl(out + file))).toHaveLength(reliableModel.getCounts().replies);
    const written = [out, home].flatMap((directory) =>
      readdirSync(directory, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")),
    );
    const printed = results.map(({ stdout, stderr }) => stdout + stderr);
    expect([...written, ...printed].filter((text) => text.includes(KEY))).toEqual([]);
    const docker = engine && createDockerClient(engine.address);
    if (docker) await expect.poll(() => listOwnedContainers({ docker }), { timeout: 60_000 }).toEqual([]);

    if (!SOAK) return;
    // No fault prints a stack trace.
    expect(printed.filter((text) => /^\s+at .*:\d+/m.test(text))).toEqual([]);
    const errors = records.filter(({ status }) => status === "error");
    console.log(`${benchmark} on ${backend}, ${TASKS} instances, seed ${SEED}`, {
      ...countOccurrences([...injectedFaults, ...failed]),
      ...countOccurrences(records.flatMap(({ rerun }) => rerun?.causes.map((cause) => `rerun: ${cause}`) ?? [])),
      "records with a rebuilt sandbox": records.filter(({ rebuild }) => rebuild).length,
      "records that were scored again": records.filter(({ rescored }) => rescored).length,
      processes: results.length,
      "removed containers that the engine still lists": (await docker?.listContainers({ all: true }))?.length,
      "attempts that ended in errors": errors.length,
      "most attempts at one instance": Math.max(...records.map(({ attempts }) => attempts)),
      ...model.getCounts(),
    });
  },
);
