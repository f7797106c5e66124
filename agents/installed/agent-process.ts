import { posix } from "node:path";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Task } from "../../orchestrator/benchmarks/benchmark.ts";
import type { ModelProxy } from "../../orchestrator/model/proxy/model-proxy.ts";
import { ProctorError } from "../../orchestrator/platform/errors.ts";
import type { Sandbox } from "../../orchestrator/sandbox/sandbox.ts";
import { CappedOutput } from "../../orchestrator/sandbox/shell/output.ts";
import type { AgentDefinition, TemplateValues } from "./definition.ts";
import { AGENT_HOME, launchAgent, readShellState } from "./launch.ts";
import { type AgentPackages, RELAY_RUNTIME_KEY } from "./packages/agent-packages.ts";
import { getMachineName } from "./packages/package.ts";
import { startModelRelay } from "./relay.ts";

const MAX_LOG_BYTES = 8 * 2 ** 20;
/** A child that outlives the agent can hold its output open. */
const OUTPUT_DRAIN_MS = 2000;
const QUOTED_OUTPUT_LENGTH = 1000;

/** An agent, with what is the same for all its trials. */
export interface AgentInstallation {
  definition: AgentDefinition;
  packages: AgentPackages;
  /** The placeholders that the run's model determines. */
  modelValues: TemplateValues;
}

export interface AgentProcess {
  /** Resolves when the agent or its relay has exited. Rejects if the sandbox ends. */
  ended: Promise<unknown>;
  /** Kills the agent and the relay, and returns the agent's exit code, if that arrives. */
  stopProcess(): Promise<number | undefined>;
  /** Returns the agent's output and log files, by their names. */
  readLogs(): Promise<Record<string, string>>;
  /** Returns an `agent_failed` error that quotes the end of the agent's output. */
  createError(reason: string): ProctorError;
}

function captureOutput(stream: Readable): CappedOutput {
  const output = new CappedOutput(MAX_LOG_BYTES);
  stream.on("data", (chunk) => output.pushChunk(chunk));
  return output;
}

/** Starts the agent on `task`, connected to `proxy`. */
export async function startAgentProcess(
  { definition, packages, modelValues }: AgentInstallation,
  sandbox: Sandbox,
  task: Task,
  proxy: ModelProxy,
): Promise<AgentProcess> {
  const shell = await readShellState(sandbox);
  const directories = await packages.providePackages(sandbox, shell.platform);
  const relay = await startModelRelay({
    sandbox,
    runtimeDirectory: directories[RELAY_RUNTIME_KEY] ?? "",
    handleConnection: (connection) => proxy.serveConnection(connection),
  });
  const url = `http://127.0.0.1:${relay.port}`;
  const connectionValues = { machine: getMachineName(shell.platform), url, token: proxy.token };
  const values = { ...directories, ...modelValues, ...connectionValues };
  const agent = await launchAgent(definition, { sandbox, shell, task }, values);
  const stdout = captureOutput(agent.stdout);
  const stderr = captureOutput(agent.stderr);
  const readLogFile = async (path: string): Promise<[string, string][]> => {
    const content = await sandbox.readFile(posix.join(AGENT_HOME, path)).catch(() => undefined);
    return content ? [[path, content.toString()]] : [];
  };
  return {
    ended: Promise.race([agent.exited, relay.ended]),
    async stopProcess() {
      agent.kill();
      relay.stopRelay();
      await relay.ended;
      return Promise.race([agent.exited, sleep(OUTPUT_DRAIN_MS, undefined, { ref: false })]).catch(() => undefined);
    },
    async readLogs() {
      const files = (await Promise.all(definition.logs.map(readLogFile))).flat();
      const logs = [...files, ["stdout.txt", stdout.getText()], ["stderr.txt", stderr.getText()]];
      return Object.fromEntries(logs.map(([name, content = ""]) => [name, content.replaceAll(proxy.token, "[token]")]));
    },
    createError(reason) {
      const output = `${stdout.getText()}\n${stderr.getText()}`.trim().slice(-QUOTED_OUTPUT_LENGTH);
      return new ProctorError("agent_failed", `${definition.name} ${reason}. Its output: ${output || "(none)"}`);
    },
  };
}
