import { join } from "node:path";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";
import { commitFiles, writeJsonl } from "../support/repository.ts";

const FILES = {
  "lib/__init__.py": "",
  "lib/nets.py": `import time


class Attention:
    def __init__(self, heads=1):
        self.heads = heads

    def __call__(self, *shape):
        return sum(shape) * self.heads


def fit(model, mode=None):
    if mode == "crash":
        raise RuntimeError("out of memory")
    if mode == "hang":
        time.sleep(999)
    while mode == "spin":
        pass
    while mode == "log":
        print("epoch")
        time.sleep(0.1)
`,
  "train.py": `#!/usr/bin/env python3
import argparse

from lib.nets import fit


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="linear")
    parser.add_argument("--epochs", "-e", type=int, default=1)
    parser.add_argument("--lr", type=float, default=0.5)
    for name in ("--size", "--mode", "--data"):
        parser.add_argument(name)
    args = parser.parse_args()
    fit(args.model, args.mode)
    print("trained", args.model, args.epochs, args.lr)


if __name__ == "__main__":
    main()
`,
  "tune.py": `import argparse
import json
import os

parser = argparse.ArgumentParser()
parser.add_argument("--config")
parser.add_argument("--rounds", type=int, default=10)
parser.add_argument("--seed", type=int, default=42)
settings = vars(parser.parse_args())
if settings["config"]:
    settings.update(json.load(open(settings["config"])))
print(os.environ.get("ROUNDS", settings["rounds"]), settings["seed"])
`,
  "tools/convert.py": "import sys\n\nprint(open(sys.argv[1]).read())\n",
  "tools/data/a.txt": "a\n",
  "scripts/train.sh": '#!/bin/bash\npython3 train.py "$@"\necho finished\n',
  "scripts/preset.sh": "python3 train.py --model resnet --epochs 3 --lr 0.001\n",
  "scripts/hello.sh": "echo hello\n",
};

export const TRAIN = "python3 train.py --model resnet --epochs 3 --lr 0.001";
export const ATTEND = "from lib.nets import Attention\nprint(Attention(heads=8)(50, 49, 512))\n";

const ROWS = {
  train: { arguments: { model: "resnet", epochs: 3, lr: "0.001" }, output: TRAIN },
  unnamed: { arguments: { argument: "3" }, output: TRAIN },
  attend: { arguments: { model: "Attention", data: "(50, 49, 512)", heads: 8 }, output: ATTEND },
  lacking: { arguments: { model: "resnet", gpu: 7 }, output: "python3 train.py --model resnet --size 72" },
  device: { arguments: { gpu: 2 }, output: "CUDA_VISIBLE_DEVICES=2 python3 train.py" },
  script: { arguments: { script: "train.py" }, output: "python3 train.py" },
  path: { arguments: { data: "tools/data/a.txt" }, output: "python3 tools/convert.py tools/data/a.txt" },
  subfolder: { arguments: { data: "a.txt" }, output: "python3 convert.py data/a.txt", path: "./tools/" },
  tune: { arguments: { rounds: 5, seed: 42 }, output: "python3 tune.py --rounds 5 --seed 42" },
  free: { arguments: {}, output: "python3 train.py" },
};

/** Writes a dataset for a small repository, with one row per key of `ROWS`. `extraFields` is added to every row. */
export function writeFixtureDataset(extraFields = {}, name = "tiny") {
  const directory = createTemporaryDirectory();
  commitFiles(join(directory, name), FILES);
  const shared = {
    github_id: 100,
    github: `file://${directory}/${name}`,
    path: "./",
    instruction: "Do it.",
    ...extraFields,
  };
  const rows = Object.entries(ROWS).map(([id, row]) => ({ id, ...shared, ...row }));
  return writeJsonl(join(directory, "tasks.jsonl"), rows);
}

/** Scores `[row id, answer]` pairs in one run, and returns the records in the same order. */
export async function scoreAnswers(answers, flags, dataset = writeFixtureDataset()) {
  const out = join(createTemporaryDirectory(), "run");
  const rows = answers.map(([id, output]) => ({ id, output }));
  const file = writeJsonl(join(createTemporaryDirectory(), "answers.jsonl"), rows);
  const result = await runProctor(["score", "ml-bench", file, "--dataset", dataset, "--out", out, "--json", ...flags]);
  if (result.exitCode !== 0) throw new Error(result.stderr);
  const remainingRecords = readRunRecords(out);
  const takeRecord = (id) =>
    remainingRecords.splice(
      remainingRecords.findIndex(({ instance_id }) => instance_id === id),
      1,
    )[0];
  return { records: answers.map(([id]) => takeRecord(id)), summary: JSON.parse(result.stdout), stderr: result.stderr };
}
