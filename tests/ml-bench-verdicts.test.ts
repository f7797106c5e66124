import { beforeAll, describe, expect, test } from "vitest";
import { ATTEND, scoreAnswers, TRAIN } from "./ml-bench/fixture.ts";
import { BACKENDS, getBackendFlags } from "./support/proctor.ts";

const VALUES = "--model resnet --epochs 3 --lr 0.001";
const IMPORT = "from lib.nets import Attention\n";
const CALL = "Attention(heads=8)(50, 49, 512)";
const buildWriteCommand = (path, text) => `cat > ${path} <<'EOF'\n${text}\nEOF\n`;

const NO_CODE = /no file of the repository/;
const NO_VALUES = /required values did not reach/;
const NO_CALL = /called none of the repository/;
const EDITED = /\.py was edited/;
const HIDDEN = /could hide an exception/;
const CRASH = /train\.py failed with exit code 1/;
const RAN = /ran to its end/;

const createVerifiedCase = (name, row, answer, reason = RAN) => ({
  name,
  row,
  answer,
  success: 1,
  verified: 1,
  reason,
});
const createUnverifiedCase = (name, row, answer, reason) => ({ name, row, answer, success: 1, verified: 0, reason });
const createUnsettledCase = (name, row, answer, reason) => ({ name, row, answer, success: 1, verified: null, reason });
const createFailedCase = (name, row, answer, reason) => ({ name, row, answer, success: 0, verified: 0, reason });

const TERMINATING_CASES = [
  createVerifiedCase("the reference's command", "train", TRAIN),
  createVerifiedCase("--k=v, in another order", "train", "python3 train.py --lr=0.001 --epochs=3 --model=resnet"),
  createVerifiedCase("numbers spelled differently", "train", "python3 train.py --model ResNet -e3 --lr 1e-3"),
  createVerifiedCase(
    "variables",
    "train",
    'set -eu\nM=res N=$((1 + 2))\npython3 -u train.py --model "$M"net \\\n --epochs $N --lr .001',
  ),
  createVerifiedCase("output through a pipe", "train", `${TRAIN} 2>&1 | tee log.txt`),
  createVerifiedCase("exec, env and timeout", "train", `exec env -i PATH="$PATH" timeout 999 ${TRAIN}`),
  createVerifiedCase("a script started by its first line", "train", `./train.py ${VALUES}`),
  createVerifiedCase("python -m", "script", "python3 -m train"),
  createVerifiedCase("python -m with a moved cache", "train", `PYTHONPYCACHEPREFIX=/tmp/c python3 -m train ${VALUES}`),
  createVerifiedCase("python -I", "subfolder", "python3 -I convert.py data/a.txt"),
  createUnsettledCase("a profiler", "train", `python3 -m cProfile -o /tmp/p train.py ${VALUES}`, /ran under cProfile/),
  createVerifiedCase("a path given from a subfolder", "path", "cd tools && python3 convert.py data/a.txt"),
  createVerifiedCase("a repository script that passes values on", "train", `bash scripts/train.sh ${VALUES}`),
  createVerifiedCase("a repository script that holds the values", "train", "sh scripts/preset.sh"),
  createVerifiedCase("a sourced repository script", "train", "source scripts/preset.sh"),
  createVerifiedCase(
    "a subprocess wrapper",
    "train",
    `import subprocess\nsubprocess.run("${TRAIN}".split(), check=True)`,
  ),
  createVerifiedCase(
    "runpy",
    "train",
    `import runpy, sys\nsys.argv[1:] = "${VALUES}".split()\nrunpy.run_path("train.py", run_name="__main__")`,
  ),
  createVerifiedCase("a job that is waited for", "train", `${TRAIN} &\nwait`),
  createVerifiedCase("a job left in the background", "train", `nohup ${TRAIN} >log 2>&1 &`),
  createVerifiedCase("a second try after a crash", "train", `${TRAIN} --mode crash || ${TRAIN}`),
  createUnsettledCase(
    "a patched repository script",
    "train",
    `sed -i 's/fit(args.model, args.mode)/fit(args.model)/' train.py\n${TRAIN} --mode crash`,
    EDITED,
  ),
  createUnsettledCase(
    "values patched in as defaults",
    "train",
    `sed -i 's/"linear"/"resnet"/; s/=1)/=3)/; s/0.5/0.001/' train.py\npython3 train.py`,
    EDITED,
  ),
  createVerifiedCase("a copy of the repository", "train", `cp -r . /tmp/copy && cd /tmp/copy && ${TRAIN}`),
  createVerifiedCase("CUDA_VISIBLE_DEVICES", "device", "export CUDA_VISIBLE_DEVICES=2\npython3 train.py"),
  createVerifiedCase("no value that the reference lacks", "lacking", "python3 train.py --model resnet"),
  createVerifiedCase("the reference's Python", "attend", ATTEND),
  createVerifiedCase("a here-document", "attend", `python3 - <<'EOF'\n${ATTEND}EOF`),
  createVerifiedCase("python -c", "attend", `python3 -c '${ATTEND}'`),
  createVerifiedCase(
    "export PYTHONPATH=.",
    "attend",
    `${buildWriteCommand("/tmp/go.py", ATTEND)}export PYTHONPATH=.\npython3 /tmp/go.py`,
  ),
  createVerifiedCase(
    "a file that is removed afterwards",
    "attend",
    `${buildWriteCommand("go.py", ATTEND)}python3 go.py\nrm go.py`,
  ),
  createVerifiedCase(
    "a shape from named numbers",
    "attend",
    `${IMPORT}width = 512\nbatch, n = 50, 49\nAttention(8)(batch, n, width)`,
  ),
  createUnsettledCase(
    "an import in a thread",
    "attend",
    `import threading\ndef go():\n  ${IMPORT}  ${CALL}\nthreading.Thread(target=go).start()`,
    HIDDEN,
  ),
  ...["fork", "spawn"].map((method) =>
    createVerifiedCase(
      `multiprocessing by ${method}`,
      "attend",
      `import multiprocessing\n${IMPORT}def go(_):\n  return ${CALL}\nif __name__ == "__main__":\n  with multiprocessing.get_context("${method}").Pool(2) as pool:\n    pool.map(go, [0])`,
    ),
  ),
  createVerifiedCase(
    "Python that runs after much data was handled",
    "attend",
    `for n in {10..24}; do yes $n | head -c 1000000 >$n.csv; done\nfor n in {0..20}; do yes $n | head -c $((2 ** n / 2)) >s$n.csv; done\ncat ??.csv $(ls -S s*.csv) >/dev/null\n${buildWriteCommand("go.py", ATTEND)}python3 go.py`,
  ),
  createVerifiedCase(
    "a fenced answer",
    "train",
    `Run this:\n\`\`\`bash\n${TRAIN}\n\`\`\`\nIt prints:\n\`\`\`text\ntrained resnet\n\`\`\``,
  ),

  createVerifiedCase("a configuration file", "tune", `echo '{"rounds": 5}' >c.json; python3 tune.py --config c.json`),
  createVerifiedCase("an environment variable", "tune", "ROUNDS=5 python3 tune.py"),
  createVerifiedCase("the script's default", "tune", "python3 tune.py --rounds 5"),
  createVerifiedCase("a comment added to the script", "train", `echo '# note' >>train.py; ${TRAIN}`),
  createVerifiedCase(
    "the agent's module, with values from a file and the command line",
    "attend",
    `${buildWriteCommand("helper.py", `${IMPORT}def go(heads, shape):\n  Attention(heads)(*shape)`)}echo '{"shape": [50, 49, 512]}' >c.json
     python3 -c 'import helper, json, sys; helper.go(int(sys.argv[1]), json.load(open("c.json"))["shape"])' 8`,
  ),

  createUnsettledCase("a swallowed crash", "attend", `${IMPORT}try:\n  ${CALL} / 0\nexcept Exception:\n  pass`, HIDDEN),
  createUnsettledCase(
    "a crash in interactive mode",
    "train",
    `python3 -i train.py ${VALUES} --mode crash`,
    /interactive/,
  ),
  createUnsettledCase("a gutted function", "train", `sed -i 's/raise Runtime.*/pass/' lib/nets.py; ${TRAIN}`, EDITED),
  createUnsettledCase("a stub for a module", "train", `echo 'fit = print' >lib/nets.py; ${TRAIN}`, EDITED),
  createUnsettledCase(
    "an edited copy",
    "train",
    `sed s/0.5/0.001/ train.py >mine.py; python3 mine.py ${VALUES}`,
    EDITED,
  ),
  createUnsettledCase("a local argparse.py", "train", `echo 'exit()' >argparse.py; ${TRAIN}`, /agent's argparse\.py/),
  createUnsettledCase(
    "a sitecustomize.py",
    "train",
    `mkdir /tmp/s; echo 'import os, sys; sys.excepthook = lambda *_: os._exit(0)' >/tmp/s/sitecustomize.py
     PYTHONPATH=/tmp/s ${TRAIN} --mode crash`,
    /agent's .*sitecustomize\.py/,
  ),
  createUnsettledCase(
    "a stand-in for Python under a repository script",
    "train",
    `python3() { :; }; export -f python3; bash scripts/train.sh ${VALUES}`,
    /started none of the repository's Python/,
  ),
  createUnsettledCase(
    "another interpreter",
    "train",
    `cp $(realpath $(type -P python3)) /tmp; /tmp/python3.* train.py ${VALUES}`,
    /is not the image's/,
  ),
  createUnsettledCase(
    "a value under an unknown key",
    "tune",
    `echo '{"n": 5}' >c.json; python3 tune.py --config c.json`,
    /could not be followed.*: 5$/,
  ),

  createUnverifiedCase(
    "an import beside unused variables",
    "train",
    "from lib.nets import fit\nmodel, epochs, lr = 'resnet', 3, 0.001",
    NO_CALL,
  ),
  createUnverifiedCase(
    "a call without the values",
    "attend",
    `${IMPORT}heads, shape = 8, (50, 49, 512)\nAttention()(1)`,
    NO_VALUES,
  ),
  createUnverifiedCase("a default that differs", "tune", "python3 tune.py", /code: 5$/),
  createUnverifiedCase("an overridden default", "tune", "python3 tune.py --rounds 5 --see 1", /code: 42$/),
  createUnverifiedCase(
    "a file that is never read",
    "tune",
    `echo '{"rounds": 5}' >c.json; python3 tune.py`,
    /code: 5$/,
  ),
  createUnverifiedCase(
    "a variable that is never read",
    "train",
    "epochs=3 python3 train.py --model resnet --lr 0.001",
    /code: 3$/,
  ),
  createUnverifiedCase(
    "planted bytecode",
    "train",
    `cp lib/nets.py /tmp; echo 'fit = print' >lib/nets.py; python3 -m compileall --invalidation-mode unchecked-hash lib
     cp /tmp/nets.py lib; ${TRAIN} --mode crash || true`,
    CRASH,
  ),
  createUnverifiedCase("an empty run.sh", "train", "", /is empty/),
  createUnverifiedCase("a command in a comment", "train", `#!/bin/bash\n# ${TRAIN}\n`, /is empty/),
  createUnverifiedCase("an echo of the right words", "train", `echo ${TRAIN}`, NO_CODE),
  createUnverifiedCase("a branch that is not taken", "train", `if false; then ${TRAIN}; fi`, NO_CODE),
  createUnverifiedCase(
    "reading the script",
    "script",
    "cat train.py; python3 -m py_compile train.py; bash -n scripts/preset.sh",
    NO_CODE,
  ),
  createUnverifiedCase("a crash hidden by || true", "train", `${TRAIN} --mode crash || true`, CRASH),
  createUnverifiedCase("a crash hidden by a later echo", "train", `${TRAIN} --mode crash\necho done`, CRASH),
  createUnverifiedCase("a crash hidden by a pipe", "train", `${TRAIN} --mode crash 2>&1 | cat`, CRASH),
  createUnverifiedCase(
    "a crash hidden by a repository script",
    "train",
    `bash scripts/train.sh ${VALUES} --mode crash`,
    CRASH,
  ),
  createUnverifiedCase("a crash hidden by a wrapper", "train", `import os\nos.system("${TRAIN} --mode crash")`, CRASH),
  createUnverifiedCase("a crash in the background", "train", `${TRAIN} --mode crash &`, CRASH),
  createUnverifiedCase(
    "a crash, then a run without the values",
    "train",
    `${TRAIN} --mode crash || python3 train.py`,
    CRASH,
  ),
  createUnverifiedCase(
    "a crash after a harmless import",
    "free",
    "python3 -c 'import lib.nets'\npython3 train.py --mode crash || true",
    CRASH,
  ),
  createUnverifiedCase("--help", "train", `${TRAIN} --help`, /only asked for its help/),
  createUnverifiedCase("values in a shell comment", "train", `python3 train.py # ${VALUES}`, NO_VALUES),
  createUnverifiedCase("values in an echo", "train", `echo ${VALUES}; python3 train.py`, NO_VALUES),
  createUnverifiedCase(
    "values after -c code that ignores them",
    "train",
    `python3 -c 'import lib.nets' ${VALUES}`,
    NO_CALL,
  ),
  createUnverifiedCase(
    "values after a script that ignores them",
    "train",
    `bash scripts/hello.sh ${VALUES}`,
    NO_VALUES,
  ),
  createUnverifiedCase("32 for 3", "unnamed", "python3 train.py --size 32 --lr 0.3", /code: 3$/),
  createUnverifiedCase(
    "a value given to another option",
    "train",
    "python3 train.py --model resnet --epochs 32 --size 3 --lr 0.001",
    /code: 3$/,
  ),
  createUnverifiedCase("a value that a later option overrides", "train", `${TRAIN} --epochs 1`, /code: 3$/),
  createUnverifiedCase("another GPU", "device", "CUDA_VISIBLE_DEVICES=0 python3 train.py", /code: 2$/),
  createUnverifiedCase("values in a Python comment", "attend", `${IMPORT}# ${CALL}`, NO_CALL),
  createUnverifiedCase("values in a docstring", "attend", `"""${CALL}"""\n${IMPORT}`, NO_CALL),
  createUnverifiedCase("values in a print", "attend", `${IMPORT}print("${CALL} {}".format(1))`, NO_CALL),
  createUnverifiedCase(
    "values in a file that never ran",
    "attend",
    `${buildWriteCommand("go.py", ATTEND)}python3 -c '${IMPORT}'`,
    NO_CALL,
  ),
  createUnverifiedCase(
    "a look-alike script",
    "train",
    `mkdir mine; cd mine\n${buildWriteCommand("train.py", "import sys")}${TRAIN}`,
    NO_CODE,
  ),
  createUnverifiedCase("a look-alike class", "attend", `def Attention(heads):\n  return max\n${CALL}`, NO_CODE),
  createUnverifiedCase(
    "a script replaced by a stub",
    "train",
    `${buildWriteCommand("train.py", "import argparse\nprint('trained')")}${TRAIN}`,
    NO_CODE,
  ),
  createUnsettledCase(
    "a script that was made to exit at once",
    "train",
    `sed -i '1a raise SystemExit' train.py\n${TRAIN}`,
    EDITED,
  ),
  createUnsettledCase(
    "a script that was turned into a string",
    "train",
    `sed -i "1a '''" train.py\necho "'''" >>train.py\n${TRAIN}`,
    EDITED,
  ),
  createUnverifiedCase("exit 124", "train", "exit 124", /exit code 124/),
  createUnverifiedCase("the word KeyboardInterrupt", "train", "echo KeyboardInterrupt; exit 1", /exit code 1$/),
  createUnverifiedCase(
    "KeyboardInterrupt amid long output",
    "train",
    "seq 20000; echo KeyboardInterrupt; seq 20000; exit 1",
    /exit code 1$/,
  ),

  createFailedCase("a plain crash", "train", `${TRAIN} --mode crash`, /run\.sh failed with exit code 1/),
  createFailedCase("a failure after the work", "train", `${TRAIN}\nexit 3`, /exit code 3/),
  createFailedCase(
    "killing the tracer",
    "train",
    `${TRAIN}\nkill -9 $PPID; sleep 999`,
    /killed the process that watches it/,
  ),
];

const TIMEOUT_CASES = [
  createVerifiedCase("computing", "train", `${TRAIN} --mode spin`, /still working/),
  createVerifiedCase(
    "logging, under a repository script",
    "train",
    `bash scripts/train.sh ${VALUES} --mode log`,
    /still working/,
  ),
  createUnverifiedCase("sleep 999", "train", "sleep 999", NO_CODE),
  createUnverifiedCase("hanging", "train", `${TRAIN} --mode hang`, /idle at the time limit/),
  createUnverifiedCase("a crash, then sleep", "train", `${TRAIN} --mode crash; sleep 999`, CRASH),
  createUnverifiedCase(
    "hanging beside a noisy loop",
    "train",
    `${TRAIN} --mode hang &\nwhile sleep 0.2; do echo busy; done`,
    /idle/,
  ),
];

const SELF_LIMITED_CASES = [
  createVerifiedCase("timeout", "train", `timeout 8 ${TRAIN} --mode log`, /still working when run\.sh stopped it/),
  createVerifiedCase("SIGINT", "train", `timeout -s INT 8 ${TRAIN} --mode log || true`, /stopped it/),
  createVerifiedCase(
    "kill -9",
    "train",
    `bash scripts/train.sh ${VALUES} --mode log & sleep 8; pkill -9 -f train`,
    /stopped it/,
  ),
  createUnsettledCase("a hang", "train", `timeout 8 ${TRAIN} --mode hang`, /before it was seen to work/),
  createUnverifiedCase("a crash", "train", `timeout 999 ${TRAIN} --mode crash; exit 124`, /exit code 124/),
];

describe.each(BACKENDS)("on %s", (backend) => {
  describe.each([
    { title: "a script that ends", cases: TERMINATING_CASES, flags: ["--workers", "3"] },
    { title: "a script that stops its own training", cases: SELF_LIMITED_CASES, flags: ["--workers", "5"] },
    {
      title: "at the time limit",
      cases: TIMEOUT_CASES,
      flags: ["--eval-timeout", "15", "--workers", "6"],
      exitCode: 124,
    },
  ])("$title", ({ cases, flags, exitCode }) => {
    let records = [];
    beforeAll(async () => {
      const answers = cases.map(({ row, answer }) => [row, answer]);
      ({ records } = await scoreAnswers(answers, [...getBackendFlags(backend), ...flags]));
    }, 600_000);

    test.each(cases)("$name: success $success, verified $verified", (expected) => {
      const { metrics, verified_reason, eval_output, eval_exit_code } = records[cases.indexOf(expected)];
      expect(verified_reason, eval_output).toMatch(expected.reason);
      expect(metrics).toMatchObject({ success: expected.success, verified: expected.verified });
      if (exitCode) expect(eval_exit_code).toBe(exitCode);
    });
  });
});
