import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { inject } from "vitest";
import { BUILTIN_REGISTRY } from "../../orchestrator/api/builtin-registry.ts";
import { findRegistration } from "../../orchestrator/api/registry.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { BASE_IMAGE } from "./engine.ts";

export const ENGINE = inject("engine");
/** Set by `make test-kubernetes`: the environment variables that select the test cluster and its sandbox settings. */
const CLUSTER = inject("cluster");
export const BACKENDS = CLUSTER ? ["kubernetes"] : ENGINE ? ["docker", "bubblewrap"] : ["bubblewrap"];
export const MAIN = resolvePackagePath("dist/cli/main.js");

/** Creates a directory that is removed when the test run ends. */
export function createTemporaryDirectory() {
  return mkdtempSync(join(inject("scratch"), "t-"));
}

/** Unique per test file, so that test files do not share a cache. */
const HOME_NAME = `home-${randomUUID().slice(0, 8)}`;

/** Returns an environment that inherits only PATH and uses only the test engine. */
export function buildTestEnvironment(overrides = {}) {
  const HOME = join(inject("scratch"), HOME_NAME);
  const DOCKER_HOST = ENGINE ?? `unix://${HOME}/none.sock`;
  return { PATH: process.env.PATH, HOME, DOCKER_HOST, PROCTOR_BASE_IMAGE: BASE_IMAGE, ...CLUSTER, ...overrides };
}

/** Creates a `Host` that collects notifications in `notices`. */
export function createTestHost(env = {}, signal = new AbortController().signal) {
  const notices = [];
  return {
    env: buildTestEnvironment(env),
    cacheFolder: createTemporaryDirectory(),
    notify: (line) => notices.push(line),
    notices,
    signal,
  };
}

export function loadBenchmark(name) {
  return findRegistration(BUILTIN_REGISTRY.benchmarks, name).loadBenchmark();
}

export async function openBackend(name, host = createTestHost()) {
  const backend = await findRegistration(BUILTIN_REGISTRY.backends, name).openBackend(host, {
    imageTimeoutMs: 600_000,
    hidden: [],
  });
  const image = await backend.ensureImage({ name: BASE_IMAGE });
  const limits = { memoryBytes: 2 ** 31, sharedMemoryBytes: 2 ** 29, maxProcesses: 256 };
  return { backend, host, spec: { image, network: "none", mounts: [], ...limits } };
}

/** Returns the CLI flags that select `backend`. */
export function getBackendFlags(backend) {
  return ["--sandbox", backend, ...(backend === "bubblewrap" ? [] : ["--image", BASE_IMAGE])];
}

/** Runs the built CLI as a subprocess. Never rejects. `wrapper` is a command that executes its arguments. */
export function runProctor(args, { cwd = createTemporaryDirectory(), env, wrapper = [] } = {}) {
  const [program, ...programArgs] = [...wrapper, "node", MAIN, ...args];
  return execa(program, programArgs, { cwd, env: buildTestEnvironment(env), extendEnv: false, reject: false });
}

export function readJsonl(path) {
  const lines = readFileSync(path, "utf8").split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

/** Returns a run's records, sorted by key and sample. */
export function readRunRecords(directory) {
  const getSortKey = ({ key, sample }) => `${key} ${sample}`;
  return readJsonl(join(directory, "output.jsonl")).sort((a, b) =>
    getSortKey(a).localeCompare(getSortKey(b), "en", { numeric: true }),
  );
}
