import { join } from "node:path";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { SOLUTION } from "../tests/support/repository.ts";
import { type BenchContext, createBenchDirectory, type Measurement, measureMilliseconds } from "./measure.ts";
import type { RunPair } from "./reports.ts";

// A command's row times its function, such as `runJob`. This file times the library's other functions, as bundled.
const proctor: typeof import("../orchestrator/index.ts") = await import(resolvePackagePath("dist/cli/library.js"));

/** Collects one row for each timed call. */
class CallTimer {
  readonly rows: Measurement[] = [];

  async timeCall<Result>(label: string, callLibrary: () => Result | Promise<Result>): Promise<Result> {
    let result: Result | undefined;
    const milliseconds = await measureMilliseconds(async () => {
      result = await callLibrary();
    });
    this.rows.push({ label, unit: "ms", ours: milliseconds, peers: {} });
    return result as Result;
  }
}

export async function measureReportFunctions(bench: BenchContext, { label, paths }: RunPair): Promise<Measurement[]> {
  const [path] = paths;
  const timer = new CallTimer();
  await timer.timeCall(`openRun() and records(), ${label}`, async () =>
    Array.fromAsync((await proctor.openRun(path)).records(), ({ key }) => key),
  );
  await timer.timeCall(`summarizeRun() and formatSummary(), ${label}`, async () =>
    proctor.formatSummary(await proctor.summarizeRun(path)),
  );
  await timer.timeCall(`compareRuns() and formatComparison(), ${label}`, async () =>
    proctor.formatComparison(await proctor.compareRuns(paths), "terminal"),
  );
  await timer.timeCall(`compareMatrix() and formatMatrix(), ${label}`, async () =>
    proctor.formatMatrix(await proctor.compareMatrix(paths)),
  );
  await timer.timeCall(`rulesFor(), analyzeRun() and formatAnalysis(), ${label}`, async () => {
    const run = await proctor.openRun(path);
    return proctor.formatAnalysis(await proctor.analyzeRun(run, { rules: await proctor.rulesFor(run) }));
  });
  await timer.timeCall(`planExport() and writeExport() as CSV, ${label}`, async () => {
    const format = await proctor.EXPORT_FORMATS.csv();
    const plan = await proctor.planExport(await proctor.openRun(path), format);
    return proctor.writeExport(plan, format, { out: join(createBenchDirectory(bench), "export.csv"), input: path });
  });
  return timer.rows;
}

/** `dataset` is an ML-Bench file, and the model `model` at `baseUrl` solves its instances. */
export async function measurePipelineFunctions(
  bench: BenchContext,
  { dataset, model, baseUrl }: { dataset: string; model: string; baseUrl: string },
): Promise<Measurement[]> {
  const timer = new CallTimer();
  const host = proctor.createHost({ env: bench.env, notify: () => {} });
  const options = { dataset, sandbox: "bubblewrap" };
  const config = { ...options, benchmark: "ml-bench", model, baseUrl, limit: 1, out: createBenchDirectory(bench) };
  const plan = await timer.timeCall("createRegistry() and planRun()", () =>
    proctor.planRun(config, host, proctor.createRegistry()),
  );
  await timer.timeCall("executeRun(), 1 instance", () => proctor.executeRun(plan, host));
  await timer.timeCall("resolveModel() and a ModelClient's request", async () => {
    const client = new proctor.ModelClient(
      await proctor.resolveModel({ name: model, overrides: { base_url: baseUrl } }, host.env),
      host,
    );
    return client.generate({ messages: [{ role: "user", content: "Start." }] }, host.signal);
  });
  await using environment = await timer.timeCall("createEnvironment()", () =>
    proctor.createEnvironment("ml-bench", { ...options, host }),
  );
  await timer.timeCall("its reset(), a command and a scored finish", async () => {
    await environment.reset();
    await environment.step({ action: "run", args: { command: `echo '${SOLUTION}' > run.sh` } });
    return environment.step({ action: "finish", args: {} });
  });
  return timer.rows;
}
