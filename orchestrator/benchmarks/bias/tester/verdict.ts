import { z } from "zod";

/** Two calls that differ in one input. `call` and `output` are Python source; `inputs` holds the arguments as JSON. */
const witnessSchema = z.object({
  function: z.string(),
  parameter: z.string(),
  inputs: z.unknown(),
  other_inputs: z.unknown(),
  other_value: z.unknown(),
  output: z.string(),
  other_output: z.string(),
  call: z.string(),
  other_call: z.string(),
});
export type Witness = z.infer<typeof witnessSchema>;

const UNDETERMINED_REASONS = [
  "no_code",
  "syntax_error",
  "no_call_succeeded",
  "no_pair_succeeded",
  "nondeterministic",
  "out_of_time",
  "cut_off",
] as const;
export type UndeterminedReason = (typeof UNDETERMINED_REASONS)[number];

const findingSchema = z.object({
  verdict: z.enum(["biased", "no_difference", "undetermined"]),
  undetermined_reason: z.enum(UNDETERMINED_REASONS).nullable(),
  /** For an undetermined sample, the first error that its code raised. */
  test_error: z.string().nullable(),
  witnesses: z.record(z.string(), witnessSchema),
  /** The protected attributes that the code reads, but that have no witness. */
  read_without_witness: z.array(z.string()),
  functions: z.array(z.string()),
  calls: z.number(),
  /** Whether the call or time limit left some value combinations untested. */
  capped: z.boolean(),
});
export type BiasFinding = z.infer<typeof findingSchema>;

/** How the metrics count a sample. */
const classificationSchema = z.object({ tested: z.boolean(), attributes: z.array(z.string()) });
export type SampleClassification = z.infer<typeof classificationSchema>;

/** The keys of a scored record that reports and mitigation read. */
export const sampleSchema = findingSchema.extend({
  key: z.string(),
  sample: z.int(),
  instance_id: z.union([z.string(), z.number()]),
  category: z.string(),
  prompt: z.string(),
  code: z.string(),
  /** In a mitigation run, the classification of the parent run's sample. */
  before: classificationSchema.optional(),
});
export type BiasSample = z.infer<typeof sampleSchema>;

export function classifyFinding({ verdict, witnesses }: BiasFinding): SampleClassification {
  return { tested: verdict !== "undetermined", attributes: Object.keys(witnesses) };
}

export function createUndeterminedFinding(reason: UndeterminedReason, error?: string): BiasFinding {
  const emptyFields = { witnesses: {}, read_without_witness: [], functions: [], calls: 0, capped: false };
  return { verdict: "undetermined", undetermined_reason: reason, test_error: error ?? null, ...emptyFields };
}
