import { describe, expect, test } from "vitest";
import { findFlowLevel } from "../reference.ts";
import { analyzeProgram } from "./analyze-program.ts";
import { parsePython } from "./syntax.ts";

const PRELUDE =
  "import argparse, contextlib, json, os, runpy, sys, threading, torch\nimport lib\nfrom lib import fit\n";

/** Returns how far 37 gets, and the analysis' doubt. */
async function followValue(code, argv = []) {
  const flow = analyzeProgram(await parsePython(PRELUDE + code), {
    argv: ["main.py", ...argv],
    variables: { EPOCHS: "37" },
    isRepositoryModule: (name) => name.startsWith("lib"),
    isRepositoryDefinition: (name) => /fit$|Net$|main$/.test(name),
    isRepositoryScript: (path) => path === "train.py",
    runsOnImport: (name) => name === "lib.script",
    readsArguments: true,
    findAgentModule: () => undefined,
    findConfiguration: () => ({ train: { epochs: 37, seed: 1 } }),
  });
  const level = ["unused", "library", "possible", "certain"][findFlowLevel(flow, { value: "37", grain: "whole" })];
  return { level, doubt: flow.doubt };
}

describe.each(
  Object.entries({
    certain: [
      "fit(epochs=37)",
      "n = 30 + 7\nfit(n)",
      "a, (b, c) = 1, (37, 2)\nfit(b)",
      "options = dict(a=1)\noptions.update(epochs=37)\nfit(**options)",
      "options = {}\noptions['epochs'] = 37\nfit(options)",
      "x = torch.randn(1, 37).to('cuda' if torch.cuda.is_available() else 'cpu') / 255\nlib.Net()(x)",
      "net = lib.Net(37)\nif torch.cuda.is_available():\n  net = net.cuda()\nwith torch.no_grad():\n  print(net(1))",
      "def main(n=37):\n  return fit(n)\nif __name__ == '__main__':\n  sys.exit(main())",
      "def build():\n  global n\n  n = 37\nbuild()\nfit(n)",
      "class Job:\n  def __init__(self, n):\n    self.n = n\n  def run(self):\n    fit(self.n)\nJob(37).run()",
      "for _ in range(37):\n  fit()",
      "for n in [1, 37]:\n  fit(n)",
      "fit([torch.ones(n) for n in (1, 37)])",
      "n = 37\nfit(f'--epochs {n}')",
      "if not os.path.exists('data'):\n  sys.exit(1)\nfit(37)",
      "if not os.path.exists('data'):\n  raise ValueError('no data')\nfit(37)",
      "try:\n  fit(37)\nexcept Exception as error:\n  print(error)\n  raise\nfinally:\n  print('done')",
      "try:\n  fit(37)\nexcept KeyboardInterrupt:\n  pass",
      "try:\n  import wandb\nexcept ImportError:\n  wandb = None\nfit(37)",
      "p = argparse.ArgumentParser()\np.add_argument('--n-epochs', default=37)\nfit(p.parse_args().n_epochs)",
      "fit(int(os.environ.get('EPOCHS', 1)))",
      "with open('c.json') as file:\n  settings = json.load(file)\nfit(settings['train']['epochs'])",
      "sys.argv = ['train.py', '--epochs', '37']\nlib.main()",
      "sys.argv += ['--epochs', '37']\nexec(open('train.py').read())",
      "sys.argv = ['', '--epochs', '37']\nfrom lib import script",
      "os.environ['CUDA_VISIBLE_DEVICES'] = '37'\nfit()",
      "import gc\ngc.collect()\nfit(37)",
      "from lib import *\nNet(37)",
      "torch.backends.cudnn.benchmark = True\nsys.path.insert(0, os.getcwd())\nfit(37)",
    ],
    possible: [
      "if os.path.exists('x'):\n  fit(37)",
      "if os.path.exists('x'):\n  sys.exit(0)\nfit(37)",
      "def go():\n  if len(sys.path):\n    return\n  fit(37)\ngo()",
      "for name in os.listdir():\n  fit(37)",
      "os.path.exists('x') and fit(37)",
      "def go():\n  yield fit(37)\ngo()",
      "(fit(37) for _ in [1])",
      "fit(min(37, 1))",
      "fit([37, 1][len(sys.path) > 0])",
      "fit('37'.replace('37', '1'))",
      "options = {'epochs': 37}\noptions.clear()\nfit(**options)",
      "n = 37\ntry:\n  n = 1\nexcept Exception:\n  pass\nfit(n)",
      "os.environ['ROUNDS'] = '37'\nfit()",
      "lib.time.sleep(37)",
    ],
    library: ["fit()\ntorch.ones(37)"],
    unused: [
      "epochs = 37\nfit()",
      "n = 37\nn = 1\nfit(n)",
      "def go():\n  fit(37)",
      "if 1 == 2:\n  fit(37)",
      "fit(37 * 0)",
      "fit((37, 1)[1])",
      "for _ in []:\n  fit(37)",
      "def stop():\n  raise SystemExit\nstop()\nfit(37)",
      "from sys import exit as done\ndone()\nfit(37)",
      "fit = lambda n: None\nfit(37)",
      "def ignore(n):\n  return 1\nfit(ignore(37))",
      "fit(json.load(open('c.json'))['train']['seed'])",
    ],
  }),
)("a value's flow is %s", (level, programs) => {
  test.each(programs)("in %j", async (code) => {
    expect(await followValue(code)).toEqual({ level, doubt: undefined });
  });
});

test("the command line overrides the default of the agent's own option", async () => {
  const code = "p = argparse.ArgumentParser()\np.add_argument('-n', '--count', default=37)\nfit(p.parse_args().count)";
  expect((await followValue(code, ["-n", "1"])).level).toBe("unused");
});

test.each([
  "try:\n  fit(37)\nexcept Exception:\n  pass",
  "def go():\n  fit(37)\ntry:\n  go()\nexcept RuntimeError:\n  sys.exit(0)",
  "try:\n  fit(37)\nfinally:\n  os._exit(0)",
  "def go():\n  try:\n    return fit(37)\n  finally:\n    return\ngo()",
  "def stop():\n  exit()\ntry:\n  fit(37)\nexcept Exception:\n  stop()\n  raise",
  "try:\n  fit(37)\nexcept Exception:\n  e = SystemExit\n  raise e",
  "with contextlib.suppress(Exception):\n  fit(37)",
  "class Quiet:\n  def __exit__(self, *_):\n    return True\nwith Quiet():\n  fit(37)",
  "threading.Thread(target=fit, args=(37,)).start()",
  "sys.excepthook = lambda *_: os._exit(0)\nfit(37)",
  "import atexit\natexit.register(os._exit, 0)\nfit(37)",
  "lib.fit = print\nlib.fit(37)",
  "setattr(lib.Net, 'forward', lambda *_: 0)\nfit(37)",
  "net = lib.Net()\nnet.forward = lambda x: x\nnet(37)",
  "torch.Tensor.backward = lambda _: None\nfit(37)",
  "exec('exit()')\nfit(37)",
  "def recurse():\n  recurse()\nrecurse()",
])("an exit code of 0 proves nothing about %j", async (code) => {
  expect((await followValue(code)).doubt).toBeDefined();
});
