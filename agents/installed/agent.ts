import type { Agent } from "../../orchestrator/environment/agent.ts";
import type { ModelEntry } from "../../orchestrator/model/config/model-entry.ts";
import type { ProxiedApi } from "../../orchestrator/model/proxy/proxied-request.ts";
import { computeDigest } from "../../orchestrator/platform/digest.ts";
import { InputError } from "../../orchestrator/platform/errors.ts";
import type { Host } from "../../orchestrator/platform/host.ts";
import { type AgentDefinition, readAgentDefinition, renderValue, type TemplateValues } from "./definition.ts";
import { AgentPackages } from "./packages/agent-packages.ts";
import { checkAgentStart, runAgentTask } from "./run-task.ts";

/** The token limit that agents put in their requests unless they know better. */
const USUAL_REPLY_TOKENS = 32_000;
const MAX_REPLY_SHARE = 0.25;

/** Returns the limits that the entry of `model` implies. In a small window, the usual reply leaves no room for a prompt. */
function getModelLimits({ context_tokens, max_tokens }: Partial<ModelEntry> = {}): TemplateValues {
  const replyShare = Math.floor((context_tokens ?? Number.POSITIVE_INFINITY) * MAX_REPLY_SHARE);
  const reply_tokens = max_tokens ?? (replyShare < USUAL_REPLY_TOKENS ? replyShare : undefined);
  return { ...(context_tokens && { context_tokens }), ...(reply_tokens && { reply_tokens }) };
}

/** Throws `InputError` unless the agent speaks the API of `model`. */
function selectApi({ name, apis }: AgentDefinition, model: ModelEntry | undefined): ProxiedApi {
  if (!model) throw new InputError(`The agent ${name} needs a model on a server, and cannot use a scripted one.`);
  const names = Object.keys(apis);
  if (names.includes(model.api ?? "")) return model.api as ProxiedApi;
  throw new InputError(
    `The agent ${name} needs the ${names.join(" or ")} API, but "${model.model}" is set up for the ${model.api} API. ` +
      `Requests are not translated. Pass --api ${names[0]} if its server has that API too, or choose another model.`,
  );
}

/** Creates the agent that the YAML file `path` describes. Throws `InputError`. */
export async function createInstalledAgent(
  { path, version }: { path: string; version?: string },
  model: ModelEntry | undefined,
  host: Host,
): Promise<Agent> {
  const definition = await readAgentDefinition(path, version);
  const api = selectApi(definition, model);
  const sources = renderValue(definition.packages, definition) as AgentDefinition["packages"];
  const packages = await AgentPackages.resolvePackages(sources, host);
  const installation = {
    definition,
    packages,
    modelValues: { ...definition.defaults, ...getModelLimits(model), ...definition.apis[api], model: model?.model },
  };
  // These keys only select what is saved and reused, so a change to them starts no new run.
  const { logs: _logs, volatile_text: _volatileText, ...behaviour } = definition;
  return {
    name: definition.name,
    settings: {
      version: definition.version,
      definition_hash: computeDigest(behaviour),
      package_hashes: packages.getHashes(),
      context_tokens: model?.context_tokens,
    },
    program: {
      volumes: packages.listVolumes(),
      checkStart: (sandbox) => checkAgentStart(installation, api, sandbox),
      runTask: (context, session) => runAgentTask(installation, api, context, session),
    },
    act() {
      throw new Error(`${definition.name} executes its own actions. Call program.runTask().`);
    },
  };
}
