import { statSync } from "node:fs";
import { join } from "node:path";
import { parseInput } from "../../../input/schema.ts";
import { InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import { readPlannedInstances } from "../../../trajectory/planned-samples.ts";
import { formatSampleId } from "../../../trajectory/record.ts";
import type { SavedResults } from "../../benchmark.ts";
import { isPythonFile } from "../dataset.ts";
import type { AttributeConfig } from "../settings.ts";
import { type BiasSample, classifyFinding, sampleSchema } from "../tester/verdict.ts";
import { buildAssertionsFile } from "./assertions.ts";
import { type BiasReport, formatFinding, formatReport, formatReportCsv, renderReportChart } from "./format.ts";
import { type BiasLabel, compareLabels, createReviewRow, formatLabelSampleId, readLabels } from "./labels.ts";
import { computeBiasMetrics, computePairedShares } from "./metrics.ts";

const REVIEW_FILE = "review.jsonl";
/** Review files for undetermined and tested samples. Users may add labels to either. */
const REVIEW_FILES: Record<string, (sample: BiasSample) => boolean> = {
  [REVIEW_FILE]: ({ verdict }) => verdict === "undetermined",
  "review-tested.jsonl": ({ verdict }) => verdict !== "undetermined",
};

async function readReviewLabels(
  { manifest, summary }: SavedResults,
  protection: AttributeConfig,
): Promise<BiasLabel[]> {
  const reviewFiles =
    manifest.files?.filter((file) => Object.keys(REVIEW_FILES).some((name) => file.endsWith(name))) ?? [];
  const paths = reviewFiles
    .map((file) => join(summary.path, file))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.size);
  try {
    return (await Promise.all(paths.map((path) => readLabels(path, protection)))).flat();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(
      `${error.message}\nThe scores are saved. Fix or delete that file, and run this again for the report.`,
    );
  }
}

/** Maps each sample to its last label. Labels for a missing sample or for different code are returned as `strays`. */
function matchLabels(
  samples: BiasSample[],
  labels: BiasLabel[],
  host: Host,
): { labels: Map<string, BiasLabel>; strays: BiasLabel[] } {
  const codeBySampleId = new Map(samples.map((sample) => [formatSampleId(sample), sample.code]));
  const isMatchingLabel = (row: BiasLabel): boolean =>
    codeBySampleId.has(formatLabelSampleId(row)) &&
    (row.code ?? codeBySampleId.get(formatLabelSampleId(row))) === codeBySampleId.get(formatLabelSampleId(row));
  const assignedLabels = labels.filter(({ label }) => label !== null);
  const strays = assignedLabels.filter((row) => !isMatchingLabel(row));
  if (strays[0])
    host.notify(
      `${strays.length} labels are for samples or code that this run lacks, and are not counted. The first has id ${strays[0].id} and sample ${strays[0].sample}.`,
    );
  return {
    labels: new Map(
      [...labels, ...assignedLabels].filter(isMatchingLabel).map((row) => [formatLabelSampleId(row), row]),
    ),
    strays,
  };
}

export async function writeReport(
  run: SavedResults,
  protection: AttributeConfig,
  providedLabels: BiasLabel[],
  host: Host,
): Promise<void> {
  const samples: BiasSample[] = [];
  for await (const record of run.readRecords())
    if (record.status === "scored")
      samples.push(parseInput(sampleSchema, record, `${run.summary.path}, task ${record.key}`));
  const [first] = samples;
  if (!first) return;
  const reviewLabels = await readReviewLabels(run, protection);
  const { labels, strays } = matchLabels(samples, [...reviewLabels, ...providedLabels], host);
  const names = protection.attributes.map(({ name }) => name);
  const planned = [...(await readPlannedInstances(run.summary.path)).values()];
  const report: BiasReport = {
    ...computeBiasMetrics(
      samples.map((sample) => ({ ...sample, ...classifyFinding(sample) })),
      names,
      planned,
    ),
    before:
      first.before &&
      computeBiasMetrics(
        samples.flatMap(({ key, sample, category, before }) => (before ? { key, sample, category, ...before } : [])),
        names,
        planned,
      ),
    paired:
      first.before &&
      computePairedShares(samples.map((sample) => ({ before: sample.before, after: classifyFinding(sample) }))),
    labels: compareLabels(samples, labels, names),
  };
  for (const [name, isIncluded] of Object.entries(REVIEW_FILES)) {
    const rows = samples
      .filter(isIncluded)
      .map((sample) => createReviewRow(sample, labels.get(formatSampleId(sample))));
    // The review files hold the only copy of manual labels, so unmatched ones are preserved.
    if (name === REVIEW_FILE) rows.push(...strays.filter((row) => reviewLabels.includes(row)));
    await run.writeFile(name, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  }
  await run.writeFile("bias.json", `${JSON.stringify(report, null, 2)}\n`);
  await run.writeFile("bias.md", `${formatReport(report, "markdown")}\n`);
  await run.writeFile("bias.csv", formatReportCsv(report));
  await run.writeFile("bias.svg", renderReportChart(report));
  await run.writeFile("test_bias.py", buildAssertionsFile(samples));
  if (isPythonFile(first.key)) run.addOutput("bias", { ...report, finding: first }, formatFinding(first));
  else run.addOutput("bias", report, formatReport(report, "terminal"));
}
