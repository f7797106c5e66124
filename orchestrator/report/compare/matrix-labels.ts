import { toDisplayText, toJsonObject } from "../../trajectory/saved-run.ts";
import { type ComparisonInput, getPathName } from "./comparison-inputs.ts";
import { findDifferingSettings } from "./differing-settings.ts";

const HASH_LENGTH = 8;
const MAX_VALUE_LENGTH = 32;

/**
 * Returns `baseNames`, where equal ones are followed by the values that distinguish them. Each list from `listQualifiers`
 * has one value for each of the given indexes, and is used only if it distinguishes more of them.
 */
function disambiguateNames(baseNames: string[], listQualifiers: (indexes: number[]) => string[][]): string[] {
  const names = [...baseNames];
  for (const [baseName, indexes] of Map.groupBy(baseNames.keys(), (index) => baseNames[index])) {
    if (indexes.length === 1) continue;
    let suffixes = indexes.map(() => "");
    for (const qualifiers of listQualifiers(indexes)) {
      const extended = suffixes.map((suffix, index) => [suffix, qualifiers[index]].filter(Boolean).join(", "));
      if (new Set(extended).size > new Set(suffixes).size) suffixes = extended;
    }
    for (const [position, index] of indexes.entries())
      if (suffixes[position]) names[index] = `${baseName} (${suffixes[position]})`;
  }
  return names;
}

export function getDatasetHash({ manifest }: Pick<ComparisonInput, "manifest">): string {
  return toDisplayText(toJsonObject(manifest?.settings.benchmark).dataset_hash);
}

/** Names each column, of which `runs` has one run, by its benchmark and by what distinguishes its dataset. */
export function chooseColumnNames(runs: ComparisonInput[]): string[] {
  const qualifiers: ((run: ComparisonInput) => string)[] = [
    ({ manifest }) => manifest?.load?.dataset ?? manifest?.split ?? "",
    ({ manifest }) => manifest?.split ?? "",
    ({ manifest }) =>
      Object.entries(manifest?.load?.own ?? {})
        .map((entry) => entry.join("="))
        .join(", "),
    (run) => getDatasetHash(run).slice(0, HASH_LENGTH),
  ];
  return disambiguateNames(
    runs.map(({ manifest }) => manifest?.benchmark ?? "other tools"),
    (indexes) => qualifiers.map((getQualifier) => indexes.map((index) => getQualifier(runs[index] as ComparisonInput))),
  );
}

function listSettingQualifiers(runs: ComparisonInput[]): string[][] {
  return findDifferingSettings(runs)
    .filter(({ values }) => values.every((value) => toDisplayText(value).length <= MAX_VALUE_LENGTH))
    .map(({ setting, values }) =>
      values.map((value) => (value === null ? "" : `${setting.split(".").at(-1)}=${toDisplayText(value)}`)),
    );
}

/** Names the runs of one column by their model, and by what distinguishes the runs of one model. */
export function chooseRowNames(runs: ComparisonInput[]): string[] {
  return disambiguateNames(
    runs.map((run) => run.model ?? run.agent ?? getPathName(run)),
    (indexes) => {
      const variants = indexes.map((index) => runs[index] as ComparisonInput);
      return [
        variants.map(({ agent }) => agent ?? ""),
        variants.map(({ manifest }) => toDisplayText(manifest?.note)),
        ...listSettingQualifiers(variants),
        variants.map(getPathName),
        variants.map(({ path }) => path),
      ];
    },
  );
}
