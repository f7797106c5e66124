import type { BenchmarkOption } from "../benchmark.ts";

export const TASKS_OPTIONS: BenchmarkOption[] = [
  { flag: "--allow-env <a,b>", description: "host environment variables that a task.toml may read", exposesHost: true },
  { flag: "--keep-processes", description: "leave the agent's processes running during the tests (the default)" },
  { flag: "--kill-processes", description: "kill the agent's processes, including its servers, before the tests" },
  {
    flag: "--skip-unsupported",
    description: "skip the task directories that use unsupported features, instead of failing",
  },
];
