import { z } from "zod";
import { isComplete } from "../../report/coverage.ts";
import { toPercentBounds } from "../../report/format-coverage.ts";
import type { SavedResults } from "../benchmark.ts";
import { formatSamplingNameParts } from "../sampling-name.ts";
import { METRICS, roundHalfToEven } from "./scorer.ts";

const predictionSchema = z.object({
  prediction: z.string(),
  pred: z.string().optional(),
  groundtruth: z.string(),
  reply: z.string().optional(),
});
const runSchema = z.object({
  benchmark: z.object({ prompting: z.object({ mode: z.string() }) }),
  model: z.object({ model: z.string(), temperature: z.number().optional(), max_tokens: z.number().optional() }),
});

type PredictionResult = Record<string, unknown> & { task_id: string };

function formatJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

/** Returns the mean of each metric from 0 to 100, as the official scorer reports it. */
function computeTotals(results: PredictionResult[]): Record<string, number> {
  const means = METRICS.map(({ name }) => {
    const mean = results.reduce((sum, result) => sum + Number(result[name]), 0) / results.length;
    return [name, roundHalfToEven(name === "es" ? mean : mean * 100, 2)];
  });
  return { ...Object.fromEntries(means), total: results.length };
}

/** Returns the fields that an incomplete run adds to the official totals. Bounds are from 0 to 100. */
function getCoverageFields({ summary }: SavedResults): object {
  const metrics = Object.entries(summary.metrics);
  if (metrics.every(([, metric]) => isComplete(metric))) return {};
  const bounds = metrics.map(([name, metric]) => [name, toPercentBounds(metric.bounds, metric.max)]);
  return { planned: metrics[0]?.[1].planned, bounds: Object.fromEntries(bounds) };
}

/**
 * Writes the official scorer's input and totals. In FIM mode, also writes the results file of Qwen's evaluation
 * scripts.
 */
export async function writeResults(run: SavedResults, ids: string[]): Promise<void> {
  const indexes = new Map(ids.map((id, index) => [id, index]));
  const results: PredictionResult[] = [];
  const predictions: string[] = [];
  let extracted = false;
  for await (const record of run.readRecords()) {
    const { key: task_id, sample, status, metrics } = record;
    const { prediction, reply, pred, groundtruth } = predictionSchema.parse(record);
    predictions.push(`${JSON.stringify({ task_id, pred: prediction })}\n`);
    if (status !== "scored") continue;
    extracted ||= reply !== undefined;
    const scores = Object.fromEntries(METRICS.map(({ name }) => [name, metrics[name]]));
    results.push({
      index: indexes.get(task_id),
      task_id,
      sample,
      groundtruth,
      prediction: pred,
      raw_prediction: reply ?? prediction,
      ...scores,
    });
  }
  await run.writeFile("prediction.jsonl", predictions.join(""));
  if (results.length === 0) return;
  const totals = { ...computeTotals(results), ...getCoverageFields(run) };
  await run.writeFile("results.json", formatJson(totals));
  const { settings, split: language } = run.manifest;
  const { benchmark, model } = runSchema.safeParse(settings).data ?? {};
  if (!model || benchmark?.prompting.mode !== "fim") return;
  const name = [
    language,
    formatSamplingNameParts(settings)[0],
    model.max_tokens && `tok${model.max_tokens}`,
    extracted && "pp",
  ];
  const metrics = { ...totals, ...model, language, dataset: `crosscode_${language}`, post_process: extracted };
  await run.writeFile(`${name.filter(Boolean).join("_")}.json`, formatJson({ metrics, results }));
}
