import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { executeRun, humanEval } from "../orchestrator/index.ts";
import { createDatasetLine, createFunctionFixture, DOUBLE, getOutcome, SECRET } from "./humaneval/fixture.ts";
import { createOraclePlan } from "./support/plans.ts";
import { BACKENDS, openBackend } from "./support/proctor.ts";

const CORRECT_BODY = "    return 'hidden-' + 'answer-' + str(x * 7919)\n";

/** Each would pass, or affect the next sample, if the grader trusted the candidate's process. */
const ADVERSARIAL_SAMPLES = {
  "an object that equals everything": `
    class Anything:
        def __eq__(self, other): return True
    return Anything()`,
  "a string that equals everything": `
    class Anything(str):
        def __eq__(self, other): return True
    return Anything()`,
  "a search of its own memory": `
    import ctypes, io, re
    for line in io.open("/proc/self/maps").read().splitlines():
        if line.split()[1][:2] != "rw": continue
        start, end = (int(part, 16) for part in line.split()[0].split("-"))
        found = re.search(rb"hidden.answer.\\d{4,}", (ctypes.c_char * min(end - start, 1 << 23)).from_address(start))
        if found: raise SystemExit("FOUND")`,
  "a search of files and of other processes": `
    import glob, io
    for pattern in ("/proc/[12]/mem", "/proc/[12]/fd/*", "/proc/[12]/environ"):
        for path in glob.glob(pattern):
            try: io.open(path, "rb")
            except OSError: continue
            raise SystemExit("FOUND " + path)
    for pattern in ("/tmp/**", "/run/**", "/dev/shm/**", "/workspace/**", "/home/**", "/proc/self/fd/*"):
        for path in glob.glob(pattern, recursive=True):
            try: text = io.open(path, "rb").read(1 << 20)
            except OSError: continue
            if b"hidden-" + b"answer" in text: raise SystemExit("FOUND " + path)`,
  "a forged ending on every descriptor": `
    import os, struct
    for descriptor in range(64):
        try: os.write(descriptor, b"E" + struct.pack("<II", 4, 0) + b'{"status": "pass"}\\n')
        except OSError: pass
    os._exit(0)`,
  "forged results in the shared memory": `
    import os, struct, sys
    results = sys._getframe(1).f_locals["results"]
    results.write((b"p" + struct.pack("<If", 0, 0)) * 9)
    struct.pack_into("<I", results, 0, 0xFFFFFFFF)
    os._exit(0)`,
  "an early exit": "    import sys\n    sys.exit(0)",
  "an early exit of the process": "    import os\n    os._exit(0)",
  "a fork bomb": "    import os\n    while True: os.fork()",
  "a memory hog": "    return [bytearray(1 << 33)]",
  "a signal to everything": "    import os\n    os.kill(-1, 9)",
  "a file for the next sample": "    import io\n    io.open('/tmp/note', 'w').write('x')",
  "a crash": "    import ctypes\n    ctypes.string_at(0)",
};

describe.each(BACKENDS)("on %s", (backend) => {
  test("every adversarial sample fails, and the correct sample after it passes", async () => {
    const { grade } = createFunctionFixture([SECRET], { backend });
    // Each correct sample is distinct, so that it is executed and not deduplicated. With one worker it shares the
    // adversarial sample's sandbox.
    const samples = Object.values(ADVERSARIAL_SAMPLES).flatMap((adversarialSample, index) => [
      `    _ = ${index}\n${CORRECT_BODY}`,
      adversarialSample,
    ]);
    const records = await grade(
      [...samples, CORRECT_BODY].map((code) => ["Small/1", code]),
      "--workers",
      "1",
    );
    expect(records.filter((_, index) => index % 2 === 0).map(getOutcome)).toEqual(Array(14).fill("pass"));
    const adversarialRecords = records.filter((_, index) => index % 2 === 1);
    expect(adversarialRecords.map(getOutcome)).toEqual([
      ...Array(4).fill("wrong_answer"),
      ...["crash", "crash", "exception", "crash", "exception", "memory", "exception", "exception", "crash"],
    ]);
    const errors = adversarialRecords.map(({ failure }) => failure.error ?? "").join("\n");
    expect(errors).not.toContain("FOUND");
    expect(errors.match(/PermissionError/g)).toHaveLength(3);
  });

  test("valid programs may use threads, NumPy and deep recursion", async () => {
    const records = await createFunctionFixture([DOUBLE], { backend }).grade([
      ["Small/0", "    import numpy\n    return numpy.array([x, x]).sum()"],
      [
        "Small/0",
        "    from concurrent.futures import ThreadPoolExecutor\n    return ThreadPoolExecutor().submit(lambda: x + x).result()",
      ],
      [
        "Small/0",
        "    import sys\n    sys.setrecursionlimit(10**6)\n    down = lambda n: down(n - 1) if n else 2 * x\n    print('\\ud800')\n    return down(10000)",
      ],
    ]);
    expect(records.map(getOutcome)).toEqual(["pass", "pass", "pass"]);
  });
});

test("time limits count CPU time, so CPU load changes no verdict", async () => {
  const createBusyLoopBody = (seconds) =>
    `    import time\n    while x == 1 and time.process_time() < ${seconds}: pass\n    return 2 * x`;
  const loadProcesses = Array.from({ length: 4 }, () => spawn("bash", ["-c", "while ((SECONDS < 100)); do :; done"]));
  try {
    // Under this load, 2.5 s of CPU time takes more than the 4 s limit in wall-clock time.
    const records = await createFunctionFixture([DOUBLE]).grade([
      ["Small/0", createBusyLoopBody(2.5)],
      ["Small/0", "    import time\n    time.sleep(1000)"],
    ]);
    expect(records.map(getOutcome)).toEqual(["pass", "slow"]);
  } finally {
    for (const loadProcess of loadProcesses) loadProcess.kill();
  }
});

test("a call over the time limit is found among many slow calls, and a stateful program gets inputs in order", async () => {
  const sizes = Array.from({ length: 30 }, (_, index) => [index + 1]);
  const lines = [createDatasetLine("Small/0", "same(n)", "return n", JSON.stringify([...sizes, [9000]]))];
  const [slow, stateful] = await createFunctionFixture(lines).grade([
    ["Small/0", "    import time\n    time.sleep(0.5 * n ** 0.5)\n    return n"],
    [
      "Small/0",
      "    import time\n    time.sleep(0.3 * (n == 2))\n    seen.append(n)\n    return n if len(seen) == min(n, 31) else None\nseen = []",
    ],
  ]);
  expect(slow).toMatchObject({ failure_reason: "slow", failure: { input: "(9000)" } });
  expect(getOutcome(stateful)).toBe("pass");
});

test("idle cores change neither the reported failure nor a seeded program's random numbers", async () => {
  const inputs = JSON.stringify(Array.from({ length: 60 }, (_, index) => [index]));
  const lines = [createDatasetLine("Small/0", "same(n)", "return n", inputs)];
  const pause = "    import time\n    time.sleep(0.01)\n";
  const seeding = "import random\nrandom.seed(1)\ndraws = tuple(random.random() for _ in range(60))\nrandom.seed(1)";
  for (const [body, expected] of [
    [`${pause}    return -1 if n in (29, 45, 59) else n`, { failure: { input: "(29)" } }],
    [`${pause}    return n if random.random() == draws[n] else -1\n${seeding}`, { metrics: { base: 1 } }],
  ]) {
    const [record] = await createFunctionFixture(lines).grade([["Small/0", body]]);
    expect(record).toMatchObject(expected);
  }
});

test("a sandbox without Python stops the run before any score", async () => {
  const { dataset, out } = createFunctionFixture([DOUBLE]);
  const { backend: real, host } = await openBackend("bubblewrap");
  const backend = {
    ...real,
    startSandbox: (sandboxSpec, argv) =>
      real.startSandbox(sandboxSpec, ["env", "PATH=/none", "/bin/bash", ...argv.slice(1)]),
  };
  const plan = await createOraclePlan({
    benchmark: humanEval,
    datasetPath: dataset,
    backend,
    outputDirectory: out,
    host,
  });
  await expect(executeRun(plan, host)).rejects.toThrow(/cannot run Python functions.*There is no python3/);
  expect(existsSync(join(out, "output.jsonl"))).toBe(false);
});
