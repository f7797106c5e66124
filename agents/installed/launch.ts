import { posix } from "node:path";
import { stringify as stringifyToml } from "smol-toml";
import type { Task } from "../../orchestrator/benchmarks/benchmark.ts";
import { ProctorError } from "../../orchestrator/platform/errors.ts";
import type { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";
import { quote } from "../../orchestrator/sandbox/shell/quote.ts";
import type { SpawnedProcess } from "../../orchestrator/sandbox/spawned-process.ts";
import { type AgentDefinition, renderText, renderValue, type TemplateValues } from "./definition.ts";
import type { Platform } from "./packages/package.ts";

/** The agent's configuration and state. It is outside the workspace, so it is in no patch. Codex refuses to create its helper programs under /tmp. */
export const AGENT_HOME = "/var/tmp/.proctor-agent";
/** Prints NUL-terminated fields. It needs no program of the image. */
const SHELL_STATE_SCRIPT = `(
  printf '\\0%s\\0%s\\0' "$MACHTYPE" "$PWD"
  [[ -w $HOME ]] && printf 'writable\\0' || printf '\\0'
  while read -r name; do printf '%s=%s\\0' "$name" "\${!name}"; done <<<"$(compgen -e)"
)`;
const SHELL_VARIABLE_PATTERN = /^(_|SHLVL|PWD|OLDPWD|PROCTOR_COMMAND|PS[12])$/;

/** What the agent inherits from the shell that the trial has prepared. */
export interface ShellState {
  platform: Platform;
  cwd: string;
  env: Record<string, string>;
}

export async function readShellState(sandbox: Sandbox): Promise<ShellState> {
  const chunks: Buffer[] = [];
  await sandbox.run(SHELL_STATE_SCRIPT, { onOutput: (chunk) => chunks.push(chunk) });
  const [, machineType = "", cwd = "/", isHomeWritable, ...variables] = Buffer.concat(chunks).toString().split("\0");
  const architecture = { x86_64: "x64", aarch64: "arm64" }[machineType.split("-")[0] ?? ""];
  if (!architecture)
    throw new ProctorError("agent_failed", `No agent runs on this image's platform, "${machineType}".`);
  const entries = variables
    .map((variable) => /^([A-Za-z_]\w*)=(.*)$/s.exec(variable)?.slice(1) ?? [])
    .filter(([name]) => name && !SHELL_VARIABLE_PATTERN.test(name));
  const env: Record<string, string> = Object.fromEntries(entries);
  if (!isHomeWritable) env.HOME = AGENT_HOME;
  if (Object.keys(env).some((name) => /^(http|all)_proxy$/i.test(name)))
    for (const name of ["no_proxy", "NO_PROXY"]) env[name] = [env[name], "127.0.0.1"].filter(Boolean).join(",");
  return { platform: `linux-${architecture}${machineType.includes("musl") ? "-musl" : ""}` as Platform, cwd, env };
}

function renderMcpServers({ name, mcp_servers }: AgentDefinition, { mcpServers = [] }: Task): TemplateValues {
  const entries = mcpServers.map((server) => {
    const template = mcp_servers[server.transport];
    if (!template) {
      const message = `The task needs the MCP server "${server.name}" (${server.transport}), which ${name} cannot use.`;
      throw new ProctorError("agent_failed", message);
    }
    const argv = server.transport === "stdio" ? [server.command, ...server.args] : [];
    return [server.name, renderValue(template, { command: "", args: [], url: "", headers: {}, ...server, argv })];
  });
  return Object.fromEntries(entries);
}

function renderInstruction(
  { skills_directory }: AgentDefinition,
  { system, instruction, skillsDirectory }: Task,
): string {
  const skillsNote =
    skillsDirectory &&
    !skills_directory &&
    `Each subdirectory of ${skillsDirectory} has a SKILL.md, with instructions that may apply to this task.`;
  return [system, instruction, skillsNote].filter(Boolean).join("\n\n");
}

/** A table becomes TOML in a .toml file, and otherwise JSON, which is also YAML. */
function renderFile(path: string, template: unknown, values: TemplateValues): string {
  if (typeof template === "string") return renderText(template, values);
  const table = renderValue(template, values);
  if (path.endsWith(".toml")) return stringifyToml(table);
  // YAML parsers reject these characters, or read them as line breaks.
  const escapeCharacter = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(table, null, 2).replace(/[\u007f-\u009f\u2028\u2029\ufffe\uffff]/g, escapeCharacter);
}

/** Writes the agent's files, and starts it in the directory and with the variables of `shell`. */
export async function launchAgent(
  definition: AgentDefinition,
  { sandbox, shell, task }: { sandbox: Sandbox; shell: ShellState; task: Task },
  runValues: TemplateValues,
): Promise<SpawnedProcess> {
  const values = {
    ...runValues,
    version: definition.version,
    home: AGENT_HOME,
    instruction: renderInstruction(definition, task),
    mcp_servers: renderMcpServers(definition, task),
  };
  const render = (template: string): string => renderText(template, values);
  const skillsLink = definition.skills_directory && posix.join(AGENT_HOME, definition.skills_directory);
  const skillsCommand =
    skillsLink &&
    task.skillsDirectory &&
    `mkdir -p ${quote(skillsLink)} && ln -sfn ${quote(task.skillsDirectory)}/*/ ${quote(skillsLink)}`;
  const { exitCode, output } = await sandbox.runClean(`mkdir -p ${AGENT_HOME} && ${skillsCommand || "true"}`);
  if (exitCode !== 0) throw new ProctorError("agent_failed", `Cannot prepare ${AGENT_HOME}: ${output.trim()}`);
  for (const [path, template] of Object.entries(definition.files))
    await sandbox.writeFile(posix.join(AGENT_HOME, path), renderFile(path, template, values));
  const env = { ...shell.env };
  for (const [name, template] of Object.entries(definition.env))
    if (renderValue(template, values) !== undefined) env[name] = render(template);
  // The image's own programs come first, so that the task's commands are unchanged.
  env.PATH = [env.PATH, ...definition.path.map(render)].filter(Boolean).join(":");
  const agentProcess = await sandbox.spawnProcess(definition.command.map(render), { cwd: shell.cwd, env });
  agentProcess.stdin.end(render(definition.stdin));
  return agentProcess;
}
