import { computeDigest } from "../../platform/digest.ts";
import { type JsonObject, toJsonObject, toNonEmptyString } from "../saved-run.ts";

const SEPARATOR = "__";
const DIGEST_LENGTH = 6;

/** The trials of a Harbor job that share an agent, its model and arguments, and a dataset. Their scores are never pooled. */
export interface TrialGroup {
  /** Usable in a file name. */
  name: string;
  /** The part of `name` that identifies the agent. */
  agent: string;
}

function formatGroupName(...parts: unknown[]): string {
  return parts
    .filter(toNonEmptyString)
    .join(SEPARATOR)
    .replace(/[^\w.-]+/g, "-");
}

/** Returns the group of a trial with this `config.json` and `result.json`, or `undefined` if neither names an agent. */
export function identifyTrialGroup(config: JsonObject, result: JsonObject): TrialGroup | undefined {
  const { agent: agentConfig, task } = { ...toJsonObject(result.config), ...config };
  const { name, import_path, model_name, kwargs } = toJsonObject(agentConfig);
  const { name: reportedName, model_info } = toJsonObject(result.agent_info);
  const hasArguments = Object.keys(toJsonObject(kwargs)).length > 0;
  // Harbor may omit the defaults of a configuration, and its default agent is the oracle.
  const agent =
    agentConfig || task
      ? formatGroupName(
          name ?? import_path ?? "oracle",
          model_name,
          hasArguments && computeDigest(kwargs).slice(0, DIGEST_LENGTH),
        )
      : formatGroupName(reportedName, toJsonObject(model_info).name);
  return agent ? { agent, name: formatGroupName(agent, toJsonObject(task).source ?? result.source) } : undefined;
}

/** Returns the group of the trials that only the job's result lists, under its key `AGENT[__MODEL]__DATASET`. */
export function identifyRecordedGroup(evalsKey: string): TrialGroup {
  return { name: formatGroupName(evalsKey), agent: formatGroupName(...evalsKey.split(SEPARATOR).slice(0, -1)) };
}
