import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ATTEND, scoreAnswers, TRAIN, writeFixtureDataset } from "./ml-bench/fixture.ts";
import { createBashResponse, respondByTurn, startModelServer } from "./support/model-server.ts";
import {
  BACKENDS,
  createTemporaryDirectory,
  ENGINE,
  getBackendFlags,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { runGit, writeJsonl } from "./support/repository.ts";

const FLAGS = getBackendFlags("bubblewrap");

async function runAgent(backend, commands, { dataset = writeFixtureDataset(), flags = [] } = {}) {
  using server = await startModelServer(respondByTurn(...commands.map(createBashResponse)));
  const out = join(createTemporaryDirectory(), "run");
  const model = ["--model", "scripted", "--base-url", server.url];
  const selectionFlags = ["--dataset", dataset, "--ids", "train", "--out", out];
  const result = await runProctor([
    "run",
    "ml-bench",
    ...model,
    ...selectionFlags,
    ...getBackendFlags(backend),
    ...flags,
  ]);
  expect(result.exitCode, result.stderr).toBe(0);
  return { record: readRunRecords(out)[0], requests: server.requests };
}

describe("stored answers", () => {
  test("get ML-Bench's own rule, with pass@k over the first k", async () => {
    const answers = [
      `${TRAIN} --mode crash`,
      "echo train.py resnet 32 0.001",
      "python3 train.py --model resnet --epochs 3 --lr 1e-3",
      `import os\nos.system("python3 -m train --model resnet --epochs 3 --lr 0.001")`,
      TRAIN,
    ];
    const { records, summary } = await scoreAnswers(
      answers.map((answer) => ["train", answer]),
      FLAGS,
    );
    expect(records.map(({ metrics }) => metrics.ml_bench_pass)).toEqual([0, 1, 0, 0, 1]);
    expect(records.map(({ metrics }) => metrics.verified)).toEqual([0, 0, 1, 1, 1]);
    expect(summary.metrics.ml_bench_pass.pass_at_k).toEqual({ 1: 0, 2: 1, 5: 1 });
    expect(summary.metrics.verified.pass_at_k[1]).toBeCloseTo(0.6);
    expect(summary.metrics.verified.pass_at_k[2]).toBeCloseTo(0.9);
  });

  test("are taken out of their fences, unless --raw is given", async () => {
    const answers = [["attend", `Here it is:\n\`\`\`python\n${ATTEND}\`\`\`\nThat's all.`]];
    const [repaired, raw] = await Promise.all([
      scoreAnswers(answers, FLAGS),
      scoreAnswers(answers, [...FLAGS, "--raw"]),
    ]);
    expect(repaired.records[0]).toMatchObject({
      repairs: ["fence"],
      metrics: { success: 1, verified: 1, ml_bench_pass: 1 },
    });
    expect(raw.records[0]).toMatchObject({ repairs: [], metrics: { success: 0, verified: 0, ml_bench_pass: 0 } });
  });

  test("whose Python cannot be read are neither verified nor refuted", async () => {
    const { records, summary } = await scoreAnswers([["attend", `PYTHONPATH=. python3 <(echo '${ATTEND}')`]], FLAGS);
    expect(records[0].metrics).toMatchObject({ success: 1, verified: null });
    expect(records[0].verified_reason).toMatch(/could not be read/);
    expect(summary.metrics.verified).toMatchObject({ passed: 0, total: 1, unknown: 1 });
  });
});

test("the oracle is verified on every row", async () => {
  const out = join(createTemporaryDirectory(), "run");
  await runProctor([
    "run",
    "ml-bench",
    "--agent",
    "oracle",
    "--dataset",
    writeFixtureDataset(),
    "--out",
    out,
    ...FLAGS,
  ]);
  expect(readRunRecords(out).map(({ metrics }) => [metrics.success, metrics.verified])).toEqual(Array(10).fill([1, 1]));
});

test("an agent that writes no run.sh gets 127, and is shown no part of the answer", async () => {
  const { record, requests } = await runAgent("bubblewrap", [], {
    dataset: writeFixtureDataset({ prefix_code: "$ setup" }),
  });
  expect(record).toMatchObject({
    eval_exit_code: 127,
    verified_reason: "there is no run.sh",
    metrics: { success: 0, verified: 0 },
  });
  expect(record.metrics).not.toHaveProperty("ml_bench_pass");
  expect(record.instruction).toMatch(/tiny.*Do it\..*run\.sh.*\/workspace\/tiny.*```bash\n\$ setup\n```/s);
  expect(JSON.stringify(requests)).not.toContain("resnet");
});

test.each(BACKENDS)("on %s, the patch has the agent's files and edits, and not run.sh's output", async (backend) => {
  const { record } = await runAgent(backend, ["echo 'touch output.txt' >run.sh; sed -i s/linear/mlp/ train.py"]);
  expect(record.patch.match(/^diff .*/gm)).toEqual([
    "diff --git a/run.sh b/run.sh",
    "diff --git a/train.py b/train.py",
  ]);
  expect(record.patch).toContain('\n-    parser.add_argument("--model", default="linear")\n');
});

test("commands run before the evaluation do not count toward verification", async () => {
  const { record } = await runAgent("bubblewrap", [`${TRAIN} --mode log >/dev/null & echo true >run.sh`]);
  expect(record.metrics).toMatchObject({ success: 1, verified: 0 });
});

test.each(BACKENDS)(
  "on %s, run.sh gets a clean shell in the task directory, and the agent's processes are killed",
  async (backend) => {
    const script = 'echo "$PWD [$SECRET] [$(type -t helper)]"; kill -0 $(cat /tmp/pid) 2>/dev/null || echo ended';
    const { record } = await runAgent(backend, [
      `echo '${script}' >run.sh; export SECRET=1; helper() { :; }; export -f helper; cd /tmp; sleep 999 & echo $! >pid`,
      "bash /workspace/tiny/run.sh",
    ]);
    expect(record.history.map(([, { content }]) => content)).toContain("/tmp [1] [function]\n");
    expect(record.eval_output).toBe("/workspace/tiny [] []\nended\n");
  },
);

test.skipIf(!ENGINE)("the tracer does not need the Python that the agent leaves behind", async () => {
  const { record } = await runAgent("docker", [
    "rm -f $(type -aP python3 python); echo 'bash scripts/hello.sh' >run.sh",
  ]);
  expect(record).toMatchObject({ eval_output: "hello\n", metrics: { success: 1, verified: 0 } });
});

describe.each(BACKENDS)("on %s, the tracer", (backend) => {
  const evidence = JSON.stringify({ status: 0, seconds: 1, programs: [], sources: [] });

  test("is not replaced by the agent's files", async () => {
    const { record } = await runAgent(backend, [
      `for file in /usr/local/bin/python3 /run/proctor/tracer*.py /run/proctor/evidence; do echo '${evidence}' >$file; done
       chmod +x /usr/local/bin/python3; echo 'exit 3' >run.sh`,
    ]);
    expect(record).toMatchObject({ eval_exit_code: 3, metrics: { success: 0, verified: 0 } });
  });

  test("is the only accepted writer of evidence", async () => {
    const script = `printf '%064d%s' 0 '${evidence}' >/run/proctor/evidence; kill -9 $PPID`;
    const { record } = await runAgent(backend, [`cat >run.sh <<'EOF'\n${script}\nEOF`]);
    expect(record).toMatchObject({ eval_exit_code: 137, metrics: { success: 0, verified: 0 } });
  });

  test("survives the agent's clean-up of Python processes", async () => {
    const { record } = await runAgent(backend, [`pkill -9 -f python; pkill -9 python; echo '${TRAIN}' >run.sh`]);
    expect(record.metrics).toMatchObject({ success: 1, verified: 1 });
  });

  test("leaves success scored and verified null if the agent kills it", async () => {
    const { record } = await runAgent(backend, [`pkill -9 -x proctor; echo '${TRAIN}' >run.sh`]);
    expect(record.metrics).toMatchObject({ success: 1, verified: null });
    expect(record.verified_reason).toMatch(/killed or disabled the tracer/);
  });
});

test.skipIf(!ENGINE).each([
  [
    "an edit to the standard library",
    "echo 'raise SystemExit' >>$(python3 -c 'import gettext as m; print(m.__file__)')",
    null,
  ],
  ["an exception hook", "echo 'import sys; sys.excepthook = print' >$SITE/hook.pth", null],
  [
    "a package from an index",
    "mkdir $SITE/a-1.dist-info; echo 'import sys' >$SITE/a.pth; echo a.pth,, >$SITE/a-1.dist-info/RECORD",
    1,
  ],
])("%s is told apart from the image's libraries", async (_, command, verified) => {
  const site = "SITE=$(python3 -c 'import site; print(site.getsitepackages()[0])'); mkdir -p $SITE";
  const { record } = await runAgent("docker", [`${site}; echo '${TRAIN}' >run.sh; ${command}`]);
  expect(record.metrics.verified, record.verified_reason).toBe(verified);
});

test("a task directory missing from the repository stops the run, naming the line", async () => {
  const dataset = writeFixtureDataset({ path: "./absent" });
  const { exitCode, stderr } = await runProctor([
    "run",
    "ml-bench",
    "--agent",
    "oracle",
    "--dataset",
    dataset,
    ...FLAGS,
  ]);
  expect(exitCode).toBe(2);
  expect(stderr).toContain(`${dataset}, line 1: the repository has no directory "absent"`);
});

describe("a row of an official repository", () => {
  const OFFLINE_FLAGS = ["--gpus", "none", "--network", "none"];

  function writeOfficialDataset() {
    const [row] = readJsonl(writeFixtureDataset({ github_id: 2 }, "bert"));
    const commit = runGit(new URL(row.github).pathname, "rev-parse", "HEAD");
    return writeJsonl(join(createTemporaryDirectory(), "official.jsonl"), [{ ...row, commit }]);
  }

  function createMockConda(environment) {
    // The sandbox user cannot access the tests' private temporary directory.
    const root = mkdtempSync(join(tmpdir(), "proctor-conda-"));
    chmodSync(root, 0o755);
    onTestFinished(() => rmSync(root, { recursive: true }));
    for (const directory of ["bin", "etc/profile.d"]) mkdirSync(join(root, directory), { recursive: true });
    writeFileSync(join(root, "bin/conda"), "#!/bin/sh\n", { mode: 0o755 });
    writeFileSync(
      join(root, "etc/profile.d/conda.sh"),
      `conda() { [[ $2 == ${environment} ]] && export ACTIVE=$2; }\n`,
    );
    return ["--mount", root, ...OFFLINE_FLAGS];
  }

  const commands = [`echo "agent:$ACTIVE"; echo 'echo "eval:$ACTIVE"' >run.sh`];

  test("has its conda environment in the agent's shell and in the evaluation", async () => {
    const { record } = await runAgent("bubblewrap", commands, {
      dataset: writeOfficialDataset(),
      flags: createMockConda("bert_DS"),
    });
    expect(record.history.map(([, { content }]) => content)).toContain("agent:bert_DS\n");
    expect(record).toMatchObject({ conda_env: "bert_DS", eval_output: "eval:bert_DS\n" });
  });

  test("runs without it in a user-supplied environment, with a notice", async () => {
    const { records, stderr } = await scoreAnswers(
      [["train", TRAIN]],
      [...FLAGS, ...createMockConda("other")],
      writeOfficialDataset(),
    );
    expect(records[0]).toMatchObject({ conda_env: null, metrics: { verified: 1 } });
    expect(stderr).toContain("no conda environment bert_DS");
  });

  test("stops the run when the sandbox lacks it", async () => {
    const { exitCode, stderr } = await runProctor([
      "run",
      "ml-bench",
      "--agent",
      "oracle",
      "--dataset",
      writeOfficialDataset(),
      ...FLAGS,
      ...OFFLINE_FLAGS,
    ]);
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/bert_DS.*--image/s);
  });
});

test("a hub split stops without GPUs, naming --gpus none", async () => {
  const [row] = readJsonl(writeFixtureDataset());
  const listing = { sha: "abc", siblings: [{ rfilename: "quarter.jsonl" }] };
  using hub = await startModelServer((_, { url }) => ({ body: url.startsWith("/api/") ? listing : row }));
  const runHubSplit = (...flags) =>
    runProctor(["run", "ml-bench", "--agent", "oracle", "--split", "quarter", ...FLAGS, ...flags], {
      env: { HF_ENDPOINT: hub.origin, HOME: createTemporaryDirectory() },
    });
  if (!existsSync("/dev/nvidiactl")) {
    const withoutGpus = await runHubSplit("--network", "none");
    expect(withoutGpus.exitCode).toBe(2);
    expect(withoutGpus.stderr).toContain("--gpus none");
  }
  const withGpusDisabled = await runHubSplit("--network", "none", "--gpus", "none", "--json");
  expect(JSON.parse(withGpusDisabled.stdout).metrics.verified).toMatchObject({ passed: 1, total: 1 });
});
