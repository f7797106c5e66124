import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { dockerBackend } from "../../orchestrator/sandbox/backends/docker/backend.ts";
import { BASE_IMAGE } from "../support/engine.ts";
import { createTemporaryDirectory, createTestHost } from "../support/proctor.ts";

const createTestFile = (...bodies) =>
  `import unittest\nfrom calc import *\n\nclass Test(unittest.TestCase):\n${bodies.join("")}`;
const createTest = (name, assertion) => `    def ${name}(self):\n        self.assertTrue(${assertion})\n`;
const OLD_TEST = createTest("test_double", "double(2) == 4");

export const BROKEN_SOURCE = "def double(n):\n    return n * 2\n\n\ndef halve(n):\n    return n\n";
export const FIXED_SOURCE = BROKEN_SOURCE.replace(/return n\n$/, "return n / 2\n");
export const TARGET_TEST = "test_halve (tests.test_calc.Test.test_halve)";
export const TRIVIAL_TESTS = createTestFile(OLD_TEST, createTest("test_halve", "True"));

/** Creates an image with a small repository in /testbed, whose `.git` also holds the later commit with the fix. */
export async function createCalculatorInstance() {
  const buildDirectory = createTemporaryDirectory();
  const cwd = join(buildDirectory, "testbed");
  const runGit = (...args) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      cwd,
      encoding: "utf8",
    });
  const stageFiles = (files) => {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(cwd, path)), { recursive: true });
      writeFileSync(join(cwd, path), text);
    }
    runGit("init", "--quiet", "--template=");
    runGit("add", "--all");
  };
  stageFiles({ "calc.py": BROKEN_SOURCE, "tests/__init__.py": "", "tests/test_calc.py": createTestFile(OLD_TEST) });
  runGit("commit", "--quiet", "--message=base");
  const base_commit = runGit("rev-parse", "HEAD").trim();
  stageFiles({ "calc.py": FIXED_SOURCE });
  runGit("commit", "--quiet", "--message=later fix");
  const laterCommit = runGit("rev-parse", "HEAD").trim();
  runGit("tag", "later");
  runGit("reset", "--quiet", "--hard", base_commit);
  const createPatch = (files) => {
    stageFiles(files);
    const patch = runGit("diff", "--cached");
    runGit("reset", "--quiet", "--hard");
    return patch;
  };
  const createRow = (instance_id, image, extraTestFiles = {}) => {
    const testFiles = {
      "tests/test_calc.py": createTestFile(OLD_TEST, createTest("test_halve", "halve(4) == 2")),
      ...extraTestFiles,
    };
    const test_patch = createPatch(testFiles);
    const eval_script = `#!/bin/bash\nset -uxo pipefail\nsource /opt/miniconda3/bin/activate\nconda activate testbed\ncd /testbed
git checkout ${base_commit} ${Object.keys(testFiles).join(" ")}\ngit apply -v - <<'END'\n${test_patch}\nEND
: '>>>>> Start Test Output'\npython3 -m unittest -v tests.test_calc\n: '>>>>> End Test Output'\n`;
    return {
      ...{ instance_id, image, base_commit, test_patch, eval_script },
      repo: "example/calc",
      problem_statement: "halve does not halve.",
      hints_text: "a hint that no agent may see",
      patch: createPatch({ "calc.py": FIXED_SOURCE }),
      FAIL_TO_PASS: JSON.stringify([TARGET_TEST]),
      PASS_TO_PASS: ["test_double (tests.test_calc.Test.test_double)"],
      log_parser: "parse_log_django",
      eval_type: "pass_and_fail",
    };
  };
  writeFileSync(join(buildDirectory, "activate"), 'conda() { export ACTIVE_ENVIRONMENT="$2"; }\n');
  writeFileSync(
    join(buildDirectory, "Dockerfile"),
    `FROM ${BASE_IMAGE}\nCOPY activate /opt/miniconda3/bin/\nCOPY testbed /testbed\n`,
  );
  const backend = await dockerBackend(createTestHost(), { imageTimeoutMs: 170_000 });
  const { name } = await backend.ensureImage({ buildDirectory });
  return { laterCommit, createPatch, createRow: (id, extraTestFiles) => createRow(id, name, extraTestFiles) };
}
