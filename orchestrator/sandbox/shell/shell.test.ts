import { describe, expect, test } from "vitest";
import { BACKENDS, openBackend } from "../../../tests/support/proctor.ts";
import {
  getCommandOutput,
  listSleepProcesses,
  runUntilTimeout,
  startSandbox,
} from "../../../tests/support/sandboxes.ts";
import { MAX_OUTPUT_BYTES } from "./output.ts";

const SET_STATE = "mkdir -p '/tmp/a b'; cd '/tmp/a b'; plain='x  y'; export EXPORTED=1; greet() { echo hello; }";
const SHOW_STATE = 'pwd; echo "$plain"; /usr/bin/printenv EXPORTED; greet';
const EXPECTED_STATE = { output: "/tmp/a b\nx  y\n1\nhello\n", exitCode: 0, timedOut: false, restarted: false };
const LONG_TIMEOUT = { timeoutMs: 100_000 };

describe.each(BACKENDS)("the shell on %s", async (name) => {
  const opened = await openBackend(name);

  async function startSandboxWithState(overrides) {
    const sandbox = await startSandbox(opened, overrides);
    await sandbox.run(SET_STATE);
    return sandbox;
  }

  async function expectState(sandbox) {
    expect(await sandbox.run(SHOW_STATE, LONG_TIMEOUT)).toMatchObject(EXPECTED_STATE);
  }

  test("preserves its state and last exit code, and merges stdout and stderr in order", async () => {
    const sandbox = await startSandboxWithState();
    expect(await sandbox.run("echo a; echo b >&2; printf c; (exit 7)")).toMatchObject({
      output: "a\nb\nc",
      exitCode: 7,
    });
    expect(await getCommandOutput(sandbox, "echo $?")).toBe("7\n");
    expect(await sandbox.run("")).toMatchObject({ output: "", exitCode: 0 });
    await expectState(sandbox);
  });

  test("strict mode reports the failure and the next command succeeds", async () => {
    const sandbox = await startSandboxWithState();
    await sandbox.run("set -euo pipefail");
    expect(await sandbox.run("false")).toMatchObject({ exitCode: 1, timedOut: false });
    await expectState(sandbox);
    expect(await sandbox.run("set -e; false; echo unreached")).toMatchObject({ output: "", exitCode: 1 });
    await expectState(sandbox);
  });

  test("exit with a background job running returns the exit code and restarts the shell", async () => {
    const sandbox = await startSandboxWithState();
    const result = await sandbox.run("late=1; alias hi='echo hi'; umask 027; sleep 999 & exit 3", LONG_TIMEOUT);
    expect(result).toMatchObject({ output: "", exitCode: 3, restarted: true, timedOut: false });
    await expectState(sandbox);
    expect(await getCommandOutput(sandbox, "echo $late; hi; umask")).toBe("1\nhi\n0027\n");
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual(["999"]);
  });

  test("here-documents, control bytes and a 1 MB command reach bash unmodified", async () => {
    const sandbox = await startSandbox(opened);
    expect(await getCommandOutput(sandbox, "echo a && cat <<'EOF'\n\tx $y !z \\\nEOF")).toBe("a\n\tx $y !z \\\n");
    const controls = String.fromCharCode(...Array.from({ length: 127 }, (_, index) => index + 1));
    const content = `${controls}é😀\n${"0123456789 é $x `y` \\\n".repeat(48_000)}`;
    await sandbox.run(`cat >/tmp/file <<'EOF'\n${content}EOF`);
    expect((await sandbox.readFile("/tmp/file")).equals(Buffer.from(content))).toBe(true);
    expect(await sandbox.run("echo a\0b")).toMatchObject({ output: expect.stringContaining("NUL"), exitCode: 2 });
  });

  test("an unterminated quote or here-document returns bash's syntax error", async () => {
    const sandbox = await startSandboxWithState();
    for (const command of ["echo 'oops", "cat <<EOF\nx", "if true; then", "echo $(", "echo )"]) {
      const result = await sandbox.run(command, LONG_TIMEOUT);
      expect(result, command).toMatchObject({
        output: expect.stringMatching(/unexpected|end-of-file/),
        timedOut: false,
      });
      await expectState(sandbox);
    }
  });

  test("command syntax is validated only by bash", async () => {
    const sandbox = await startSandbox(opened);
    const command = `python3 -c '\nfor n in (1, 2):\n    print("{ %d" % n) # "\n'\ncase a in a) echo $(case b in b) echo c;; esac);; esac # it's`;
    expect(await getCommandOutput(sandbox, command)).toBe("{ 1\n{ 2\nc\n");
  });

  test("a background job keeps running and its output is excluded from later results", async () => {
    const sandbox = await startSandbox(opened);
    const job = "(while :; do echo noise; echo >>/tmp/beats; sleep 0.01; done) & echo started";
    expect(await sandbox.run(job, LONG_TIMEOUT)).toMatchObject({
      output: expect.stringContaining("started"),
      timedOut: false,
    });
    const wait = ": >/tmp/beats; until (($(wc -l </tmp/beats) > 3)); do sleep 0.02; done; echo quiet";
    expect((await sandbox.run(wait, LONG_TIMEOUT)).output).toBe("quiet\n");
    await sandbox.run("yes &");
    expect(await getCommandOutput(sandbox, "sleep 0.05; echo quiet")).toBe("quiet\n");
  });

  test("stdin is at end-of-file", async () => {
    const sandbox = await startSandbox(opened);
    expect((await sandbox.run("cat; read line; echo $?", LONG_TIMEOUT)).output).toBe("1\n");
    expect((await sandbox.runClean("cat; echo done", LONG_TIMEOUT)).output).toBe("done\n");
    expect((await sandbox.runPython("input()", LONG_TIMEOUT)).output).toContain("EOFError");
  });

  test("binary output is decoded lossily, and a character split across reads is decoded intact", async () => {
    const sandbox = await startSandbox(opened);
    expect(await getCommandOutput(sandbox, String.raw`printf 'a\xff\x00b\x1e'`)).toBe("a\ufffd\0b\x1e");
    expect(await getCommandOutput(sandbox, String.raw`printf '\xe2\x82'; sleep 0.05; printf '\xac'`)).toBe("€");
  });

  test("a timeout kills the command's process tree, returns its output and preserves earlier jobs", async () => {
    const sandbox = await startSandboxWithState();
    await sandbox.run("sleep 911 & (sleep 912 &); (until [[ -e go ]]; do sleep 0.02; done; (sleep 913 &)) &");
    const command = `>go; sleep 974 & (setsid sleep 975 &); (env -i sleep 976 &)
      until (($(pgrep -cf '^sleep 9..$') == 6)); do sleep 0.02; done
      bash -c 'echo early; exec sleep 977'; echo late`;
    const result = await runUntilTimeout((limit) => sandbox.run(command, limit));
    expect(result).toMatchObject({ output: expect.stringMatching(/^early\n/), timedOut: true, restarted: false });
    expect(result.output).not.toContain("late\n");
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual(["911", "912", "913"]);
    await expectState(sandbox);
  });

  test("large and infinite output is truncated", async () => {
    const sandbox = await startSandboxWithState();
    const large = await sandbox.run("echo first; yes | head -c 50000000; echo last");
    expect(large.output).toMatch(/^first\n[y\n]+\[\.\.\. \d+ bytes left out \.\.\.\][y\n]+last\n$/);
    expect(large.droppedBytes).toBe(50_000_011 - MAX_OUTPUT_BYTES);
    const endless = await runUntilTimeout((limit) => sandbox.run("yes", limit));
    expect(endless.timedOut).toBe(true);
    expect(endless.output.length).toBeLessThan(MAX_OUTPUT_BYTES + 100);
    await expectState(sandbox);
  });

  test("a command that produces no output does not time out early", async () => {
    const sandbox = await startSandbox(opened);
    expect(await sandbox.run("sleep 2; echo ok")).toMatchObject({ output: "ok\n", timedOut: false });
  });

  test.each([
    "kill -9 -1",
    "kill 0",
    "kill -9 0",
    "kill -9 $$",
    "kill -INT $$",
    "kill 1; pkill bash; pkill -9 cat",
    "IFS=0123456789_",
    "exec bash",
    "exec >/dev/null 2>&1 <&- 3>&-",
    "builtin() { :; }; printf() { :; }; alias source=false builtin=false",
    "set -xv",
    "set -n",
    "set -o noclobber -o posix",
    "set -u; echo $undefined",
    "PATH=/nowhere",
    "PROMPT_COMMAND='echo prompt'; PS1='$ '",
    "trap 'echo bye' EXIT; exit",
    "trap 'exit 9' ERR; ! true",
    "return 4",
    "ulimit -f 0",
    "rm -rf /run/proctor/*; exit",
    "f() { f; }; ulimit -s 256; f",
  ])("preserves its state after %s", async (command) => {
    const sandbox = await startSandboxWithState();
    expect((await sandbox.run(command, LONG_TIMEOUT)).timedOut).toBe(false);
    await expectState(sandbox);
  });

  test.each([
    ["trap '' INT TERM; echo; while :; do :; done", false],
    ["echo; while :; do sleep 999 & sleep 0.01; done", false],
    ["sleep 999 & echo; wait", false],
    ["x=$(sleep 999 | { echo >&2; sleep 999; })", false],
    ["(kill -STOP $$; echo); sleep 999", false],
    ["trap '' {1..64}; echo; while :; do :; done", true],
    ["exec sh -c 'echo; exec sleep 999'", true],
  ])("terminates %s at the timeout", async (command, restarted) => {
    const sandbox = await startSandboxWithState();
    const result = await runUntilTimeout((limit) => sandbox.run(command, limit), { stubborn: restarted });
    expect(result).toMatchObject({ timedOut: true, restarted });
    await expectState(sandbox);
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual([]);
  });

  test("recovers from a loop that forks up to the process limit", async () => {
    const sandbox = await startSandboxWithState({ maxProcesses: 40 });
    const result = await runUntilTimeout((limit) => sandbox.run("echo; while :; do sleep 999 & done", limit), {
      stubborn: true,
    });
    expect(result.timedOut).toBe(true);
    await expectState(sandbox);
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual([]);
  });

  test("runClean shares no state with the persistent shell and enforces its timeout", async () => {
    const sandbox = await startSandboxWithState();
    const clean = await sandbox.runClean('echo "[$plain$EXPORTED]"; type -t greet; [[ $PWD != /tmp/* ]] && exit 5');
    expect(clean).toMatchObject({ output: "[]\n", exitCode: 5, restarted: false });
    expect((await sandbox.runClean("echo 'oops")).output).toContain("unexpected EOF");
    const slow = await runUntilTimeout((limit) => sandbox.runClean("sleep 998 & sh -c 'echo; exec sleep 999'", limit), {
      stubborn: true,
    });
    expect(slow.timedOut).toBe(true);
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual([]);
    await expectState(sandbox);
  });

  test("killAllProcesses preserves files and leaves a working shell", async () => {
    const sandbox = await startSandboxWithState();
    await sandbox.run("echo kept >file; nohup setsid sleep 999 &>/dev/null &");
    await sandbox.runPython("import subprocess; subprocess.Popen(['sleep', '998'])");
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual(["998", "999"]);
    sandbox.killAllProcesses();
    await expect.poll(() => listSleepProcesses(sandbox)).toEqual([]);
    expect(await getCommandOutput(sandbox, "cat file")).toBe("kept\n");
  });
});
