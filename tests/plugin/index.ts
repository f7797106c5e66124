import { createRegistry } from "../../orchestrator/index.ts";
import { writerAgent } from "./agent.ts";
import { openLoggingBackend } from "./backend.ts";
import { wordBenchmark } from "./benchmark.ts";

export const registry = createRegistry({
  benchmarks: [{ name: "word", loadBenchmark: () => wordBenchmark }],
  agents: [{ name: "writer", usesModel: false, createAgentFactory: () => ({ createAgent: () => writerAgent }) }],
  backends: [{ name: "logging", runsImages: false, openBackend: openLoggingBackend }],
});
