import { z } from "zod";
import { BIAS_OPTIONS } from "../../benchmarks/bias/options.ts";
import { CROSSCODE_OPTIONS } from "../../benchmarks/crosscode/options.ts";
import { HUMANEVAL_OPTIONS } from "../../benchmarks/humaneval/options.ts";
import { HUMANEVALCOMM_OPTIONS } from "../../benchmarks/humanevalcomm/options.ts";
import { ML_BENCH_OPTIONS } from "../../benchmarks/ml-bench/options.ts";
import { TASKS_OPTIONS } from "../../benchmarks/tasks/options.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { DEFAULT_COMMAND_TIMEOUT_SECONDS, DEFAULT_SAMPLE_COUNT } from "../options/defaults.ts";
import type { BenchmarkRegistration, DefaultDescriptions } from "../registry.ts";

/** Returns the option defaults that `configs/${name}.yaml` sets under their usual keys. */
async function readConfigDefaults(name: string): Promise<DefaultDescriptions> {
  const { readYaml } = await import("../../input/yaml.ts");
  const numberSchema = z.number().optional();
  const schema = z.object({
    temperature: numberSchema,
    samples: numberSchema,
    max_iterations: numberSchema,
    command_timeout_seconds: numberSchema,
    eval_timeout_seconds: numberSchema,
  });
  const config = await readYaml(resolvePackagePath(`configs/${name}.yaml`), schema);
  return {
    temperature: config.temperature,
    samples: config.samples ?? DEFAULT_SAMPLE_COUNT,
    maxIterations: config.max_iterations,
    commandTimeout: config.command_timeout_seconds ?? DEFAULT_COMMAND_TIMEOUT_SECONDS,
    evalTimeout: config.eval_timeout_seconds,
  };
}

export const BUILTIN_BENCHMARKS: BenchmarkRegistration[] = [
  {
    name: "ml-bench",
    options: ML_BENCH_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/ml-bench/index.ts")).mlBench,
    readDefaults: () => readConfigDefaults("ml-bench"),
    listImages: async () => ({
      "the demo": { buildDirectory: resolvePackagePath("sandbox-images/python") },
      "ML-Bench": { name: (await (await import("../../benchmarks/ml-bench/settings.ts")).readSettings()).image },
    }),
  },
  {
    name: "tasks",
    options: TASKS_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/tasks/index.ts")).tasks,
    readDefaults: async () => ({
      ...(await readConfigDefaults("tasks")),
      evalTimeout: "each task's verifier.timeout_sec",
      agentTimeout: "each task's agent.timeout_sec",
    }),
  },
  {
    name: "swe-bench",
    loadBenchmark: async () => (await import("../../benchmarks/swe-bench/index.ts")).sweBench,
    readDefaults: () => readConfigDefaults("swe-bench"),
  },
  {
    name: "humaneval",
    options: HUMANEVAL_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/humaneval/index.ts")).humanEval,
    readDefaults: () => readConfigDefaults("humaneval"),
  },
  {
    name: "mbpp",
    options: HUMANEVAL_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/humaneval/index.ts")).mbpp,
    readDefaults: () => readConfigDefaults("humaneval"),
  },
  {
    name: "crosscode",
    options: CROSSCODE_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/crosscode/index.ts")).crosscode,
    readDefaults: () => readConfigDefaults("crosscode"),
  },
  {
    name: "humanevalcomm",
    options: HUMANEVALCOMM_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/humanevalcomm/index.ts")).humanEvalComm,
    readDefaults: () => readConfigDefaults("humanevalcomm"),
  },
  {
    name: "bias",
    options: BIAS_OPTIONS,
    loadBenchmark: async () => (await import("../../benchmarks/bias/index.ts")).bias,
    readDefaults: () => readConfigDefaults("bias"),
    loadMitigation: async (...args) => (await import("../../benchmarks/bias/mitigation.ts")).loadMitigation(...args),
  },
];
