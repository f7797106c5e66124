import { InputError } from "../platform/errors.ts";
import { isJsonObject } from "./schema.ts";
import { openByteStream } from "./text.ts";

const TO_JSONL = '.to_json("rows.jsonl", orient="records", lines=True)';

/** Formats that are mistaken for JSONL, each with a pattern for its first bytes as Latin-1. */
const FILE_FORMATS: { name: string; signature: RegExp; extension?: RegExp; conversion: string }[] = [
  { name: "Parquet", signature: /^PAR1/, conversion: "give it a name that ends in .parquet" },
  { name: "Arrow (Feather)", signature: /^ARROW1/, conversion: `pandas.read_feather(path)${TO_JSONL}` },
  {
    name: "an Arrow stream",
    signature: /^\xff{4}/,
    conversion: 'datasets.Dataset.from_file(path).to_json("rows.jsonl")',
  },
  {
    name: "an Excel workbook",
    signature: /^\xd0\xcf.\xe0/,
    extension: /\.xlsx$/i,
    conversion: `pandas.read_excel(path, keep_default_na=False)${TO_JSONL}`,
  },
  {
    name: "TSV",
    signature: /^(?!\s*[[{]|\xef\xbb\xbf\s*[[{])[^\0\r\n,;]*\w"?\t["\w]/,
    extension: /\.tsv(\.gz)?$/i,
    conversion: `pandas.read_csv(path, sep="\\t", keep_default_na=False)${TO_JSONL}`,
  },
  {
    name: "CSV with semicolons",
    signature: /^(\xef\xbb\xbf)?[\w ".:-]*;["\w]/,
    conversion: `pandas.read_csv(path, sep=";", keep_default_na=False)${TO_JSONL}`,
  },
  {
    name: "CSV",
    signature: /^(\xef\xbb\xbf)?[\w ".:-]*,["\w]/,
    extension: /\.csv(\.gz)?$/i,
    conversion: `pandas.read_csv(path, keep_default_na=False)${TO_JSONL}`,
  },
];

function createFormatError(path: string, name: string, conversion: string): InputError {
  return new InputError(`Cannot read ${path}: it is ${name}, not JSONL. To convert it: ${conversion}`);
}

async function readFirstBytes(path: string): Promise<string> {
  for await (const chunk of openByteStream(path)) return (chunk as Buffer).toString("latin1", 0, 1024);
  return "";
}

/** For a file whose first row failed with `error`: an error that names its format and the conversion, or else `error`. */
export async function explainFileFormat(path: string, error: unknown): Promise<unknown> {
  const firstBytes = await readFirstBytes(path).catch(() => "");
  if (!firstBytes || /^(\xef\xbb\xbf)?\s*[[{]/.test(firstBytes)) return error;
  const format = FILE_FORMATS.find(({ signature, extension }) => signature.test(firstBytes) || extension?.test(path));
  return format ? createFormatError(path, format.name, format.conversion) : error;
}

/** The `orient` with which pandas' `to_json` writes a whole table as this one object. */
function detectPandasOrient(value: Record<string, unknown>): string | undefined {
  if (Array.isArray(value.data) && Array.isArray(value.columns)) return "split";
  if (Array.isArray(value.data) && isJsonObject(value.schema)) return "table";
  const items = Object.values(value);
  if (items.length === 0) return undefined;
  if (items.every((item) => Array.isArray(item) && item.length === (items[0] as unknown[]).length)) return "columns";
  if (!items.every(isJsonObject)) return undefined;
  const innerKeys = Object.keys(items[0] ?? {}).join();
  if (!innerKeys || items.some((item) => Object.keys(item).join() !== innerKeys)) return undefined;
  return Object.keys(value).every((key) => /^\d+$/.test(key)) ? "index" : "columns";
}

/** Throws `InputError` naming the conversion when a first row that its schema rejects is really a whole table. */
export function assertNotPandasTable(value: unknown, path: string): void {
  const orient = isJsonObject(value) ? detectPandasOrient(value) : undefined;
  if (!orient) return;
  throw createFormatError(
    path,
    `one table as pandas' to_json() writes it with orient="${orient}"`,
    `pandas.read_json(path, orient="${orient}"${orient === "table" ? "" : ", dtype=False"})${TO_JSONL}`,
  );
}
