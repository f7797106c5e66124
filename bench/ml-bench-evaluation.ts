import assert from "node:assert/strict";
import { join } from "node:path";
import { createEnvironment, dockerBackend } from "../orchestrator/index.ts";
import type { Host } from "../orchestrator/platform/host.ts";
import { trackWorkspace } from "../orchestrator/sandbox/patch/workspace-tracker.ts";
import { Sandbox } from "../orchestrator/sandbox/sandbox.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { writeJsonl } from "../tests/support/repository.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
} from "./measure.ts";
import { prebuildImage } from "./ml-bench-images.ts";

const ROUNDS = 5;
const TRAINING_ROUNDS = 3;
const TRAINING_COMMAND = "python3 context_encoder.py --lr 0.0001 --n_epochs 1 --batch_size 16 --n_cpu 2";
/** Writes random pictures of CelebA's size. The script holds out the last 4,000, and trains on 64. */
const DATASET_COMMAND = `mkdir -p ../../data/img_align_celeba && python3 -c '
from PIL import Image
picture = Image.effect_noise((178, 218), 64).convert("RGB")
for index in range(4064):
    picture.save(f"../../data/img_align_celeba/{index}.jpg")'`;

function createHost(bench: BenchContext): Host {
  // GIT_* variables can redirect the repository URL to a local mirror.
  const gitVariables = Object.entries(process.env).filter(([name]) => name.startsWith("GIT_"));
  const env = { ...Object.fromEntries(gitVariables), ...bench.env };
  return { env, cacheFolder: createBenchDirectory(bench), notify: () => {}, signal: new AbortController().signal };
}

/** Runs PyTorch-GAN's context encoder in one sandbox: to fill the caches, untraced in the agent's shell, and as the evaluation. */
async function measureTracer(bench: BenchContext): Promise<Measurement[]> {
  const host = createHost(bench);
  host.env.PROCTOR_BASE_IMAGE = await prebuildImage(bench, host);
  const source = {
    github_id: 10,
    github: "https://github.com/eriklindernoren/PyTorch-GAN",
    path: "./implementations/context_encoder",
  };
  const row = { ...source, id: 1, instruction: "Train.", arguments: { lr: "0.0001" }, output: TRAINING_COMMAND };
  const dataset = writeJsonl(join(createBenchDirectory(bench), "tasks.jsonl"), [row]);
  const options = { dataset, host, network: "none", gpus: "none", own: { environment: "repository" } } as const;
  await using environment = await createEnvironment("ml-bench", options);
  const runCommand = (command: string) => environment.step({ action: "run", args: { command } });
  const traced: number[] = [];
  const untraced: number[] = [];
  for (let round = 0; round < TRAINING_ROUNDS; round++) {
    await environment.reset();
    await runCommand(`${DATASET_COMMAND}; echo '${TRAINING_COMMAND}' >run.sh; python3 context_encoder.py --help`);
    untraced.push((await measureMilliseconds(() => runCommand("bash run.sh"))) / 1000);
    const { score } = await environment.step({ action: "finish", args: {} });
    assert.equal(score?.metrics.verified, 1, String(score?.details.eval_output));
    traced.push(Number(score.details.eval_seconds));
  }
  const label = "a traced run.sh: PyTorch with data-loader workers (floor: untraced)";
  return [{ label, unit: "s", ours: computeMedian(traced), peers: {}, floor: computeMedian(untraced) }];
}

/** Times both listings and the diff, for a new script in a repository of 50,000 files. */
async function measurePatch(bench: BenchContext): Promise<Measurement[]> {
  const host = createHost(bench);
  const backend = await dockerBackend(host, { imageTimeoutMs: 1000 });
  const image = await backend.ensureImage({ name: BASE_IMAGE });
  const limits = { memoryBytes: 2 ** 30, sharedMemoryBytes: 2 ** 20, maxProcesses: 256 };
  await using sandbox = await Sandbox.start(backend, { image, network: "none", mounts: [], ...limits }, host.signal);
  await sandbox.run(
    "mkdir -p /repository/{1..500}; for path in /repository/*; do touch $path/module_{1..100}.py; done",
  );
  const milliseconds: number[] = [];
  const floors: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const recordPatch = async (): Promise<void> => {
      const tracker = await trackWorkspace(sandbox, { directory: "/repository", baseline: () => assert.fail() });
      await sandbox.run(`echo new >/repository/script_${round}.sh`);
      assert.match((await tracker.createPatch()).patch ?? "", /^\+new$/m);
    };
    milliseconds.push(await measureMilliseconds(recordPatch));
    const findCommand = "find /repository -type f -size +1";
    floors.push(await measureMilliseconds(() => sandbox.run(`${findCommand}; ${findCommand}`)));
  }
  const label = "the patch of a repository of 50,000 files (floor: two `find` runs that stat each file)";
  return [{ label, unit: "ms", ours: computeMedian(milliseconds), peers: {}, floor: computeMedian(floors) }];
}

export const mlBenchEvaluationSuites = { tracer: measureTracer, patch: measurePatch };
