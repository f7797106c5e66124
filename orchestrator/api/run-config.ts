import { z } from "zod";
import type { AgentDefinition } from "../../agents/custom/agent.ts";
import type { Benchmark } from "../benchmarks/benchmark.ts";
import { isJsonObject } from "../input/schema.ts";
import { InputError } from "../platform/errors.ts";
import { BUILTIN_REGISTRY } from "./builtin-registry.ts";
import { collectBenchmarkOptions } from "./options/benchmark-options.ts";
import { DEFAULT_MAX_ITERATIONS, DEFAULT_SAMPLE_COUNT } from "./options/defaults.ts";
import { BUDGET_OPTIONS, EVALUATOR_OPTIONS, MODEL_OPTIONS } from "./options/model-options.ts";
import { defineOption, groupOptions, type OptionShape, parseOptions } from "./options/option.ts";
import { AUTO_BACKEND, PIPELINE_OPTIONS, SHARD_OPTIONS } from "./options/pipeline-options.ts";
import { BOOLEAN, COUNT, PATH, SECONDS, TEXT, type ValueType } from "./options/value-types.ts";
import { getRegistration, listNames, type Registry } from "./registry.ts";

function createComponentType<Component>(expected: string): ValueType<string | Component> {
  return { schema: z.union([z.string(), z.custom<Component>(isJsonObject)], `Expected ${expected}`), expected };
}

export const BENCHMARK_REFERENCE = createComponentType<Benchmark>("a name, a module path or a benchmark object");

const AGENT_OPTIONS = groupOptions("Agent", {
  agent: defineOption(createComponentType<AgentDefinition>("a name, a module path or an agent object"), {
    valueName: "name",
    description: `the agent: ${listNames(BUILTIN_REGISTRY.agents).join(", ")}, a .yaml file, or a .ts or .js module`,
    defaultDescription: BUILTIN_REGISTRY.agents
      .flatMap(({ name, isDefault, interaction }) => (isDefault ? `${name} for ${interaction} tasks` : []))
      .join(", "),
  }),
  samples: defineOption(COUNT, {
    valueName: "k",
    description: "number of independent samples per instance, as for pass@k",
    defaultDescription: `the benchmark's, else ${DEFAULT_SAMPLE_COUNT}`,
  }),
  score: defineOption(BOOLEAN, {
    description: "generate answers without scoring them; repeat the command without this flag to score",
    defaultValue: true,
  }),
  until: defineOption(TEXT, {
    valueName: "stage",
    description:
      "stop after this stage of the benchmark, such as first-reply; repeat the command without it to continue",
  }),
  maxIterations: defineOption(COUNT, {
    valueName: "n",
    description: "maximum number of agent actions per instance",
    defaultDescription: `the benchmark's, else ${DEFAULT_MAX_ITERATIONS} for a custom agent`,
  }),
  agentTimeout: defineOption(SECONDS, {
    valueName: "seconds",
    description: "timeout for the agent's work on one instance, excluding failed requests and their retry delays",
  }),
  remoteTimeout: defineOption(SECONDS, {
    valueName: "seconds",
    description: "timeout for the next action of a remote agent",
    defaultValue: 600,
  }),
});

/** The values of benchmark-specific options. They are validated once the benchmark is resolved. */
export const BENCHMARK_VALUES_SHAPE = {
  own: z.record(z.string(), z.unknown(), "Expected an object of benchmark options").default({}),
};

/** The options of `run`. Those of `score`, `replay`, `validate` and `mitigate` are subsets. */
export const runOptionsSchema = z.strictObject({
  ...MODEL_OPTIONS,
  ...AGENT_OPTIONS,
  ...EVALUATOR_OPTIONS,
  ...BUDGET_OPTIONS,
  ...PIPELINE_OPTIONS,
  ...SHARD_OPTIONS,
  ...BENCHMARK_VALUES_SHAPE,
});

/** The source of the flags, the library's options and the settings that a replay restores. */
export const runConfigSchema = runOptionsSchema.extend({ benchmark: BENCHMARK_REFERENCE.schema });

/** The options of `job`, which override the keys of its file. */
export const jobOptionsSchema = z.strictObject({
  dryRun: BUDGET_OPTIONS.dryRun,
  maxCost: BUDGET_OPTIONS.maxCost,
  workers: PIPELINE_OPTIONS.workers,
  shard: SHARD_OPTIONS.shard,
  ...groupOptions("Run", {
    out: defineOption(PATH, {
      valueName: "directory",
      description: "the directory that holds the job's run directories",
      defaultDescription: "under outputs/, named after the job file",
    }),
  }),
});

export type RunConfig = z.output<typeof runConfigSchema>;
export type RunConfigInput = z.input<typeof runConfigSchema>;

/** Returns the `--sandbox` value: `options.sandbox`, unless that is `auto` and another option implies a backend. */
export function resolveBackendName(options: Pick<RunConfig, "sandbox">, { backends }: Registry): string {
  if (options.sandbox !== AUTO_BACKEND) return getRegistration("backend", backends, options.sandbox).name;
  return backends.find(({ impliedBy }) => impliedBy && Reflect.get(options, impliedBy))?.name ?? AUTO_BACKEND;
}

/** Like `parseOptions`, but also accepts registered benchmarks' options at the top level, and moves them to `own`. */
export function parsePipelineOptions<Schema extends z.ZodObject<OptionShape>>(
  schema: Schema,
  input: object,
  registry: Registry,
): z.output<Schema> {
  const benchmarkOptions = collectBenchmarkOptions(registry);
  const { benchmarkEntries = [], commonEntries = [] } = Object.groupBy(Object.entries(input), ([name]) =>
    Object.hasOwn(benchmarkOptions, name) && !Object.hasOwn(schema.shape, name) ? "benchmarkEntries" : "commonEntries",
  );
  const options = parseOptions(schema, Object.fromEntries(commonEntries));
  return { ...options, own: { ...Object.fromEntries(benchmarkEntries), ...(options.own as object) } };
}

/** Validates `input` and applies the defaults. The result is valid input again. Throws `InputError`. */
export function parseRunConfig(input: RunConfigInput, registry: Registry): RunConfig {
  const config = parsePipelineOptions(runConfigSchema, input, registry);
  if (config.until !== undefined && !config.score) throw new InputError("--until cannot be used with --no-score.");
  return { ...config, sandbox: resolveBackendName(config, registry) };
}
