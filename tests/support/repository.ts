import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export function runGit(directory, ...args) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  return execFileSync("git", ["-C", directory, ...identity, ...args], { encoding: "utf8", stdio: "pipe" }).trim();
}

/** Commits `files` to the repository in `directory`, creating it if necessary, and returns the commit ID. */
export function commitFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }
  runGit(directory, "init", "--quiet", "--initial-branch=main");
  runGit(directory, "add", "--all");
  runGit(directory, "commit", "--quiet", "--message=files");
  return runGit(directory, "rev-parse", "HEAD");
}

export function writeJsonl(path, rows) {
  writeFileSync(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  return path;
}

export const SOLUTION = "bash train.sh --lr 0.1";

/** Writes a minimal repository to `directory`, and `count` ML-Bench rows that `SOLUTION` solves. */
export function writeMlBenchTasks(directory, count) {
  const repository = join(directory, "trainer");
  commitFiles(repository, { "train.sh": 'echo "training with $*"\n' });
  const row = {
    github_id: 100,
    github: `file://${repository}`,
    path: "./",
    arguments: { lr: "0.1" },
    output: SOLUTION,
  };
  const rows = Array.from({ length: count }, (_, index) => ({
    ...row,
    id: index + 1,
    instruction: `Task ${index + 1}`,
  }));
  return { repository, rows, dataset: writeJsonl(join(directory, "tasks.jsonl"), rows) };
}
