import type { Command } from "commander";
import type { Terminal } from "./terminal.ts";

export interface CommandModule {
  /** Adds the arguments, flags and action. `argv` is the whole command line. */
  defineCommand(command: Command, terminal: Terminal, argv: string[]): void | Promise<void>;
}

/** Only the invoked command's module is loaded, so `proctor --help` loads no schema. */
export const COMMANDS: Record<string, { summary: string; loadModule(): Promise<CommandModule> }> = {
  run: { summary: "run an agent on a benchmark and score it", loadModule: () => import("./commands/run.ts") },
  job: {
    summary: "run a matrix of models and benchmarks from a job file",
    loadModule: () => import("./commands/job.ts"),
  },
  score: { summary: "score stored answers without calling a model", loadModule: () => import("./commands/score.ts") },
  mitigate: {
    summary: "regenerate a bias run with a mitigation prompt, and test it again",
    loadModule: () => import("./commands/mitigate.ts"),
  },
  summarize: { summary: "show the scores of saved runs", loadModule: () => import("./commands/summarize.ts") },
  analyze: { summary: "group a run's failures by cause", loadModule: () => import("./commands/analyze.ts") },
  compare: { summary: "test whether runs differ significantly", loadModule: () => import("./commands/compare.ts") },
  view: { summary: "browse runs in a web page", loadModule: () => import("./commands/view.ts") },
  export: {
    summary: "write a run as a web page, or in another tool's format",
    loadModule: () => import("./commands/export.ts"),
  },
  replay: {
    summary: "re-execute a run's recorded actions, and show what differs",
    loadModule: () => import("./commands/replay.ts"),
  },
  validate: {
    summary: "check that each task's reference solution passes and a no-op agent fails",
    loadModule: () => import("./commands/validate.ts"),
  },
  init: { summary: "write a starter models file", loadModule: () => import("./commands/init.ts") },
  doctor: {
    summary: "check the sandbox backend, images, GPUs, disk space and a model",
    loadModule: () => import("./commands/doctor.ts"),
  },
  clean: {
    summary: "remove the containers and files that killed runs left behind",
    loadModule: () => import("./commands/clean.ts"),
  },
};
