import { describe, expect, test } from "vitest";
import { BACKENDS, openBackend } from "../../../tests/support/proctor.ts";
import { startSandbox } from "../../../tests/support/sandboxes.ts";
import { ActionExecutor } from "./action-executor.ts";

describe.each(BACKENDS)("ActionExecutor on %s", async (name) => {
  const opened = await openBackend(name);

  /** Creates an executor whose working directory is /tmp, where the file `f` contains `content`. */
  async function createExecutor(content = "") {
    const sandbox = await startSandbox(opened);
    await sandbox.run("cd /tmp");
    await sandbox.writeFile("/tmp/f", content);
    const executor = new ActionExecutor(sandbox);
    const streamed = [];
    const options = { timeoutMs: 60_000, onOutput: (text) => streamed.push(text) };
    const executeAction = (action, args) => executor.executeAction({ action, args }, options);
    return {
      executeAction,
      executor,
      sandbox,
      streamed,
      editFile: async (command, args) => (await executeAction("edit", { path: "f", command, ...args })).content,
      viewPath: async (path, view_range) => (await executeAction("read", { path, view_range })).content,
      readFile: async () => String(await sandbox.readFile("/tmp/f")),
    };
  }

  test("reports a restart and a timeout in the observation", async () => {
    const { executeAction } = await createExecutor();
    expect(await executeAction("run", { command: "echo bye; exit 3" })).toMatchObject({
      content: expect.stringMatching(/^bye\n\[The shell exited/),
      extras: { exit_code: 3 },
    });
    expect(await executeAction("run", { command: "sleep 9", timeout: 0.3 })).toMatchObject({
      content: expect.stringContaining("time limit of 0.3 s"),
      extras: { exit_code: -1, timed_out: true },
    });
    expect((await executeAction("run_ipython", { code: "import os; os._exit(1)" })).content).toContain(
      "interpreter exited",
    );
  });

  test("streams whole characters, and only the first mebibyte", async () => {
    const { executeAction, streamed } = await createExecutor();
    const command = String.raw`printf '\xe2\x82'; sleep 0.05; printf '\xac'; yes | head -c 3000000`;
    expect((await executeAction("run", { command })).extras.dropped_bytes).toBe(2_970_003);
    expect(streamed[0][0]).toBe("€");
    expect(Buffer.byteLength(streamed.join(""))).toBe(2 ** 20);
  });

  test.for([
    ["run", { command: "sleep 600 & echo $! >pid" }],
    ["run", { command: "(env -i setsid sleep 600 & echo $! >pid)" }],
    ["run_ipython", { code: "import subprocess as s; print(s.Popen(['sleep', '600']).pid, file=open('pid', 'w'))" }],
  ])("detects the job that %s %j starts, until it exits", async ([action, args]) => {
    const { executeAction, executor } = await createExecutor();
    await executeAction("run_ipython", { code: "1" });
    await executeAction("run", { command: "ls | wc -l" });
    expect(await executor.hasRunningJobs()).toBe(false);
    await executeAction(action, args);
    await executeAction("run", { command: "true" });
    expect(await executor.hasRunningJobs()).toBe(true);
    await executeAction("run", { command: "kill $(cat pid)" });
    await expect.poll(() => executor.hasRunningJobs(), { timeout: 30_000 }).toBe(false);
  });

  test.for([
    ["a server that waits for requests", "time.sleep(600)", "true", "idle_servers"],
    ["a server that computes", "any(iter(int, 1))", "true", "running"],
    ["a sleeping job beside a server", "time.sleep(600)", "sleep 600 &", "running"],
  ])("classifies %s", async ([, work, command, expected]) => {
    const { executeAction, sandbox } = await createExecutor();
    const server = `import socket, time; s = socket.create_server(("127.0.0.1", 0)); open("ready", "w"); ${work}`;
    await executeAction("run", { command: `python3 -c '${server}' & until [ -e ready ]; do sleep 0.05; done` });
    await executeAction("run", { command });
    await sandbox.getJobActivity();
    await expect.poll(() => sandbox.getJobActivity(), { interval: 500, timeout: 30_000 }).toBe(expected);
  });

  test("a service is not a job", async () => {
    const { executeAction, executor, sandbox } = await createExecutor();
    await executeAction("run", { command: "sleep 600 &" });
    sandbox.recordServiceProcesses();
    expect(await executor.hasRunningJobs()).toBe(false);
  });

  test("views files, line ranges and directories", async () => {
    const { executeAction, viewPath } = await createExecutor("a\nb\nc");
    expect(await viewPath("f")).toBe("     1\ta\n     2\tb\n     3\tc\n");
    expect(await viewPath("/tmp/f", [2, -1])).toBe("     2\tb\n     3\tc\n");
    expect(await viewPath("f", [4, 5])).toContain("within lines 1 to 3");
    await executeAction("run", { command: "mkdir -p d/e/f/g d/.git/x" });
    expect(await viewPath("d")).toMatch(/^\/tmp\/d, .*:\n\.\/e\n\.\/e\/f\n$/);
    expect(await executeAction("read", { path: "no" })).toMatchObject({
      observation: "error",
      content: "/tmp/no does not exist.",
    });
  });

  test("replaces, inserts and creates, and undoes each in turn", async () => {
    const { editFile, viewPath, readFile } = await createExecutor("a\nb\n");
    expect(await editFile("str_replace", { old_str: "b", new_str: "$& é" })).toContain("     2\t$& é\n");
    await editFile("insert", { insert_line: 0, new_str: "top" });
    await editFile("create", { path: "sub/new", file_text: "made" });
    await editFile("create", { file_text: "" });
    for (const content of ["", "top\na\n$& é\n", "a\n$& é\n"]) {
      expect(await readFile()).toBe(content);
      await editFile("undo_edit");
    }
    expect(await readFile()).toBe("a\nb\n");
    expect(await editFile("undo_edit")).toContain("no edit");
    expect(await viewPath("sub/new")).toContain("made");
    await editFile("undo_edit", { path: "/tmp/sub/new" });
    expect(await viewPath("sub/new")).toContain("does not exist");
  });

  test("preserves CRLF line endings", async () => {
    const { editFile, readFile } = await createExecutor("a\r\nb\r\n");
    await editFile("str_replace", { old_str: "\nb", new_str: "\nc\nd" });
    await editFile("insert", { insert_line: 1, new_str: "x\ny" });
    expect(await readFile()).toBe("a\r\nx\r\ny\r\nc\r\nd\r\n");
  });

  test("rejects an edit that is ambiguous or would corrupt the file", async () => {
    const { executeAction, editFile, readFile } = await createExecutor("aaa\n");
    expect(await editFile("str_replace", { old_str: "aa" })).toContain("more than once");
    expect(await editFile("str_replace", { old_str: "b" })).toContain("does not occur");
    expect(await editFile("str_replace", { old_str: "" })).toContain("does not occur");
    expect(await editFile("insert", { insert_line: 2, new_str: "b" })).toContain("from 0 to 1");
    expect(await editFile("create")).toContain("needs the parameter file_text");
    expect(await readFile()).toBe("aaa\n");
    await executeAction("run", { command: String.raw`printf 'a\xff' >f` });
    expect(await editFile("str_replace", { old_str: "a" })).toContain("not UTF-8");
  });
});
