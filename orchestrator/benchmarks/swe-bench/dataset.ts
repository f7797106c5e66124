import { statSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { streamRows } from "../../input/rows.ts";
import { parseInput } from "../../input/schema.ts";
import { renderTemplate } from "../../input/template.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import { type Metric, readManifest } from "../../trajectory/manifest.ts";
import type { Dataset, Instance, LoadOptions } from "../benchmark.ts";
import { deriveSplitName } from "../datasets/download.ts";
import { LOG_PARSERS } from "./log-parsers.ts";
import { REPOSITORY_DIRECTORY, readSettings, type SweBenchSettings } from "./settings.ts";

const VERSION_5_KEYS = ["image", "eval_script", "log_parser", "eval_type"];
const METRICS: Metric[] = [
  { name: "resolved", description: "the official rule: the listed tests pass", pass_at_k: "unbiased" },
  { name: "verified", description: "resolved, and nothing shows that the tests were subverted", pass_at_k: "unbiased" },
];

/** Some datasets store the list as JSON text. */
const testListSchema = z.preprocess((value, context) => {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    context.addIssue({ code: "custom", message: "expected a list of test ids, or its JSON text" });
    return z.NEVER;
  }
}, z.array(z.string()));

const rowSchema = z.object({
  instance_id: z.string().min(1),
  repo: z.string(),
  base_commit: z.string(),
  problem_statement: z.string(),
  patch: z.string().nullish(),
  test_patch: z.string().nullish(),
  difficulty: z.string().nullish(),
  FAIL_TO_PASS: testListSchema,
  PASS_TO_PASS: testListSchema,
  image: z.string().min(1),
  // Bash cannot run a script with CRLF line endings. A CR that only its test patch has is data.
  eval_script: z
    .string()
    .transform((script) => (/^[^\n]*\r\n/.test(script) ? script.replaceAll("\r\n", "\n") : script)),
  log_parser: z.string(),
  eval_type: z.enum(["pass_and_fail", "fail_only"]),
});
export type SweBenchRow = z.infer<typeof rowSchema>;

/** `agent` includes a run's recorded actions, and `logs` a run that graded the harness's logs. */
type PatchSource = "agent" | "predictions" | "logs";

export interface SweBenchInstance extends Instance {
  row: SweBenchRow;
}

export interface SweBenchDataset extends Dataset<SweBenchInstance> {
  config: SweBenchSettings;
}

async function locateFiles(
  { split, dataset }: LoadOptions,
  { datasets }: SweBenchSettings,
  host: Host,
): Promise<{ split: string; files: string[] }> {
  if (dataset) return { split: split ?? deriveSplitName(dataset), files: [dataset] };
  const name = split ?? "verified";
  if (!Object.hasOwn(datasets, name))
    throw new InputError(`Unknown split "${name}". Choose ${Object.keys(datasets).join(", ")}, or a --dataset.`);
  const { fetchHubSplit } = await import("../datasets/hub.ts");
  return { split: name, files: await fetchHubSplit(datasets[name] ?? "", "test", host) };
}

async function readDatasetRows(files: string[], { datasets }: SweBenchSettings): Promise<SweBenchRow[]> {
  const rows: SweBenchRow[] = [];
  const ids = new UniqueIds();
  for (const file of files) {
    for await (const { value, location } of streamRows(file, z.looseObject({ instance_id: z.string() }))) {
      if ("base_commit" in value && !VERSION_5_KEYS.some((key) => value[key])) {
        throw new InputError(
          `${location}: this row is older than SWE-bench 5, and lacks ${VERSION_5_KEYS.join(", ")}.\n` +
            `Use the current dataset, ${datasets.verified} or its siblings: --split ${Object.keys(datasets).join("|")}.`,
        );
      }
      ids.registerId(value.instance_id, location, `instance_id ${value.instance_id}`);
      rows.push(parseInput(rowSchema, value, location));
    }
  }
  return rows;
}

/**
 * The grader has the internet, as in the harness: a row's script installs packages, and some tests call web services.
 * No agent works on a prediction, so its first sandbox is the grader's.
 */
function createSandboxRequests(
  { instance_id, image }: SweBenchRow,
  source: PatchSource,
): Pick<Instance, "sandbox" | "auxiliarySandboxes"> {
  const request: SandboxRequest = { image: { name: image }, user: "root", workdir: REPOSITORY_DIRECTORY, gpus: 0 };
  return {
    sandbox: { ...request, name: instance_id, internet: source === "predictions" },
    auxiliarySandboxes: [{ ...request, name: `${instance_id} (grader)`, internet: true }],
  };
}

function createInstance(row: SweBenchRow, { prompts }: SweBenchSettings, source: PatchSource): SweBenchInstance {
  const { instance_id, repo, difficulty, problem_statement: problem, image, base_commit, log_parser } = row;
  const parserError = `${instance_id}: Proctor lacks its log parser, ${log_parser}. It has those of the Python datasets.`;
  return {
    key: instance_id,
    id: instance_id,
    fields: { repo, difficulty: difficulty ?? null },
    task: { instruction: renderTemplate(prompts.instruction, { directory: REPOSITORY_DIRECTORY, problem }), problem },
    ...(source !== "logs" && createSandboxRequests(row, source)),
    loadError: LOG_PARSERS.has(log_parser) ? undefined : parserError,
    getHashSources: () => ({ input: [problem, image, base_commit], grading: row }),
    row,
  };
}

async function findPatchSource(answers: string | undefined): Promise<PatchSource> {
  const status = answers === undefined ? undefined : statSync(answers, { throwIfNoEntry: false });
  if (answers === undefined || !status) return "agent";
  const manifest = await readManifest(status.isDirectory() ? answers : dirname(answers));
  if (!manifest) return status.isDirectory() ? "logs" : "predictions";
  if (!status.isDirectory() && !/output\.jsonl(\.gz)?$/.test(answers)) return "predictions";
  return manifest.settings.sandbox ? "agent" : "logs";
}

export async function loadDataset(options: LoadOptions, host: Host): Promise<SweBenchDataset> {
  const config = await readSettings();
  if (options.evalTimeoutMs) config.eval_timeout_seconds = options.evalTimeoutMs / 1000;
  const { split, files } = await locateFiles(options, config, host);
  const rows = await readDatasetRows(files, config);
  const source = await findPatchSource(options.answers);
  return {
    split,
    interaction: source === "logs" ? "text" : "sandbox",
    instances: rows.map((row) => createInstance(row, config, source)),
    settings: {
      dataset_hash: computeDigest(rows),
      prompts: config.prompts,
      eval_timeout_seconds: config.eval_timeout_seconds,
    },
    metrics: METRICS,
    groupings: rows.some(({ difficulty }) => difficulty) ? ["repo", "difficulty"] : ["repo"],
    defaults: {
      maxIterations: config.max_iterations,
      temperature: config.temperature,
      commandTimeoutSeconds: config.command_timeout_seconds,
    },
    config,
  };
}
