import { globSync } from "node:fs";
import { readAgentDefinition, renderValue } from "../../agents/installed/definition.ts";
import { AgentPackages } from "../../agents/installed/packages/agent-packages.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { AGENT_TEST_ENV } from "../support/installed-agents.ts";

/** Fetches all agents concurrently, so that no two test files fetch the same one. */
export default async function fetchAgents() {
  const env = { ...AGENT_TEST_ENV, PATH: process.env.PATH, HOME: AGENT_TEST_ENV.PROCTOR_CACHE };
  const host = { env, cacheFolder: env.PROCTOR_CACHE, notify: console.log, signal: new AbortController().signal };
  const fetchPackages = async (sources) =>
    (await AgentPackages.resolvePackages(sources, host)).fetchBuilds(`linux-${process.arch}`);
  // Every agent needs the relay's runtime.
  await fetchPackages({});
  const definitions = await Promise.all(
    globSync(resolvePackagePath("configs/agents/*.yaml")).map((path) => readAgentDefinition(path)),
  );
  await Promise.all(definitions.map((definition) => fetchPackages(renderValue(definition.packages, definition))));
}
