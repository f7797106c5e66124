import { mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createOwnerLabel } from "../orchestrator/platform/process-owner.ts";
import { createTemporaryPath } from "../orchestrator/platform/temporary-files.ts";
import { removeStaleLock } from "../orchestrator/run/storage/lock.ts";
import { startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";
import { createMlBenchFixture, respondWithSolution } from "./support/tasks.ts";

/** This PID exceeds the maximum on every system. */
const DEAD_OWNER = createOwnerLabel(2 ** 30);
/** An earlier process with the same PID as this one. */
const REUSED_PID_OWNER = createOwnerLabel().replace(/_\d+:/, "_0:");
const REMOTE_OWNER = `${"0".repeat(16)}:1`;
const createOwnedTemporaryPath = (owner, name) =>
  createTemporaryPath(name).replace(createOwnerLabel().replace(":", "-"), owner.replace(":", "-"));
const listFiles = (directory) => readdirSync(directory, { recursive: true }).sort();

function writeAgedFile(directory, name, content = "", ageDays = 0) {
  const path = join(directory, name);
  const time = Date.now() / 1000 - ageDays * 86_400;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  utimesSync(path, time, time);
}

/** Starts a mock engine with one container per owner in `owners`, named by its index. */
async function startEngineWithContainers(owners) {
  const containers = new Map(owners.map((owner, index) => [`c${index}`, { "proctor.owner": owner }]));
  const server = await startModelServer((_, { method, url }) => {
    if (url === "/version") return { body: { Version: "0.1", ApiVersion: "1.44" } };
    if (method === "DELETE") containers.delete(/containers\/(\w+)/.exec(url)[1]);
    return { body: [...containers].map(([Id, Labels]) => ({ Id, Labels })) };
  });
  return { ...server, containers, DOCKER_HOST: server.origin.replace("http", "tcp") };
}

test("clean removes only the files and containers of dead runs", async () => {
  const cwd = createTemporaryDirectory();
  const outside = createTemporaryDirectory();
  using engine = await startEngineWithContainers([DEAD_OWNER, createOwnerLabel(), REMOTE_OWNER]);
  const staleFiles = [
    ["outputs/dead/lock", DEAD_OWNER],
    ["outputs/live/shard/lock", REUSED_PID_OWNER],
    ["outputs/lapsed/lock", REMOTE_OWNER, 1],
    [createOwnedTemporaryPath(DEAD_OWNER, "outputs/dead/summary.json")],
    [createOwnedTemporaryPath(REMOTE_OWNER, "cache/datasets/old"), "", 2],
  ];
  const kept = [
    ["outputs/dead/output.jsonl", "{}"],
    ["outputs/live/lock", createOwnerLabel(), 2],
    ["outputs/live/shard/output.jsonl"],
    ["outputs/remote/lock", REMOTE_OWNER, -1],
    ["outputs/other/lock", "", 2],
    ["outputs/another/lock", "host:1", 2],
    ["outputs/lapsed/paper.draft", "", 2],
    [createOwnedTemporaryPath(createOwnerLabel(), "outputs/live/summary.json"), "", 2],
    [createOwnedTemporaryPath(REMOTE_OWNER, "cache/datasets/new")],
    ["cache/repositories/0.tar"],
  ];
  for (const file of kept) writeAgedFile(cwd, ...file);
  writeAgedFile(outside, "lock", DEAD_OWNER);
  symlinkSync(outside, join(cwd, "outputs/link"));
  const expectedFiles = listFiles(cwd);
  for (const file of staleFiles) writeAgedFile(cwd, ...file);
  writeAgedFile(cwd, `${createOwnedTemporaryPath(DEAD_OWNER, "cache/repositories/git")}/HEAD`);
  const initialFiles = listFiles(cwd);
  const options = { cwd, env: { DOCKER_HOST: engine.DOCKER_HOST, PROCTOR_CACHE: join(cwd, "cache") } };

  const { items } = JSON.parse((await runProctor(["clean", "--dry-run", "--json"], options)).stdout);
  expect(items.filter(({ action }) => action === "would remove")).toHaveLength(staleFiles.length + 2);
  expect([listFiles(cwd), engine.containers.size]).toEqual([initialFiles, 3]);

  const result = await runProctor(["clean"], options);
  expect([result.exitCode, result.stdout]).toEqual([0, expect.stringMatching(/removed container c0\nkept.*alive/)]);
  expect([listFiles(cwd), listFiles(outside), [...engine.containers.keys()]]).toEqual([
    expectedFiles,
    ["lock"],
    ["c1", "c2"],
  ]);
});

test("clean works without an engine or any run, and reports a missing directory", async () => {
  const env = {
    DOCKER_HOST: `unix://${createTemporaryDirectory()}/none.sock`,
    PROCTOR_CACHE: createTemporaryDirectory(),
  };
  expect(await runProctor(["clean"], { env })).toMatchObject({ exitCode: 0, stdout: "Nothing to remove." });
  expect(await runProctor(["clean", "runs"], { env })).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("runs is not a directory"),
  });
});

test("clean removes the pods of dead runs, and contacts a cluster only when its flag names one", async () => {
  const createPod = (name, owner, finishedAt) => ({
    metadata: { name, annotations: { "proctor/owner": owner } },
    status: { containerStatuses: [{ name: "sandbox", state: { terminated: { finishedAt } } }] },
  });
  const items = [
    createPod("dead", DEAD_OWNER),
    createPod("live", createOwnerLabel()),
    createPod("far", REMOTE_OWNER),
    createPod("old", REMOTE_OWNER, "2001-01-01T00:00:00Z"),
    createPod("guarded", DEAD_OWNER),
    createPod("foreign"),
  ];
  using cluster = await startModelServer((_, { url }) =>
    url.endsWith("/guarded") ? { status: 403, body: { message: "forbidden" } } : { body: { items } },
  );
  const cwd = createTemporaryDirectory();
  const kubeconfig = {
    "current-context": "a",
    clusters: [{ name: "a", cluster: { server: cluster.origin, "insecure-skip-tls-verify": true } }],
    contexts: [{ name: "a", context: { cluster: "a" } }],
  };
  writeAgedFile(cwd, "config", JSON.stringify(kubeconfig));
  writeAgedFile(cwd, "cluster.yaml", "namespace: mine");
  const baseEnv = { DOCKER_HOST: `unix://${cwd}/none.sock`, PROCTOR_CACHE: createTemporaryDirectory() };
  const env = { ...baseEnv, KUBECONFIG: "config", PROCTOR_KUBERNETES: "cluster.yaml" };
  const runClean = (...flags) => runProctor(["clean", ...flags], { cwd, env });
  const listDeletedPods = () => cluster.requests.flatMap(({ url }) => /mine\/pods\/(\w+)/.exec(url)?.[1] ?? []);

  expect([(await runClean()).exitCode, cluster.requests]).toEqual([0, []]);
  expect((await runClean("--kubernetes", "cluster.yaml", "--dry-run")).stdout).toContain("would remove pod dead");
  expect(listDeletedPods()).toEqual([]);
  const { exitCode, stdout } = await runClean("--kubernetes", "cluster.yaml");
  expect(stdout).toMatch(/^removed pod dead\nkept pod live.*\nkept pod far.*\nremoved pod old\ncannot.*: forbidden$/);
  expect([exitCode, listDeletedPods()]).toEqual([1, ["dead", "old", "guarded"]]);
});

test("a run ignores an old empty lock file, and removes a killed run's temporary files", async () => {
  const { out, run } = createMlBenchFixture(1);
  using server = await startModelServer(respondWithSolution);
  writeAgedFile(out, "lock", "", 1);
  writeAgedFile(out, "lock.turn", DEAD_OWNER);
  writeAgedFile(out, createOwnedTemporaryPath(DEAD_OWNER, "manifest.json"));
  const cache = createTemporaryDirectory();
  writeAgedFile(cache, createOwnedTemporaryPath(DEAD_OWNER, "datasets/0/java/rows.jsonl"));
  expect((await run(server, [], { PROCTOR_CACHE: cache })).exitCode).toBe(0);
  expect([out, cache].flatMap(listFiles).filter((name) => /lock|draft/.test(name))).toEqual([]);
});

test("a stale lock is not removed while another process is taking it over", () => {
  const directory = createTemporaryDirectory();
  writeAgedFile(directory, "lock", DEAD_OWNER);
  writeAgedFile(directory, "lock.turn", createOwnerLabel());
  removeStaleLock(join(directory, "lock"));
  expect(listFiles(directory)).toEqual(["lock", "lock.turn"]);
});
