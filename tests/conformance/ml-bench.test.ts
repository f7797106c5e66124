import { realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { BASE_IMAGE, createDockerClient } from "../support/engine.ts";
import { createTemporaryDirectory, ENGINE, readJsonl, readRunRecords, runProctor } from "../support/proctor.ts";
import { writeJsonl } from "../support/repository.ts";

if (!process.env.PROCTOR_REFERENCE_DATA)
  throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");
if (!ENGINE) throw new Error("These checks run in Docker. Run them as root.");

const data = resolve(process.env.PROCTOR_REFERENCE_DATA, "agents/ml-bench");
const dataset = join(data, "tasks.jsonl");
const conda = realpathSync(resolvePackagePath(".cache/conda"));
const IMAGE = "proctor-test-conda";
// GIT_* variables can redirect the repository URL to a local mirror.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("GIT_")));

beforeAll(async () => {
  const options = { Image: BASE_IMAGE, Cmd: ["true"], Env: [`CONDA_EXE=${conda}/bin/conda`, "OMP_NUM_THREADS=1"] };
  const container = await createDockerClient(ENGINE).createContainer(options);
  await container.commit({ repo: IMAGE });
  await container.remove();
});

async function runAndReadRecords(...command) {
  const out = createTemporaryDirectory();
  const flags = ["--dataset", dataset, "--sandbox", "docker", "--image", IMAGE, "--mount", conda, "--out", out];
  const result = await runProctor([...command, ...flags, "--gpus", "none", "--network", "none"], { env });
  expect(result.exitCode, result.stderr).toBe(0);
  console.log(result.stdout);
  return readRunRecords(out);
}

test("the oracle gets success and verified on every row of repository 9", async () => {
  const runs = readJsonl(join(data, "reference-runs.jsonl")).filter(({ github_id }) => github_id === 9);
  const records = await runAndReadRecords(
    "run",
    "ml-bench",
    "--agent",
    "oracle",
    "--ids",
    runs.map(({ id }) => id).join(),
  );
  expect(records).toMatchObject(
    runs.map(({ id, last_stdout_line }) => ({
      instance_id: id,
      conda_env: "EAP_DS",
      eval_output: expect.stringContaining(last_stdout_line),
      metrics: { success: 1, verified: 1 },
    })),
  );
});

test("score gives real model answers their recorded exit codes", async () => {
  const answers = readJsonl(join(data, "model-answers.jsonl"));
  const rows = answers.map(({ task_id, github_id, answer }) => ({ id: task_id, github_id, output: answer }));
  const records = await runAndReadRecords(
    "score",
    "ml-bench",
    writeJsonl(join(createTemporaryDirectory(), "answers.jsonl"), rows),
  );
  expect(records).toMatchObject(
    answers.map(({ task_id, sample, exit_code, arguments_present }) => ({
      instance_id: task_id,
      sample,
      eval_exit_code: exit_code,
      metrics: { success: Number(exit_code === 0), verified: Number(exit_code === 0 && arguments_present) },
    })),
  );
});
