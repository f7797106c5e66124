import type { MlBenchRow } from "./dataset.ts";

/** A larger number is a size or a version, not a GPU index. */
const MAX_INDEX = 15;
const GPU_ARGUMENT_PATTERN = /^-*(gpu|(gpu|cuda|device)[_-]?(ids?|index|idx|devices?)|device|cuda_visible_devices)$/i;
const INDEX_LIST_PATTERN = /^\W*(cuda:)?\d+(\W+(cuda:)?\d+)*\W*$/i;
const GPU_MENTION_PATTERN =
  /(?<!\b(?:per|each|every|of)[\s_-])\b(?:cuda:|(?:gpu|graphics card|cuda device)(?:[\s_-](?:device|card))?(?:[\s_-](?:id|index|number|no\.))?\s?[#:=]?\s?)(\d+)\b(?![.,]\d|\s?(?:%|[gm]i?b\b|hours?\b))/gi;

/** Returns the highest GPU index in the row's instruction or arguments, as in "GPU #3" or `device: cuda:3`. */
export function findMaxGpuIndex({
  instruction,
  arguments: requiredArguments,
}: Pick<MlBenchRow, "instruction" | "arguments">): number | undefined {
  const values = requiredArguments.flatMap(({ name, text: value }) =>
    (GPU_ARGUMENT_PATTERN.test(name) || /^cuda:/i.test(value)) &&
    INDEX_LIST_PATTERN.test(value) &&
    !value.startsWith("-")
      ? (value.match(/\d+/g) ?? [])
      : [],
  );
  const mentions = [...instruction.matchAll(GPU_MENTION_PATTERN)].map(([, index]) => index);
  const indexes = [...values, ...mentions].map(Number).filter((index) => index <= MAX_INDEX);
  return indexes.length > 0 ? Math.max(...indexes) : undefined;
}
