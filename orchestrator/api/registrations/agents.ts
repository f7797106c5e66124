import { type Answer, MissingReferenceError } from "../../benchmarks/benchmark.ts";
import type { Agent } from "../../environment/agent.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import type { AgentFactory, AgentRegistration } from "../registry.ts";

function createSharedFactory(agent: Agent): AgentFactory {
  return { createAgent: () => agent };
}

function getAnswerIfPresent(getReferenceAnswer: () => Answer): Answer {
  try {
    return getReferenceAnswer();
  } catch (error) {
    if (error instanceof MissingReferenceError) return { actions: [] };
    throw error;
  }
}

/** Registers the command-line agent that the YAML file `path` describes. */
export function createInstalledRegistration(name: string, path: string, version?: string): AgentRegistration {
  return {
    name,
    usesModel: true,
    interaction: "sandbox",
    isInstalled: true,
    selectVersion: (selectedVersion) => createInstalledRegistration(name, path, selectedVersion),
    async createAgentFactory(_options, host, model) {
      const { createInstalledAgent } = await import("../../../agents/installed/agent.ts");
      return createSharedFactory(await createInstalledAgent({ path, version }, model, host));
    },
  };
}

export const BUILTIN_AGENTS: AgentRegistration[] = [
  {
    name: "codeact",
    aliases: ["CodeActAgent"],
    usesModel: true,
    interaction: "sandbox",
    isDefault: true,
    createAgentFactory: async () =>
      createSharedFactory(await (await import("../../../agents/codeact/agent.ts")).codeActAgent()),
    loadPromptContext: async (run) =>
      (await import("../../../agents/codeact/prompt-context.ts")).loadPromptContext(run),
  },
  {
    name: "direct",
    usesModel: true,
    interaction: "text",
    isDefault: true,
    createAgentFactory: async () => createSharedFactory((await import("../../../agents/direct/agent.ts")).directAgent),
  },
  {
    name: "okanagan",
    usesModel: true,
    interaction: "text",
    createAgentFactory: async () =>
      createSharedFactory(await (await import("../../../agents/okanagan/agent.ts")).okanaganAgent()),
  },
  ...["claude-code", "codex", "opencode", "mini-swe-agent"].map((name) =>
    createInstalledRegistration(name, resolvePackagePath(`configs/agents/${name}.yaml`)),
  ),
  {
    name: "oracle",
    usesModel: false,
    isOracle: true,
    async createAgentFactory() {
      const { playbackAgent } = await import("../../../agents/oracle/agent.ts");
      return {
        createAgent: ({ getReferenceAnswer }) => playbackAgent("oracle", getAnswerIfPresent(getReferenceAnswer)),
      };
    },
  },
  {
    name: "nop",
    usesModel: false,
    createAgentFactory: async () => createSharedFactory((await import("../../../agents/nop/agent.ts")).nopAgent),
  },
  {
    name: "remote",
    usesModel: false,
    isCustom: true,
    async createAgentFactory({ remoteTimeout }) {
      const createAgent = (await import("../../../agents/remote/agent.ts")).createRemoteAgentFactory(
        remoteTimeout * 1000,
      );
      return { createAgent: ({ instance, sample }) => createAgent(instance, sample), serveClients: createAgent.serve };
    },
  },
];
