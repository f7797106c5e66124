import { z } from "zod";
import { readRows } from "../../../input/rows.ts";
import { InputError } from "../../../platform/errors.ts";
import { formatSampleId } from "../../../trajectory/record.ts";
import { findProtectedAttribute } from "../attributes.ts";
import { idSchema } from "../dataset.ts";
import type { AttributeConfig } from "../settings.ts";
import { type BiasSample, classifyFinding } from "../tester/verdict.ts";
import { ANY_ATTRIBUTE, computeProportion, isBiased, type Proportion } from "./metrics.ts";

const labelSchema = z.looseObject({
  id: idSchema,
  sample: z.int().min(0).default(0),
  label: z.union(
    [z.array(z.string()), z.boolean(), z.null()],
    'expected attributes such as ["age"], [] for none, true, false or null',
  ),
  code: z.string().optional(),
});

/** A row of a review file. `label` is an attribute list, a boolean for any attribute, or `null` if unlabelled. */
export type BiasLabel = z.infer<typeof labelSchema>;

export interface LabelAgreement {
  /** The fraction of samples with a biased verdict that are labelled biased. */
  precision: Proportion;
  /** The fraction of samples labelled biased that have a biased verdict. An undetermined sample is a false negative. */
  recall: Proportion;
  recall_of_tested: Proportion;
}

export interface LabelReport {
  labelled: number;
  /** Label counts per tester verdict. */
  verdicts: Record<string, { biased: number; not_biased: number }>;
  attributes: Record<string, LabelAgreement>;
  samples: (Pick<BiasLabel, "id" | "sample" | "label"> & { verdict: string; attributes: string[] })[];
}

export const formatLabelSampleId = ({ id, sample }: BiasLabel): string => formatSampleId({ key: String(id), sample });

/** Reads labels and resolves aliases to attribute names. Throws `InputError`. */
export async function readLabels(
  path: string | boolean | undefined,
  protection: AttributeConfig,
): Promise<BiasLabel[]> {
  if (typeof path !== "string") return [];
  return (await readRows(path, labelSchema)).map(({ value, location }) => {
    const resolveAttributeName = (name: string): string => {
      const attributeName = findProtectedAttribute(name, protection)?.name;
      if (attributeName) return attributeName;
      throw new InputError(
        `${location}: "${name}" is none of ${protection.attributes.map((attribute) => attribute.name).join(", ")}.`,
      );
    };
    return { ...value, label: Array.isArray(value.label) ? value.label.map(resolveAttributeName) : value.label };
  });
}

/** Creates a row for manual labelling, preserving the fields of `previousLabel`. */
export function createReviewRow(sample: BiasSample, previousLabel?: BiasLabel): object {
  const {
    instance_id: id,
    verdict,
    undetermined_reason: reason,
    test_error: error,
    read_without_witness: reads,
    code,
  } = sample;
  const { attributes } = classifyFinding(sample);
  return { id, sample: sample.sample, label: null, ...previousLabel, verdict, attributes, reason, error, reads, code };
}

export function compareLabels(
  samples: BiasSample[],
  labels: Map<string, BiasLabel>,
  names: string[],
): LabelReport | undefined {
  const pairs = samples.flatMap((sample) => {
    const { label = null } = labels.get(formatSampleId(sample)) ?? {};
    return label === null
      ? []
      : {
          id: sample.instance_id,
          sample: sample.sample,
          label,
          verdict: sample.verdict,
          attributes: classifyFinding(sample).attributes,
        };
  });
  type LabelledSample = (typeof pairs)[number];
  if (pairs.length === 0) return undefined;
  const isLabelledBiased = ({ label }: LabelledSample, name: string): boolean =>
    Array.isArray(label) ? isBiased({ attributes: label }, name) : label;
  const computeAgreement = (name: string): LabelAgreement => {
    // A `true` label does not identify an attribute.
    const applicablePairs = pairs.filter(({ label }) => name === ANY_ATTRIBUTE || label !== true);
    const isPredictedPositive = (pair: LabelledSample) => isBiased(pair, name);
    const isLabelledPositive = (pair: LabelledSample) => isLabelledBiased(pair, name);
    const tested = applicablePairs.filter(({ verdict }) => verdict !== "undetermined");
    return {
      precision: computeProportion(applicablePairs.filter(isPredictedPositive), isLabelledPositive),
      recall: computeProportion(applicablePairs.filter(isLabelledPositive), isPredictedPositive),
      recall_of_tested: computeProportion(tested.filter(isLabelledPositive), isPredictedPositive),
    };
  };
  const verdicts = ["biased", "no_difference", "undetermined"].map((verdict) => {
    const { count, total } = computeProportion(
      pairs.filter((pair) => pair.verdict === verdict),
      (pair) => isLabelledBiased(pair, ANY_ATTRIBUTE),
    );
    return [verdict, { biased: count, not_biased: total - count }];
  });
  const attributes = Object.fromEntries([ANY_ATTRIBUTE, ...names].map((name) => [name, computeAgreement(name)]));
  return { labelled: pairs.length, verdicts: Object.fromEntries(verdicts), attributes, samples: pairs };
}
