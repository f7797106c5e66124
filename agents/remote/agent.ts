import type { Instance } from "../../orchestrator/benchmarks/benchmark.ts";
import type { Agent } from "../../orchestrator/environment/agent.ts";
import { InstanceDispatcher, type SessionAssignment } from "./dispatcher.ts";

/** Creates a proxy for the WebSocket client that works on one instance and sample. */
function createRemoteAgent(
  dispatcher: InstanceDispatcher,
  { key, id }: Pick<Instance, "key" | "id">,
  sample: number,
): Agent {
  const identifiers = { key, instance_id: id, sample };
  let pendingAssignment: SessionAssignment | undefined;
  return {
    name: "remote",
    settings: {},
    unmetered: true,
    async ready(signal) {
      pendingAssignment = await dispatcher.assignInstance(identifiers, signal);
    },
    usesToolset: true,
    async *act({ task: { mcpServers, skillsDirectory, ...task }, maxIterations, signal }) {
      using assignment = pendingAssignment ?? (await dispatcher.assignInstance(identifiers, signal));
      pendingAssignment = undefined;
      let message: object = { type: "task", ...identifiers, ...task, max_iterations: maxIterations };
      for (;;) {
        const action = await assignment.session.requestAction(message, dispatcher.timeoutMs, signal);
        if (!action) return "silent";
        message = { type: "observation", extras: {}, ...(yield action) };
      }
    },
  };
}

/**
 * Returns a per-job agent factory that also serves the clients' sockets. A client times out after `timeoutMs` without a
 * message.
 */
export function createRemoteAgentFactory(timeoutMs: number) {
  const dispatcher = new InstanceDispatcher(timeoutMs);
  const createAgent = (instance: Instance, sample: number): Agent => createRemoteAgent(dispatcher, instance, sample);
  return Object.assign(createAgent, { serve: dispatcher.registerSockets.bind(dispatcher) });
}
