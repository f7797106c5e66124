import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stripDatasetCredentials } from "../orchestrator/api/planning/dataset-pins.ts";
import { tasks } from "../orchestrator/index.ts";
import { createTemporaryDirectory, createTestHost, ENGINE, runProctor } from "./support/proctor.ts";
import { writeTaskDirectories } from "./support/task-directories.ts";

const LFS_POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 5\n`;

/** Creates a repository named `suite` with the task `tasks/a`, tagged `v1`. */
function createTaskRepository() {
  const directory = join(createTemporaryDirectory(), "suite");
  const settings = ["-c", "init.defaultBranch=main", "-c", "user.name=test", "-c", "user.email=test@example.com"];
  const runGit = (...args) => execFileSync("git", [...settings, ...args], { cwd: directory, encoding: "utf8" }).trim();
  const commitTasks = (taskFiles) => {
    writeTaskDirectories(taskFiles, join(directory, "tasks"));
    runGit("init", "--quiet");
    runGit("add", "--all");
    runGit("commit", "--quiet", "--message=tasks");
    return runGit("rev-parse", "HEAD");
  };
  const firstCommit = commitTasks({ a: {} });
  runGit("tag", "--annotate", "--message=v1", "v1");
  return { url: `file://${directory}`, firstCommit, commitTasks };
}

const loadTasks = (dataset) => tasks.loadDataset({ dataset }, createTestHost());
const loadKeys = async (dataset) => (await loadTasks(dataset)).instances.map(({ key }) => key);

test("a git URL selects a branch, a tag or a commit, and a subdirectory", async () => {
  const { url, firstCommit, commitTasks } = createTaskRepository();
  commitTasks({ b: {} });
  expect(await loadKeys(url)).toEqual(["tasks/a", "tasks/b"]);
  expect(await loadKeys(`${url}#main:tasks/b`)).toEqual(["b"]);
  expect(await loadKeys(`${url}#${firstCommit}:tasks`)).toEqual(["a"]);
  expect(await loadTasks(`${url}#v1`)).toMatchObject({ split: "suite", commits: { [`${url}#v1`]: firstCommit } });
  await expect(loadTasks(`${url}#absent`)).rejects.toThrow('no branch, tag or commit "absent"');
  await expect(loadTasks(`${url}#main:../..`)).rejects.toThrow("outside the repository");
});

test("a task with a Git LFS pointer in place of a file is refused by name", async () => {
  const { url, commitTasks } = createTaskRepository();
  commitTasks({ large: { "tests/data.bin": LFS_POINTER } });
  const [sound, large] = (await loadTasks(url)).instances;
  expect(sound.loadError).toBeUndefined();
  expect(large.loadError).toMatch(/data\.bin is stored in Git LFS/);
});

test("a registry's entry is selected by name and version, with remote and local tasks", async () => {
  const { url, firstCommit, commitTasks } = createTaskRepository();
  commitTasks({ a: { "instruction.md": "Edited." } });
  const directory = writeTaskDirectories({ local: {} });
  const remoteTask = { name: "remote", path: "tasks/a", git_url: url };
  const registry = [
    { name: "set", version: "1.10", tasks: [remoteTask, { name: "near", path: "local" }] },
    { name: "set", version: "1.9", tasks: [{ ...remoteTask, git_commit_id: firstCommit }] },
    { name: "other", version: "head", tasks: [remoteTask] },
  ];
  const file = join(directory, "registry.json");
  writeFileSync(file, JSON.stringify(registry));
  expect(await loadTasks(`${file}#set`)).toMatchObject({
    split: "set@1.10",
    instances: [{ key: "remote", task: { instruction: "Edited." } }, { key: "near" }],
  });
  expect((await loadTasks(`${file}#set@1.9`)).instances[0].task.instruction).toContain("Create");
  await expect(loadTasks(file)).rejects.toThrow("set@1.10, set@1.9, other@head");
});

test("a manifest gets a dataset's URL without its credentials", () => {
  const dataset = "https://user:made-up@git.invalid/suite.git#main:tasks";
  expect(stripDatasetCredentials(dataset)).toBe("https://git.invalid/suite.git#main:tasks");
});

test.runIf(ENGINE)("a resumed run and its replay keep the commit, after the branch has moved", async () => {
  const { url, firstCommit, commitTasks } = createTaskRepository();
  const cwd = createTemporaryDirectory();
  const runCommand = async (...args) => JSON.parse((await runProctor([...args, "--json"], { cwd })).stdout);
  const { path } = await runCommand("run", "tasks", "--agent", "oracle", "--dataset", url);
  commitTasks({ a: { "instruction.md": "Edited." }, b: {} });
  expect(await runCommand("run", "tasks", "--agent", "oracle", "--dataset", url)).toMatchObject({ path, scored: 1 });
  expect(await runCommand("replay", path, "--out", "replayed")).toMatchObject({ scored: 1 });
  const { load } = JSON.parse(readFileSync(join(cwd, "replayed/manifest.json"), "utf8"));
  expect(load.commits).toEqual({ [`${url}#HEAD`]: firstCommit });
});
