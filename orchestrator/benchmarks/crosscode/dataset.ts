import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { streamRows } from "../../input/rows.ts";
import { createOptionalField } from "../../input/schema.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { extractLocalMember, fetchOfficialMember } from "./archive.ts";
import { type CrossCodeLanguage, detectFileLanguage, findLanguageName, LANGUAGES } from "./language.ts";
import { CONTEXT_FILES, type ContextKind } from "./options.ts";
import type { CrossCodeSettings } from "./settings.ts";

export const taskIdSchema = z.union([z.int(), z.string().trim().min(1)], "expected a text or a whole number");

const rowSchema = z.object({
  prompt: z.string(),
  groundtruth: z.string(),
  right_context: z.string().nullish(),
  task_id: createOptionalField(taskIdSchema),
  metadata: z
    .object({
      task_id: createOptionalField(taskIdSchema),
      repository: z.string().nullish(),
      file: z.string().nullish(),
    })
    .nullish(),
  crossfile_context: z
    .union(
      [z.string(), z.object({ text: z.string() }).transform(({ text }) => text)],
      'expected an object with a "text"',
    )
    .nullish(),
});

export interface CrossCodeRow {
  id: string;
  repository: string | null;
  file: string | null;
  /** The code before the cursor. */
  prompt: string;
  groundtruth: string;
  /** The code after the ground truth. */
  suffix: string | undefined;
  /** Excerpts from other files, formatted as comments. */
  context: string | undefined;
}

export interface CrossCodeDataset {
  language: CrossCodeLanguage;
  rows: CrossCodeRow[];
  /** A hash of the rows, independent of the file's format. */
  hash: string;
}

export interface DatasetSelection {
  split?: string;
  dataset?: string;
  context?: ContextKind;
}

const QWEN_PROMPT = /^(?<context>.*?)<\|fim_prefix\|>(?<prompt>.*?)<\|fim_suffix\|>(?<suffix>.*)<\|fim_middle\|>$/s;

/** Splits a prompt that is wrapped in Qwen's FIM markers into its parts, so that any model can use it. */
function parseRow(value: z.infer<typeof rowSchema>, index: number, location: string): CrossCodeRow {
  const { prompt, groundtruth, right_context, crossfile_context, metadata } = value;
  const parts = prompt.endsWith("<|fim_middle|>") ? QWEN_PROMPT.exec(prompt)?.groups : undefined;
  const id = metadata?.task_id ?? value.task_id ?? (parts && index);
  if (id === undefined) throw new InputError(`${location}: "metadata.task_id" is missing`);
  return {
    id: String(id),
    repository: metadata?.repository ?? null,
    file: metadata?.file ?? null,
    prompt: parts?.prompt ?? prompt,
    groundtruth,
    suffix: parts?.suffix ?? right_context ?? undefined,
    context:
      (parts ? parts.context?.replace(/<\|(repo_name|file_sep)\|>/g, "") || undefined : crossfile_context) ?? undefined,
  };
}

function parseSplitLanguage(split: string): CrossCodeLanguage {
  const language = LANGUAGES.find((name) => name === split.replace(/^crosscode_/, ""));
  if (!language) throw new InputError(`CrossCodeEval has no split "${split}". Choose from: ${LANGUAGES.join(", ")}.`);
  return language;
}

async function locateDataset(
  { dataset, context }: DatasetSelection,
  language: CrossCodeLanguage,
  settings: CrossCodeSettings,
  host: Host,
): Promise<string> {
  const name = CONTEXT_FILES[context ?? "none"];
  const member = `${language}/${name}`;
  if (dataset === undefined) return fetchOfficialMember(member, settings.archive, host);
  if (/\.tar\.xz$/i.test(dataset)) return extractLocalMember(member, dataset, host);
  if (!existsSync(dataset) || !statSync(dataset).isDirectory()) {
    const fileContextKind = Object.entries(CONTEXT_FILES).find(([, file]) => basename(dataset).startsWith(file))?.[0];
    if (context && context !== "none" && fileContextKind && fileContextKind !== context)
      throw new InputError(
        `${dataset} is the file for --context ${fileContextKind}, not ${context}. Pass its directory.`,
      );
    return dataset;
  }
  const datasetPath = [member, `crosscodeeval_data/${member}`, name]
    .flatMap((path) => [join(dataset, path), join(dataset, `${path}.gz`)])
    .find(existsSync);
  if (!datasetPath)
    throw new InputError(`${dataset} holds no ${member}. Check --split and --context, or pass a file with --dataset.`);
  return datasetPath;
}

/** Reads the rows of one language. Throws `InputError`. */
export async function loadDataset(
  selection: DatasetSelection,
  settings: CrossCodeSettings,
  host: Host,
): Promise<CrossCodeDataset> {
  let language = selection.split === undefined ? undefined : parseSplitLanguage(selection.split);
  const path = await locateDataset(selection, language ?? "python", settings, host);
  const rows = new Map<string, CrossCodeRow>();
  const ids = new UniqueIds();
  const hash = createHash("sha256");
  for await (const { value, location } of streamRows(path, rowSchema)) {
    const row = parseRow(value, rows.size, location);
    if (selection.context === "none") row.context = undefined;
    ids.registerId(row.id, location);
    const rowLanguage = detectFileLanguage(row.file ?? "") ?? findLanguageName(row.id);
    language ??= rowLanguage;
    if (rowLanguage && rowLanguage !== language)
      throw new InputError(`${location}: this row is ${rowLanguage}, but the split is ${language}.`);
    rows.set(row.id, row);
    for (const text of [row.id, row.prompt, row.groundtruth, row.suffix ?? "", row.context ?? ""])
      hash.update(`${text.length}:`).update(text);
  }
  language ??= findLanguageName(basename(path)) ?? findLanguageName(basename(dirname(resolve(path))));
  if (!language)
    throw new InputError(`${path} does not show its language. Name it with --split: ${LANGUAGES.join(", ")}.`);
  if (selection.context && selection.context !== "none" && ![...rows.values()].some(({ context }) => context))
    throw new InputError(`${path} has no crossfile_context, which --context ${selection.context} needs.`);
  return { language, rows: [...rows.values()], hash: hash.digest("hex") };
}
