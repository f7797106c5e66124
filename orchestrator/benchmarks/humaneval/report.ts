import { isComplete } from "../../report/coverage.ts";
import { toPercentBounds } from "../../report/format-coverage.ts";
import type { MetricSummary } from "../../report/scores.ts";
import type { ConfidenceInterval } from "../../report/statistics.ts";
import type { HistoryPair } from "../../trajectory/events.ts";
import type { StoredRecord } from "../../trajectory/record.ts";
import type { AgentMessage, SavedResults } from "../benchmark.ts";
import { formatSamplingNameParts } from "../sampling-name.ts";
import type { HumanEvalProblem } from "./dataset.ts";
import { buildRawProgram } from "./trial.ts";

/** The values of k that EvalPlus reports. */
const K_VALUES = ["1", "10", "100"];

type SuiteRecord = { status: string; failing_arguments?: string | null } | null;
type HumanEvalRecord = StoredRecord & {
  program: string;
  history: HistoryPair[];
  suites?: Record<"base" | "plus", SuiteRecord>;
};

async function* generateSampleLines(
  run: SavedResults,
  getSolution: (record: HumanEvalRecord) => string,
): AsyncGenerator<string> {
  for await (const record of run.readRecords())
    yield `${JSON.stringify({ task_id: record.key, solution: getSolution(record as HumanEvalRecord) })}\n`;
}

function collectPassAtK({ summary }: SavedResults): Record<string, Record<string, number>> {
  const entries = Object.entries(summary.metrics).map(([name, { value, pass_at_k }]) => {
    const values: Record<string, number | null> = { ...pass_at_k, 1: value };
    return [name, Object.fromEntries(K_VALUES.filter((k) => k in values).map((k) => [`pass@${k}`, values[k]]))];
  });
  return Object.fromEntries(entries);
}

/** Returns the fields that an incomplete run adds for `metric`. `scaleBounds` converts bounds from the range 0 to 1. */
function getCoverageFields(
  metric: MetricSummary | undefined,
  scaleBounds = (bounds: ConfidenceInterval) => bounds,
): object {
  if (!metric || isComplete(metric)) return {};
  const boundsByK = Object.entries({ ...metric.pass_at_k_bounds, 1: metric.bounds });
  const bounds = boundsByK.filter(([k]) => K_VALUES.includes(k)).map(([k, range]) => [`pass@${k}`, scaleBounds(range)]);
  return { total: metric.total, planned: metric.planned, bounds: Object.fromEntries(bounds) };
}

/**
 * Generates EvalPlus's results file as text, because failing arguments may contain numbers that only Python can parse.
 */
async function* generateResultsJson(run: SavedResults, header: object, pretty: boolean): AsyncGenerator<string> {
  const formatLineBreak = (depth: number): string => (pretty ? `\n${"  ".repeat(depth)}` : "");
  const formatMembers = (texts: [string, string][], depth: number): string =>
    texts.map(([name, text]) => `${formatLineBreak(depth)}"${name}": ${text}`).join(pretty ? "," : ", ");
  const serializeEntries = (values: object): [string, string][] =>
    Object.entries(values).map(([name, value]) => [name, JSON.stringify(value)]);
  yield `{${formatMembers(serializeEntries(header), 1)},${formatLineBreak(1)}"eval": {`;
  let previousKey: string | undefined;
  for await (const record of run.readRecords()) {
    const { key, program, suites } = record as HumanEvalRecord;
    if (!suites) continue;
    const statuses = { base_status: suites.base?.status, plus_status: suites.plus?.status ?? null };
    const failing = Object.entries(suites).map(([name, suite]): [string, string] => [
      `${name}_fail_tests`,
      `[${suite?.failing_arguments ?? ""}]`,
    ]);
    const taskHeader = `${previousKey === undefined ? "" : `${formatLineBreak(2)}],`}${formatLineBreak(2)}${JSON.stringify(key)}: [`;
    const sample = formatMembers(
      [...serializeEntries({ task_id: key, solution: program, ...statuses }), ...failing],
      4,
    );
    yield `${key === previousKey ? "," : taskHeader}${formatLineBreak(3)}{${sample}${formatLineBreak(3)}}`;
    previousKey = key;
  }
  const coverage = Object.entries(run.summary.metrics)
    .filter(([, metric]) => !isComplete(metric))
    .map(([name, metric]) => [name, getCoverageFields(metric)]);
  const scores = {
    pass_at_k: collectPassAtK(run),
    ...(coverage.length > 0 && { coverage: Object.fromEntries(coverage) }),
  };
  yield `${formatLineBreak(2)}]${formatLineBreak(1)}},${formatMembers(serializeEntries(scores), 1)}${formatLineBreak(0)}}\n`;
}

/** Returns a name such as `samples_t20_p95_n1`. Stored samples keep their name if it has that form. */
function buildRunName({ manifest, summary }: SavedResults, taskCount: number): string {
  if (!manifest.effective_model && /^samples_t\d+(_p\d+)?_n\d+(-sanitized)?$/.test(manifest.model ?? ""))
    return (manifest.model as string).replace("-sanitized", "");
  return [
    "samples",
    ...formatSamplingNameParts(manifest.settings),
    `n${Math.ceil((summary.records - summary.errors) / taskCount)}`,
  ].join("_");
}

/**
 * Writes the samples before and after repair and, once scored, the compact and pretty results files and their summary.
 */
export async function writeResults(run: SavedResults, problems: HumanEvalProblem[], hash: string): Promise<void> {
  const byId = new Map(problems.map((problem) => [problem.id, problem]));
  const name = buildRunName(run, run.instanceCount);
  const getRawProgram = ({ key, history }: HumanEvalRecord): string =>
    buildRawProgram(
      byId.get(key) as HumanEvalProblem,
      history.find(([{ source }]) => source === "agent")?.[0].args as AgentMessage,
    );
  await run.writeFile(`${name}.jsonl`, generateSampleLines(run, getRawProgram));
  await run.writeFile(
    `${name}-sanitized.jsonl`,
    generateSampleLines(run, ({ program }) => program),
  );
  if (run.summary.scored === 0) return;
  const now = new Date();
  const date = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace("T", " ");
  const file = `${name}-sanitized_eval_results.json`;
  await run.writeFile(file, generateResultsJson(run, { date, hash }, false));
  await run.writeFile(`${name}-sanitized_eval_results_pretty.json`, generateResultsJson(run, { date, hash }, true));
  const metrics = Object.entries(collectPassAtK(run)).map(([metric, values]) => {
    const { passed, total } = run.summary.metrics[metric] ?? {};
    const percentages = Object.entries(values).map(([k, value]) => [k, Number((value * 100).toFixed(2))]);
    const coverage = getCoverageFields(run.summary.metrics[metric], toPercentBounds);
    return [metric, { pass: passed, total, ...Object.fromEntries(percentages), ...coverage }];
  });
  const summary = { file, date, hash, metrics: Object.fromEntries(metrics) };
  await run.writeFile(`${name}-sanitized_summary.json`, `${JSON.stringify(summary, null, 2)}\n`);
}
