import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { BACKENDS, openBackend } from "../../tests/support/proctor.ts";
import { getCommandOutput, startSandbox } from "../../tests/support/sandboxes.ts";
import { resolvePackagePath } from "../platform/package.ts";
import { TaskTools } from "./task-tools.ts";

const TIMEOUT_MS = 60_000;
const POLLING = { timeout: TIMEOUT_MS };
const headers = { Authorization: "Bearer made-up-token" };
const STDIO_SERVER = { name: "counter", transport: "stdio", command: "python3", args: ["/tmp/server.py", "stdio"] };
const HTTP_SERVER = { name: "counter", transport: "streamable-http", url: "http://127.0.0.1:8123/mcp/", headers };
const SSE_SERVER = { name: "counter", transport: "sse", url: "http://localhost:8123/sse", headers };

describe.each(BACKENDS)("TaskTools on %s", async (backendName) => {
  const opened = await openBackend(backendName);

  async function createTools(task, specOverrides = {}) {
    const sandbox = await startSandbox(opened, specOverrides);
    await sandbox.writeFile("/tmp/server.py", readFileSync(resolvePackagePath("tests/support/mcp-server.py")));
    const tools = new TaskTools(sandbox, []);
    tools.task = { instruction: "", ...task };
    const sendKeys = async (keys, wait) => (await tools.sendKeys({ keys, wait }, TIMEOUT_MS)).content;
    return {
      sandbox,
      tools,
      sendKeys,
      runInTerminal: (command) => sendKeys(`${command}\n`, 60),
      waitForScreen: (pattern) => expect.poll(() => sendKeys("", 0.05), POLLING).toMatch(pattern),
      callTool: (name, args = {}, timeoutMs = TIMEOUT_MS) =>
        tools.callMcpTool({ server: "counter", name, arguments: args }, timeoutMs),
    };
  }

  test.for([STDIO_SERVER, HTTP_SERVER, SSE_SERVER])("lists and calls tools over $transport", async (server) => {
    const { sandbox, tools, callTool } = await createTools({ mcpServers: [server] });
    if (server.url)
      sandbox.excludeFromJobs((await sandbox.spawnProcess("python3 /tmp/server.py 8123 &>/dev/null")).pid);
    const [listing] = (await tools.discoverToolset()).mcp_servers;
    expect(listing.instructions).toBe("Count with care.");
    expect(listing.tools.map(({ name }) => name)).toEqual(["add", "screenshot", "fail", "hang", "crash"]);
    await callTool("add", { amount: 2 });
    expect(await callTool("add", { amount: 3 })).toEqual({ observation: "mcp", content: "total → 5", extras: {} });
    await expect.poll(() => sandbox.hasRunningJobs(), POLLING).toBe(false);
    await tools.disconnectServers();
    await expect.poll(() => getCommandOutput(sandbox, "ps -eo args="), POLLING).not.toMatch(/py stdio|dev\/tcp/);
  });

  test("reports bad calls and a server's failures as observations, and starts it again after a crash", async () => {
    const { callTool } = await createTools({ mcpServers: [STDIO_SERVER] });
    expect((await callTool("add", { amount: 1, lable: "x" })).content).toContain('"lable" is unknown');
    expect((await callTool("add", { amount: "one" })).content).toContain("amount must be integer");
    expect((await callTool("add")).content).toContain("required property 'amount'");
    expect((await callTool("subtract")).content).toContain('has no tool "subtract"');
    expect(await callTool("fail")).toMatchObject({ observation: "error", content: "It failed." });
    expect((await callTool("screenshot")).extras.image.media_type).toBe("image/png");
    expect((await callTool("hang", {}, 50)).extras).toEqual({ timed_out: true });
    expect((await callTool("crash")).observation).toBe("error");
    expect((await callTool("add", { amount: 1 })).content).toBe("total → 1");
  });

  test("a server that cannot start is a setup error that quotes its output", async () => {
    const { tools } = await createTools({ mcpServers: [{ ...STDIO_SERVER, command: "no-such-server" }] });
    await expect(tools.discoverToolset()).rejects.toThrow(/"counter" is not available.*no-such-server: not found/s);
  });

  test("lists skills, however their front matter was saved", async () => {
    const { sandbox, tools } = await createTools({ skillsDirectory: "/tmp/my skills/" });
    const files = {
      a: "\ufeff---\r\nname: first\r\ndescription: >\r\n  Two\r\n  lines.\r\n---\r\nBody",
      b: "---\nname: second\ndescription: Use when: asked\n---\n",
      c: "# No front matter",
    };
    for (const [name, text] of Object.entries(files)) await sandbox.writeFile(`/tmp/my skills/${name}/SKILL.md`, text);
    expect((await tools.discoverToolset()).skills).toEqual([
      { name: "first", description: "Two lines.", path: "/tmp/my skills/a/SKILL.md" },
      { name: "second", description: "Use when: asked", path: "/tmp/my skills/b/SKILL.md" },
      { name: "c", description: "", path: "/tmp/my skills/c/SKILL.md" },
    ]);
  });

  test("the terminal hides a password, interrupts a program, and starts again after exit", async () => {
    const { sandbox, sendKeys, runInTerminal, waitForScreen } = await createTools({ toolset: { terminal: true } });
    await sandbox.run("cd /var; export GREETING=hello");
    expect(await runInTerminal("echo $GREETING $PWD $(stty size)")).toMatch(/^hello \/var 40 160$/m);
    expect(await sandbox.hasRunningJobs()).toBe(false);
    await sendKeys(`python3 -c 'import getpass; print("length", len(getpass.getpass()))'<Enter>`, 0);
    await waitForScreen(/^Password:$/m);
    expect(await sandbox.hasRunningJobs()).toBe(true);
    const screen = await runInTerminal("hunter2");
    expect(screen).toContain("length 7");
    expect(screen).not.toContain("hunter2");
    await sendKeys("bash -c 'echo started; exec sleep 600'\n", 0);
    await waitForScreen(/^started$/m);
    await sandbox.run("sleep 600", { timeoutMs: 50 });
    await sendKeys("<C-c>", 60);
    expect(await runInTerminal("echo status $?")).toContain("status 130");
    expect(await runInTerminal("exit")).toContain("shell exited");
    expect(await runInTerminal("echo $((6 * 7))")).toMatch(/^42$/m);
  });

  test("the terminal returns scrolled lines once, and draws a full-screen program", async () => {
    const { sendKeys, runInTerminal, waitForScreen } = await createTools({ toolset: { terminal: true } });
    expect(await runInTerminal("seq 100")).toContain("\n1\n2\n3\n");
    expect(await sendKeys("")).toMatch(/^62\n/);
    expect(await runInTerminal("seq 3000")).toMatch(/^\[\.\.\. \d+ lines left out \.\.\.\]\n1962\n/);
    expect(await runInTerminal("printf '%0200d\\n' 7")).toContain(`${"0".repeat(199)}7\n`);
    await sendKeys(
      String.raw`printf '\e[?1049h\e[?1h\e[3;5Hmenu'; read -rsn3 key; printf '\e[?1049l%q\n' "$key"<Enter>`,
      0,
    );
    await waitForScreen(/^\n\n {4}menu\n\[cursor: row 3, column 9\]$/);
    expect(await sendKeys("<Up>", 60)).toContain(String.raw`$'\EOA'`);
  });

  test("the terminal has the shell's user and privileges", async () => {
    const specOverrides = opened.backend.runsImages ? { user: "nobody" } : {};
    const { sandbox, runInTerminal } = await createTools({ toolset: { terminal: true } }, specOverrides);
    const command = "grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp)' /proc/self/status | cksum";
    expect(await runInTerminal(command)).toContain(await getCommandOutput(sandbox, command));
  });

  test("without script or Python, only Docker has a terminal, and the others say why", async () => {
    const env = { PATH: "/tmp/bin:/usr/bin:/bin", BASH_ENV: "/tmp/path.sh" };
    const { sandbox, runInTerminal } = await createTools({ toolset: { terminal: true } }, { env });
    await sandbox.run("mkdir /tmp/bin; ln -s $(type -P bash stty tty) /tmp/bin; echo PATH=/tmp/bin >/tmp/path.sh");
    expect(await runInTerminal("tty")).toContain(backendName === "docker" ? "/dev/pts/" : "No terminal is available");
  });

  test("a task without a terminal refuses keys", async () => {
    const { sendKeys } = await createTools({});
    expect(await sendKeys("ls\n")).toBe("This task has no terminal.");
  });
});
