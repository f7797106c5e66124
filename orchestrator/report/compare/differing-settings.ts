import { compareSettings } from "../../trajectory/manifest.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import type { ComparisonInput } from "./comparison-inputs.ts";

/** A setting's dotted path, and each run's value. `null` means unset or unknown. */
export interface DifferingSetting {
  setting: string;
  values: unknown[];
}

function getComparableSettings({ manifest, agent, model }: ComparisonInput): Record<string, unknown> {
  if (!manifest) return { agent: { name: agent }, model: { name: model } };
  const { settings, effective_model, repositories, grader, proctor, split, environment } = manifest;
  const modelSettings = toJsonObject(settings.model);
  const effectiveSettings = toJsonObject(effective_model);
  // The parameters actually sent override the configured ones.
  return {
    ...settings,
    model: { ...modelSettings, ...effectiveSettings, name: model },
    split,
    environment,
    repositories,
    grader,
    proctor,
  };
}

export function findDifferingSettings(runs: ComparisonInput[]): DifferingSetting[] {
  const allHaveManifests = runs.every(({ manifest }) => manifest);
  const [first, ...others] = runs.map((run) =>
    getComparableSettings(allHaveManifests ? run : { ...run, manifest: undefined }),
  );
  const changes = others.map(
    (other) => new Map(compareSettings(first, other).map((difference) => [difference.setting, difference])),
  );
  const allDifferences = new Map(changes.flatMap((differencesBySetting) => [...differencesBySetting]));
  return [...allDifferences.values()].map(({ setting, before }) => ({
    setting,
    values: [
      before,
      ...changes.map((differencesBySetting) =>
        differencesBySetting.has(setting) ? differencesBySetting.get(setting)?.after : before,
      ),
    ].map((value) => value ?? null),
  }));
}
