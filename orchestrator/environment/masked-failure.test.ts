import { expect, test } from "vitest";
import { findMaskedFailure } from "./masked-failure.ts";

const findInOutputs = (command, recorded, rebuilt) =>
  findMaskedFailure({ action: "run", args: { command } }, { content: recorded }, { content: rebuilt });

test.each([
  ["cd /tmp/tmp.a1B2; make", "bash: line 3: cd: /tmp/tmp.a1B2: No such file or directory"],
  ["cp run_0915 best; ls", "cp: cannot stat 'run_0915': No such file or directory"],
  ["pip install timm 2>&1 | tail -1", "ERROR: No matching distribution found for timm"],
])("finds the new failure of %j", (command, line) => {
  expect(findInOutputs(command, "done", `${line}\ndone`)).toBe(line);
});

test.each([
  [
    "a file that the action does not name",
    "find / -name data.csv | head",
    "",
    "find: '/proc/812': No such file or directory",
  ],
  [
    "a file that was missing before",
    "cat log.txt; date",
    "cat: log.txt: No such file or directory\n1",
    "cat: log.txt: No such file or directory\n2",
  ],
  ["a download that failed before", "apt-get install x | tail", "E: Unable to locate x\n1", "E: Unable to locate x\n2"],
])("ignores %s", (_, command, recorded, rebuilt) => {
  expect(findInOutputs(command, recorded, rebuilt)).toBeUndefined();
});
