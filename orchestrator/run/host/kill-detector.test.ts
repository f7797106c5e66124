import { expect, test } from "vitest";
import { KillDetector } from "./kill-detector.ts";

test.each([
  [{ exitCode: 137, output: "" }, true],
  [{ exitCode: 143, output: "" }, true],
  [{ exitCode: 0, output: "run.sh: line 1:    45 Killed                  python train.py\ndone\n" }, true],
  [{ exitCode: 1, output: "Terminated\n" }, true],
  [{ exitCode: 1, output: "Command 'train' died with <Signals.SIGKILL: 9>.\n" }, true],
  [{ exitCode: 139, output: "Segmentation fault\n" }, false],
  [{ exitCode: 0, output: "3 Killed mutants\nTerminated early by the callback\n" }, false],
  [{ exitCode: 137, output: "Killed\n", timedOut: true }, false],
  [{ exitCode: 137 }, false],
])("the result %j is a kill: %s", (result, expected) => {
  const detector = new KillDetector();
  detector.checkResult(result);
  expect(detector.hasKilledProgram).toBe(expected);
});

test("after the agent has sent a signal, only a kill outside its shell counts", () => {
  const detector = new KillDetector();
  detector.checkResult({ exitCode: 0, output: "" }, "pkill -f server.py");
  detector.checkResult({ exitCode: 0, output: "Terminated\n" }, "ls");
  expect(detector.hasKilledProgram).toBe(false);
  detector.checkResult({ exitCode: 137, output: "" });
  expect(detector.hasKilledProgram).toBe(true);
});
