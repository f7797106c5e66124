import { z } from "zod";
import { MITIGATIONS } from "../../benchmarks/bias/options.ts";
import { EXPORT_FORMATS } from "../../report/export/formats.ts";
import { BENCHMARK_REFERENCE, BENCHMARK_VALUES_SHAPE, runOptionsSchema } from "../run-config.ts";
import { BUDGET_OPTIONS, EVALUATOR_OPTIONS, MODEL_OPTIONS, SINGLE_MODEL_OPTIONS } from "./model-options.ts";
import { defineOption, groupOptions } from "./option.ts";
import {
  EXECUTION_OPTIONS,
  INSTANCE_OPTIONS,
  PIPELINE_OPTIONS,
  SANDBOX_OPTIONS,
  SHARD_OPTIONS,
} from "./pipeline-options.ts";
import { BOOLEAN, COUNT, createEnumType, GPU_POOL, PATH, PORT, TEXT, TEXT_LIST } from "./value-types.ts";

export const DEFAULT_VIEWER_PORT = 7420;

const FIRST_METRIC = "the benchmark's first metric";

export const validateOptionsSchema = z.strictObject({ ...PIPELINE_OPTIONS, ...BENCHMARK_VALUES_SHAPE });

export const scoreOptionsSchema = validateOptionsSchema.extend({
  ...SHARD_OPTIONS,
  name: defineOption(TEXT, {
    valueName: "name",
    description: "the name that reports show in the model column",
    defaultDescription: "derived from the file's path",
  }),
  dryRun: defineOption(BOOLEAN, { description: "print the number of answers left to score; run nothing" }),
});

export const replayOptionsSchema = validateOptionsSchema.extend({
  benchmark: defineOption(BENCHMARK_REFERENCE, {
    valueName: "file",
    description: "for a run of a custom benchmark, its .ts or .js module",
  }),
});

/** The instances, the samples and the tester's settings are the parent run's. */
export const mitigateOptionsSchema = z.strictObject({
  prompt: defineOption(createEnumType(MITIGATIONS), {
    valueName: "name",
    description: "the bias mitigation prompt to add",
    isRequired: true,
  }),
  feedback: defineOption(BOOLEAN, {
    description: "regenerate only the biased samples, showing the model their code and failed checks",
  }),
  labels: defineOption(TEXT, {
    valueName: "file",
    description: "a file of your own labels (id, sample, label), to compare with the test verdicts",
  }),
  ...SINGLE_MODEL_OPTIONS,
  ...runOptionsSchema.pick({ api: true, temperature: true, topP: true, maxTokens: true, score: true }).shape,
  ...runOptionsSchema.pick({ limit: true, ids: true }).shape,
  ...runOptionsSchema.pick({ sandbox: true, kubernetes: true, image: true, memory: true, imageTimeout: true }).shape,
  ...EXECUTION_OPTIONS,
  ...BUDGET_OPTIONS,
});

/** The subset of `run`'s options that applies when the caller, and not an agent, chooses the actions. */
export const environmentOptionsSchema = z.strictObject({
  ...INSTANCE_OPTIONS,
  ...SANDBOX_OPTIONS,
  ...EVALUATOR_OPTIONS,
  ...runOptionsSchema.pick({ config: true, maxIterations: true, agentTimeout: true, workers: true, own: true }).shape,
});

export const analyzeOptionsSchema = z.strictObject({
  metric: defineOption(TEXT, {
    valueName: "name",
    description: "the metric on which an instance counts as failed",
    defaultDescription: FIRST_METRIC,
  }),
  out: defineOption(PATH, {
    valueName: "directory",
    description: "the directory for the report files",
    defaultDescription: "the input's directory",
  }),
  ...SINGLE_MODEL_OPTIONS,
  maxTokens: MODEL_OPTIONS.maxTokens,
  ...groupOptions("Model", {
    workers: defineOption(COUNT, {
      valueName: "n",
      description: "number of concurrent model requests",
      defaultValue: 8,
    }),
    maxChars: defineOption(COUNT, {
      valueName: "n",
      description: "maximum characters of a record to send to the model; halved after a context overflow",
      defaultValue: 48_000,
    }),
  }),
  ...BUDGET_OPTIONS,
});

export const compareOptionsSchema = z.strictObject({
  metric: defineOption(TEXT, {
    valueName: "name",
    description: "the metric to compare",
    defaultDescription: FIRST_METRIC,
  }),
  acrossDatasets: defineOption(BOOLEAN, { description: "pair instances by id even if the runs' datasets differ" }),
});

const RECORD_FORMATS = Object.keys(EXPORT_FORMATS) as (keyof typeof EXPORT_FORMATS)[];

export const exportOptionsSchema = z.strictObject({
  format: defineOption(createEnumType([...RECORD_FORMATS, "html"]), {
    valueName: "name",
    description: "the output format",
    isRequired: true,
  }),
  out: defineOption(PATH, {
    valueName: "path",
    description: "the output file (gzipped if it ends in .gz) or directory",
    defaultDescription: "standard output",
  }),
  force: defineOption(BOOLEAN, { description: "overwrite an existing export" }),
  ids: defineOption(TEXT_LIST, { valueName: "a,b", description: "export only the instances with these ids or keys" }),
  passing: defineOption(BOOLEAN, { description: "export only the records that pass" }),
  metric: defineOption(TEXT, {
    valueName: "name",
    description: "export only the records that pass on this metric",
    defaultDescription: `with --passing, verified if the run has it, else ${FIRST_METRIC}`,
  }),
});

export const viewOptionsSchema = z.strictObject({
  port: defineOption(PORT, {
    valueName: "n",
    description: "the loopback port to listen on; 0 selects a free port",
    defaultDescription: `${DEFAULT_VIEWER_PORT}, or a free port if that is in use`,
  }),
});

export const doctorOptionsSchema = z.strictObject({
  ...SINGLE_MODEL_OPTIONS,
  ...runOptionsSchema.pick({ sandbox: true, kubernetes: true, image: true }).shape,
  gpus: defineOption(GPU_POOL, {
    valueName: "indexes",
    description: "the GPUs that must be usable: all, none, or indexes such as 0,1",
    defaultDescription: "any that are detected",
    group: "Sandbox",
  }),
  out: defineOption(PATH, {
    valueName: "directory",
    description: "the output directory whose free disk space is checked",
    defaultDescription: "outputs",
  }),
});

export const cleanOptionsSchema = z.strictObject({
  kubernetes: defineOption(TEXT, {
    valueName: "file",
    description: "also remove stale pods, in the namespace of this cluster settings file",
  }),
  dryRun: defineOption(BOOLEAN, { description: "list the stale resources; remove nothing" }),
});
