import { posix } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { createOptionalField } from "../../input/schema.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import { parseArguments, type RequiredArgument } from "./arguments.ts";
import { detectLanguage, extractCode, type ScriptLanguage } from "./language.ts";

/** An integer, stored as a number or a string, or any other non-empty string. */
export const idSchema = z
  .union([z.int(), z.string().trim().min(1)], "expected a whole number or a text")
  .transform((id) => (/^(0|[1-9]\d{0,14})(\.0+)?$/.test(String(id)) ? Number(id) : id));

const pathSchema = z
  .string()
  .transform((path) => posix.normalize(path.trim()).replace(/(.)\/$/, "$1"))
  .refine((path) => !/^(\/|\.\.(\/|$))|\0/.test(path), "the task directory must lie inside the repository");

/** Accepts both editions: the Hub's, and January 2024's, which has `task`, no `type`, and `arguments` as an object. */
const rowSchema = z.object({
  id: idSchema,
  github_id: idSchema,
  github: z
    .string()
    .trim()
    .regex(/^[^-\0][^\0]*$/, "expected the address of a git repository"),
  commit: createOptionalField(
    z
      .string()
      .trim()
      .toLowerCase()
      .regex(/^([\da-f]{40}|[\da-f]{64})$/, "expected a full commit id"),
  ),
  path: pathSchema,
  instruction: z.string().regex(/\S/, "it is empty"),
  arguments: z.union([z.string(), z.record(z.string(), z.unknown())], "expected an object, or one written as text"),
  output: z.string(),
  type: z
    .string()
    .regex(/bash|python|^$/i, 'expected "Bash Script" or "Python Code"')
    .nullish(),
  prefix_code: z.string().nullish(),
});

export interface MlBenchRow {
  key: string;
  id: string | number;
  githubId: string | number;
  url: string;
  commit?: string;
  /** Relative to the repository; `.` for its root. */
  path: string;
  instruction: string;
  setupHint: string;
  arguments: RequiredArgument[];
  reference: string;
  /** The language of the requested answer. */
  language: ScriptLanguage;
}

function getRequestedLanguage({ type, output }: z.infer<typeof rowSchema>): ScriptLanguage {
  if (!type) return detectLanguage(extractCode(output).code, "bash");
  return /bash/i.test(type) ? "bash" : "python";
}

export function formatRowKey(githubId: string | number, id: string | number): string {
  return `${githubId}-${id}`;
}

/** Reads and checks every row. Throws `InputError` naming the file, the line and the cause. */
export async function readDataset(files: string[]): Promise<{ row: MlBenchRow; where: string }[]> {
  const rows = new Map<string, { row: MlBenchRow; where: string }>();
  const ids = new UniqueIds();
  for (const file of files) {
    for (const { value, location } of await readRows(file, rowSchema)) {
      const key = formatRowKey(value.github_id, value.id);
      ids.registerId(key, location, `github_id ${value.github_id} and id ${value.id}`);
      const requiredArguments = await parseArguments(value.arguments).catch((error) => {
        throw new InputError(
          `${location}: "arguments" must be a dictionary of plain values, but ${getErrorMessage(error)}.`,
        );
      });
      const row: MlBenchRow = {
        key,
        id: value.id,
        githubId: value.github_id,
        url: value.github,
        commit: value.commit,
        path: value.path,
        instruction: value.instruction,
        setupHint: value.prefix_code?.trim() ?? "",
        arguments: requiredArguments,
        reference: value.output,
        language: getRequestedLanguage(value),
      };
      rows.set(key, { row, where: location });
    }
  }
  return [...rows.values()];
}
