import { playbackAgent } from "../../orchestrator/index.ts";

/** Creates the `RunPlan` in which the oracle runs a whole dataset on `backend`. */
export async function createOraclePlan({ benchmark, datasetPath, backend, outputDirectory, host }) {
  const dataset = await benchmark.loadDataset({ dataset: datasetPath }, host);
  const jobs = dataset.instances.map((instance) => ({
    instance,
    sample: 0,
    agent: playbackAgent("oracle", benchmark.getReferenceAnswer(instance, dataset)),
  }));
  return {
    benchmarkName: "library",
    benchmark,
    dataset,
    jobs,
    sandbox: { options: {}, backend: { open: async () => backend } },
    limits: { maxIterations: 5, commandTimeoutMs: 60_000 },
    workers: 1,
    maxAttempts: 3,
    outputDirectory,
  };
}
