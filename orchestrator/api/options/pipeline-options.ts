import { BUILTIN_REGISTRY } from "../builtin-registry.ts";
import { DEFAULT_COMMAND_TIMEOUT_SECONDS } from "./defaults.ts";
import { defineOption, groupOptions } from "./option.ts";
import {
  BOOLEAN,
  COUNT,
  createEnumType,
  GIBIBYTES,
  GPU_AMOUNT,
  GPU_POOL,
  INDEX_RANGE,
  PATH,
  PATH_LIST,
  PORT,
  SECONDS,
  SHARD,
  TEXT,
  TEXT_LIST,
} from "./value-types.ts";

export const AUTO_BACKEND = "auto";

export const INSTANCE_OPTIONS = groupOptions("Instances", {
  split: defineOption(TEXT, {
    valueName: "name",
    description: "the benchmark's split, such as quarter, full or demo for ml-bench",
  }),
  dataset: defineOption(TEXT, {
    valueName: "path",
    description: "a local JSONL, JSON or Parquet file to use instead of the split; for tasks, the task directories",
  }),
  limit: defineOption(COUNT, { valueName: "n", description: "select only the first n instances" }),
  ids: defineOption(TEXT_LIST, { valueName: "a,b", description: "select only the instances with these ids or keys" }),
  exclude: defineOption(TEXT_LIST, {
    valueName: "a,b",
    description: "skip the instances whose id or key matches one of these names or globs",
  }),
  range: defineOption(INDEX_RANGE, {
    valueName: "a-b",
    description: "select only the problems with zero-based indexes a to b, inclusive; omit b for no upper bound",
  }),
  raw: defineOption(BOOLEAN, { description: "score each answer verbatim, without code extraction or repair" }),
});

export const SHARD_OPTIONS = groupOptions("Instances", {
  shard: defineOption(SHARD, {
    valueName: "i/n",
    description: "run only shard i (zero-based) of n; reports merge the shards",
  }),
});

export const SANDBOX_OPTIONS = groupOptions("Sandbox", {
  sandbox: defineOption(TEXT, {
    valueName: "name",
    description: `the sandbox backend: ${[AUTO_BACKEND, ...BUILTIN_REGISTRY.backends.map(({ name }) => name)].join(", ")}`,
    defaultValue: AUTO_BACKEND,
  }),
  kubernetes: defineOption(TEXT, {
    valueName: "file",
    description: "run sandboxes on Kubernetes, with the cluster settings in this YAML file",
  }),
  image: defineOption(TEXT, {
    valueName: "name",
    description: "the container image to use instead of the benchmark's",
  }),
  network: defineOption(createEnumType(["none", "public", "open"]), {
    valueName: "mode",
    description: "a sandbox's network access; public allows the internet only, open also the local network",
    defaultDescription: "public for tasks that need it, else none",
    setting: "sandbox.network",
    grantsAccess: true,
  }),
  gpus: defineOption(GPU_POOL, {
    valueName: "indexes",
    description: "the GPUs that sandboxes may use: all, none, or indexes such as 0,1",
    defaultDescription: "all for tasks that need GPUs, else none",
    setting: "sandbox.gpus",
    grantsAccess: true,
  }),
  gpusPerTask: defineOption(GPU_AMOUNT, {
    valueName: "n",
    description: "number of GPUs for each instance, or a fraction of one, up to 0.5",
    defaultDescription: "as many as the task needs, at least 1",
    setting: "sandbox.gpus_per_task",
  }),
  mount: defineOption(PATH_LIST, {
    valueName: "path",
    description: "mount a host directory in the sandbox, read-only; repeatable",
    isRepeatable: true,
    setting: "sandbox.mounts",
    grantsAccess: true,
  }),
  memory: defineOption(GIBIBYTES, {
    valueName: "GiB",
    description: "memory limit of a sandbox",
    defaultDescription: "the task's limit, else the cluster setting or 3/4 of the host's memory",
    setting: "sandbox.memory_gib",
  }),
  shmSize: defineOption(GIBIBYTES, {
    valueName: "GiB",
    description: "size of a sandbox's /dev/shm",
    defaultDescription: "half of the memory limit",
    setting: "sandbox.shm_size_gib",
  }),
  commandTimeout: defineOption(SECONDS, {
    valueName: "seconds",
    description: "timeout for each command that the agent runs",
    defaultDescription: `the benchmark's, else ${DEFAULT_COMMAND_TIMEOUT_SECONDS}`,
    setting: "command_timeout_seconds",
  }),
  evalTimeout: defineOption(SECONDS, {
    valueName: "seconds",
    description: "timeout for the benchmark's evaluation script",
    defaultDescription: "the benchmark's",
    setting: "benchmark.eval_timeout_seconds",
  }),
  imageTimeout: defineOption(SECONDS, {
    valueName: "seconds",
    description: "timeout for pulling or building an image",
    defaultValue: 7200,
  }),
  imageBudget: defineOption(GIBIBYTES, {
    valueName: "GiB",
    description: "disk space limit for the per-task images that Proctor pulls or builds",
    defaultDescription: "half of the Docker engine's available space",
  }),
});

export const EXECUTION_OPTIONS = groupOptions("Run", {
  workers: defineOption(COUNT, {
    valueName: "n",
    description: "number of instances to run concurrently",
    defaultDescription:
      "as many as fit on the GPUs, else the CPU count, at most 4 for sandbox tasks and at least 8 for text tasks",
  }),
  out: defineOption(PATH, {
    valueName: "directory",
    description: "the run directory to create or resume",
    defaultDescription: "under outputs/, named after the settings",
  }),
  note: defineOption(TEXT, {
    valueName: "text",
    description: "a label in the run directory's name; a new label starts a new run",
  }),
  maxAttempts: defineOption(COUNT, {
    valueName: "n",
    description: "maximum attempts for an instance that ends in an infrastructure error; each resume makes one",
    defaultValue: 3,
  }),
  serve: defineOption(PORT, {
    valueName: "port",
    description: "serve the live viewer and a WebSocket event stream on this loopback port; 0 selects a free port",
  }),
});

/** The options of every command that runs the pipeline: `run`, `score`, `replay` and `validate`. */
export const PIPELINE_OPTIONS = { ...INSTANCE_OPTIONS, ...SANDBOX_OPTIONS, ...EXECUTION_OPTIONS };
