import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { z } from "zod";
import { createTemporaryDirectory } from "../../tests/support/proctor.ts";
import { createSavedRecord, writeSavedRun } from "../../tests/support/saved-runs.ts";
import { openRun } from "../trajectory/open-run.ts";
import { MAX_CONTAINERS, MAX_ROW_GROUP_BYTES, MAX_VALUES } from "./limits.ts";
import { readRows } from "./rows.ts";

function writeInput(name, content) {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, content);
  return path;
}

const readInput = (name, content) => readRows(writeInput(name, content), z.object({ id: z.int(), text: z.string() }));
const encodeParquet = (columnData, options) => Buffer.from(parquetWriteBuffer({ columnData, ...options }));

test.each([
  ["a.csv", "id,text\n1,a\n", /it is CSV,.*read_csv/],
  ["a.jsonl", '\uFEFF"id","text"\r\n1,a\r\n', /it is CSV,/],
  ["a.csv.gz", gzipSync(",id,text\n0,1,a\n"), /it is CSV,/],
  ["a.csv", Buffer.from("\uFEFFid,text\n", "utf16le"), /it is CSV,/],
  ["a.csv", "id;text\n1;a\n", /sep=";"/],
  ["a.txt", "id\ttext\n1\ta\n", /it is TSV/],
  ["a.arrow", Buffer.from("ffffffff78000000", "hex"), /Arrow stream.*Dataset.from_file/],
  ["a.feather", Buffer.from("ARROW1\0\0\xff\xff", "latin1"), /Arrow.*read_feather/],
  ["a.xlsx", Buffer.from("PK\x03\x04\xff", "latin1"), /Excel/],
  ["a.pq", encodeParquet([{ name: "id", data: [1] }]), /Parquet.*ends in .parquet/],
  ["a.json", '{"id":{"0":1,"1":2},"text":{"0":"a","1":"b"}}', /pandas.*orient="columns".*orient="records"/],
  ["a.json", '{"0":{"id":1,"text":"a"}}', /orient="index"/],
  ["a.json", '{"columns":["id","text"],"index":[0],"data":[[1,"a"]]}', /orient="split"/],
  ["a.json", '{"schema":{},"data":[{"id":1,"text":"a"}]}', /orient="table"/],
  ["a.csv", '{"id":1}\n', /line 1: "text" is missing/],
  ["a.jsonl", "Not found, sorry\n", /not valid JSON/],
])("the error for %s names its format (%#)", async (name, content, message) => {
  await expect(readInput(name, content)).rejects.toThrow(message);
});

test("a saved run in CSV is named as such", async () => {
  await expect(openRun(writeInput("run.csv", "id,text\n"))).rejects.toThrow("it is CSV");
});

test.each([
  ["{}", MAX_CONTAINERS, /line 1: more than the limit of 4000000 arrays/],
  ["0", MAX_VALUES, /line 1: more than the limit of 12000000 values/],
])("a line with too many of %s is rejected before it is parsed", async (item, count, message) => {
  const line = `{"id":1,"text":"a","extra":[${`${item},`.repeat(count)}0]}`;
  await expect(readInput("a.jsonl", line)).rejects.toThrow(message);
});

test("brackets and commas inside a string do not count as values", async () => {
  const [{ value }] = await readInput("a.jsonl", JSON.stringify({ id: 1, text: "{},".repeat(MAX_CONTAINERS) }));
  expect(value.text).toHaveLength(3 * MAX_CONTAINERS);
});

test("a later record of a saved run has the same limit", async () => {
  const directory = writeSavedRun([createSavedRecord("a", {}), createSavedRecord("b", {}, { extra: "EXTRA" })]);
  const file = join(directory, "output.jsonl");
  writeFileSync(file, readFileSync(file, "utf8").replace('"EXTRA"', `[${"{},".repeat(MAX_CONTAINERS)}0]`));
  await expect((await openRun(directory)).collectHeaders(({ key }) => key)).rejects.toThrow(
    "line 2: more than the limit",
  );
});

test("Parquet rows are numbered across row groups", async () => {
  const columns = [
    { name: "id", data: [1n, 2n, 3n], type: "INT64" },
    { name: "text", data: ["a", "b", "c"], type: "STRING" },
  ];
  const rows = await readInput("a.parquet", encodeParquet(columns, { rowGroupSize: 2 }));
  expect(rows.map(({ value }) => value.id)).toEqual([1, 2, 3]);
  expect(rows[2].location).toMatch(/row 3$/);
});

test("a Parquet row group past the limit is rejected", async () => {
  const columns = [{ name: "text", data: [new Uint8Array(MAX_ROW_GROUP_BYTES + 1)], type: "BYTE_ARRAY" }];
  const options = { codec: "GZIP", compressors: { GZIP: (bytes) => gzipSync(bytes, { level: 1 }) }, statistics: false };
  await expect(readInput("a.parquet", encodeParquet(columns, options))).rejects.toThrow(
    /row group 1: larger than the limit/,
  );
});
