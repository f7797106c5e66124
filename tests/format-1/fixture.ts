import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { cpSync, existsSync, globSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { createTemporaryDirectory, runProctor } from "../support/proctor.ts";

const FIXTURE_DIRECTORY = join(import.meta.dirname, "../fixtures/format-1");
const HASH_LENGTH = 8;

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/** Each run's `command`, and the `directory` that 0.1.0 chose for it. */
export const RUNS = readJson(join(FIXTURE_DIRECTORY, "runs.json"));

/** Returns a working directory that holds a copy of the fixtures. */
export function copyFixtures() {
  const cwd = createTemporaryDirectory();
  cpSync(FIXTURE_DIRECTORY, cwd, { recursive: true });
  return cwd;
}

/** Runs a command that must succeed, and returns what it prints with `--json`. */
export async function runJsonCommand(args, options) {
  const { exitCode, stdout, stderr } = await runProctor([...args, "--json"], options);
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

// The next three functions repeat the formulas of 0.1.0 on purpose. Importing Proctor's own would hide a change to them.

function computeDigest(value) {
  const sortKeys = (_key, item) =>
    item?.constructor === Object ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  return hash("sha256", JSON.stringify(value, sortKeys));
}

function computeDirectoryHash({ settings, effective_model }) {
  return computeDigest([settings, effective_model.base_url]).slice(0, HASH_LENGTH);
}

function computeHostImageId() {
  const release = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  return `host:${computeDigest([release, realpathSync("/usr/bin/python3")]).slice(0, 16)}`;
}

function getGraderVersions() {
  const script = "import platform, numpy; print(platform.python_version(), numpy.__version__)";
  const [python, numpy] = execFileSync("/usr/bin/python3", ["-c", script], { encoding: "utf8" }).trim().split(" ");
  return { python, numpy };
}

/**
 * Makes a copied run the one that 0.1.0 would have written on this machine, and returns its directory. Only the image
 * ids, the grader's versions and the hash of the settings in the directory's name depend on the machine.
 */
export function adaptRunToMachine(cwd, directory, dockerImageId) {
  const manifestPath = join(cwd, directory, "manifest.json");
  const recordedHash = computeDirectoryHash(readJson(manifestPath));
  for (const name of globSync("**/manifest.json", { cwd: join(cwd, directory) })) {
    const path = join(cwd, directory, name);
    const text = readFileSync(path, "utf8")
      .replaceAll(/host:[\da-f]{16}/g, computeHostImageId())
      .replaceAll(/sha256:[\da-f]{64}/g, dockerImageId);
    const manifest = JSON.parse(text);
    if (manifest.grader) Object.assign(manifest.grader, getGraderVersions());
    writeFileSync(path, JSON.stringify(manifest));
  }
  const adaptedDirectory = directory.replace(recordedHash, computeDirectoryHash(readJson(manifestPath)));
  renameSync(join(cwd, directory), join(cwd, adaptedDirectory));
  return adaptedDirectory;
}
