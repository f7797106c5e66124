import { describe, expect, test } from "vitest";
import { BACKENDS, openBackend } from "../../../tests/support/proctor.ts";
import {
  getCommandOutput,
  listSleepProcesses,
  runUntilTimeout,
  startSandbox,
} from "../../../tests/support/sandboxes.ts";

describe.each(BACKENDS)("Python cells on %s", async (name) => {
  const opened = await openBackend(name);

  async function startInterpreter(setupCommand = "") {
    const sandbox = await startSandbox(opened);
    await sandbox.run(setupCommand);
    const runCell = async (code) => (await sandbox.runPython(code)).output;
    await runCell("x = 41");
    return { sandbox, runCell };
  }

  test("variables persist, and the last expression is printed", async () => {
    const { runCell } = await startInterpreter();
    expect(await runCell("print('é')\nx + 1")).toBe("é\n42\n");
    expect(await runCell("None")).toBe("");
    expect(await runCell("import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A())))")).toContain(
      "__main__.A",
    );
  });

  test("a traceback shows only the cell's lines, and variables persist", async () => {
    const { sandbox, runCell } = await startInterpreter();
    const { output, exitCode } = await sandbox.runPython("y = 1\nx / 0");
    expect(exitCode).toBe(1);
    expect(output).toMatch(/line 2.*x \/ 0.*ZeroDivisionError/s);
    expect(output).not.toContain("kernel.py");
    expect(await runCell("def (")).toContain("SyntaxError");
    expect(await runCell("raise SystemExit(3)")).toContain("SystemExit: 3");
    expect(await runCell("x + y")).toBe("42\n");
  });

  test("a timeout kills the cell's processes and keeps the variables", async () => {
    const { sandbox, runCell } = await startInterpreter();
    const result = await runUntilTimeout((limit) =>
      sandbox.runPython("!sleep 999 &\nprint('early')\nwhile True: pass", limit),
    );
    expect(result).toMatchObject({ output: expect.stringMatching(/^early\n/), timedOut: true, restarted: false });
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual([]);
    expect(await runCell("x")).toBe("41\n");
  });

  test("the interpreter restarts after a cell ignores the interrupt or crashes", async () => {
    const { sandbox, runCell } = await startInterpreter();
    const uninterruptibleCode =
      "import time\nwhile True:\n  try: print(); time.sleep(999)\n  except BaseException: pass";
    const result = await runUntilTimeout((limit) => sandbox.runPython(uninterruptibleCode, limit), { stubborn: true });
    expect(result).toMatchObject({ timedOut: true, restarted: true });
    expect(await runCell("x")).toContain("NameError");
    const crash = await sandbox.runPython("import ctypes; print('before'); ctypes.string_at(0)");
    expect(crash).toMatchObject({ output: "before\n", exitCode: 139, restarted: true });
    expect(await runCell("1 + 1")).toBe("2\n");
  });

  test("! commands and magics run, except inside Python expressions", async () => {
    const { runCell } = await startInterpreter("cd /tmp");
    expect(await runCell('for n in (1, 2):\n    !echo "it\'s"\n!exit 3')).toBe("it's\nit's\n[exit code 3]\n");
    expect(await runCell("!echo a \\\n  --b \\\n  c\nx")).toBe("a --b c\n41\n");
    expect(await runCell("print('''\n!kept''', 7\n%4)")).toBe("\n!kept 3\n");
    expect(await runCell("%%writefile made.py\nprint('made')")).toBe("Wrote made.py\n");
    expect(await runCell("%matplotlib inline\n%env A=b\n%run made.py\n!echo $A")).toBe("made\nb\n");
    expect(await runCell("%%bash\necho a\necho b")).toBe("a\nb\n");
    expect(await runCell("%nonsense")).toContain("%nonsense is not available");
  });

  test("the interpreter inherits the shell's environment and follows its working directory", async () => {
    const { sandbox, runCell } = await startInterpreter(
      "export GREETING=hello; mkdir /tmp/a; echo 'v = 5' >/tmp/a/mine.py",
    );
    expect(await runCell("import os; os.environ['GREETING']")).toBe("'hello'\n");
    await sandbox.run("cd /tmp/a");
    expect(await runCell("import mine; mine.v")).toBe("5\n");
    await runCell("%cd /usr");
    expect(await runCell("os.getcwd()")).toBe("'/usr'\n");
    expect(await getCommandOutput(sandbox, "pwd")).toBe("/tmp/a\n");
  });

  test("a missing Python is reported with exit code 127", async () => {
    const sandbox = await startSandbox(opened);
    await sandbox.run("PATH=/nowhere");
    expect(await sandbox.runPython("1")).toMatchObject({ output: expect.stringContaining("not found"), exitCode: 127 });
  });
});
