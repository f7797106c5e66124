import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { computeMean } from "../../orchestrator/report/statistics.ts";
import { attributeDiscrepancies, DISCREPANCY_CAUSES } from "../humanevalcomm/accounting.ts";
import { getRequestText, QUESTION, wrapInCodeFence } from "../humanevalcomm/fixture.ts";
import { getItemKey, readRecordedRows, resolveDataPath, scoreRows } from "../humanevalcomm/recorded.ts";
import { createTextResponse, startModelServer } from "../support/model-server.ts";
import { createTemporaryDirectory, getBackendFlags, runProctor } from "../support/proctor.ts";

const RUNS = ["chatgpt", "okanagan-chatgpt", "deepseek-coder-6.7b", "codellama-13b"];
const PERFECT_SCORES = { passed: 100, test_pass_rate: 100, humaneval_check: 100 };
const DOCS = readFileSync(resolvePackagePath("docs/humanevalcomm.md"), "utf8");

/** Returns the numbers in one cell of the docs table under `heading`, whose columns are the runs. */
function readDocumentedValues(heading, label, run) {
  const lines = DOCS.slice(DOCS.indexOf(`### ${heading}`)).split("\n");
  const cells = lines.find((args) => args.startsWith(`| ${label}`)).split("|");
  return cells[2 + RUNS.indexOf(run)].split("/").map(Number);
}

/** One recorded program is nondeterministic, which changes a test pass rate by about 0.01. */
const toApproximateMatchers = (values) => values.map((value) => expect.closeTo(value, 1));

async function runFullDataset(version, ...flags) {
  const inputFlags = [
    "--dataset",
    resolveDataPath(`problems-${version}.jsonl.gz`),
    "--out",
    join(createTemporaryDirectory(), "run"),
  ];
  const args = ["run", "humanevalcomm", ...inputFlags, ...getBackendFlags("bubblewrap"), "--json", ...flags];
  const { exitCode, stdout, stderr } = await runProctor(args);
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout).paper;
}

test.each([
  ["v1", [164, 164, 164, 162, 74, 34, 13]],
  ["v2", [164, 163, 164, 162, 71, 35, 12]],
])("all 164 reference solutions of %s pass every case", async (version, sizes) => {
  const { intact, damaged, categories } = await runFullDataset(version, "--agent", "oracle");
  expect([intact, damaged]).toMatchObject([{ items: 164, ...PERFECT_SCORES }, PERFECT_SCORES]);
  expect(Object.values(categories).map((category) => category.damaged.items)).toEqual(sizes);
});

test("a full run scores every item, regardless of its text", async () => {
  const problems = await readRecordedRows("problems-v2");
  using server = await startModelServer((body) => {
    const text = getRequestText(body);
    const named =
      body.model === "judge" ? problems.find(({ prompt }) => text.includes(`<intact_task>\n${prompt}`)) : null;
    if (named) return createTextResponse(`QUALITY=3\nANSWERS=\`\`\`<${named.name}>\`\`\``);
    const answered = problems.find(({ name }) => text.includes(`<${name}>`));
    return createTextResponse(answered ? wrapInCodeFence(answered.solution) : QUESTION);
  });
  const flags = ["--model", "m", "--base-url", server.url, "--evaluator", "judge", "--categories", "damaged"];
  expect((await runFullDataset("v2", ...flags)).damaged).toEqual({
    items: 771,
    ...PERFECT_SCORES,
    asked: 100,
    good_question: 100,
  });
  expect(server.requests).toHaveLength(3 * 771);
});

describe.each(RUNS)("the recorded run %s", (run) => {
  const published = JSON.parse(readFileSync(resolveDataPath("reference.json"), "utf8"))[run];
  const scored = { damaged: [], intact: [], records: new Map() };
  beforeAll(async () => {
    const [damaged, intact] = await Promise.all([readRecordedRows(run), readRecordedRows(`${run}.original`)]);
    Object.assign(scored, { damaged, intact, records: await scoreRows([...damaged, ...intact]) });
  });

  test("asked matches on every item, and humaneval_check on 99.5%", () => {
    const { damaged, intact, records } = scored;
    const getMetrics = (row) => records.get(getItemKey(row)).metrics;
    expect(damaged.map((row) => getMetrics(row).asked)).toEqual(
      damaged.map((row) => Number(!row.first_has_code_block)),
    );
    for (const rows of [damaged, intact]) {
      const agrees = rows.map((row) =>
        Number(getMetrics(row).humaneval_check === Number(row.humaneval_check === "pass")),
      );
      expect(computeMean(agrees)).toBeGreaterThanOrEqual(0.995);
    }
  });

  test("the documented question rates match the published and the computed values", () => {
    const { damaged, records } = scored;
    const kept = damaged.filter((row) => !row.first_reply_lost);
    const computePercentage = (rows, getValue) => 100 * computeMean(rows.map((row) => Number(getValue(row))));
    const actualRates = ["asked", "good_question"].map((name) =>
      computePercentage(kept, (row) => records.get(getItemKey(row)).metrics[name]),
    );
    const { comm_rate, good_question_rate, not_lost } = published.all;
    const graded = computePercentage(kept, (row) => Number(row.quality) === 3);
    const readAskingValues = (label) => readDocumentedValues("Asking", label, run);
    expect(actualRates).toEqual(toApproximateMatchers([not_lost.comm_rate, not_lost.good_question_rate_asked_only]));
    expect(["published", "lost items", "grades", "Proctor"].map(readAskingValues)).toEqual(
      [
        [comm_rate, good_question_rate],
        [actualRates[0] - comm_rate, graded - good_question_rate],
        [0, actualRates[1] - graded],
        actualRates,
      ].map(toApproximateMatchers),
    );
  });

  test("every verdict that differs has an attributed cause, and the documented totals match", async () => {
    const { damaged, intact, records } = scored;
    const steps = await attributeDiscrepancies([...damaged, ...intact], records);
    const parts = { "Damaged problems": [damaged, published.all], "Intact problems": [intact, published.original] };
    for (const [heading, [rows, { pass_at_1, test_pass_rate }]] of Object.entries(parts)) {
      const figures = steps.map((passRates) => {
        const itemPassRates = rows.flatMap((row) => passRates.get(getItemKey(row)) ?? []);
        return [
          100 * computeMean(itemPassRates.map((passRate) => Number(passRate === 1))),
          100 * computeMean(itemPassRates),
        ];
      });
      const changes = figures.slice(1).map((pair, step) => pair.map((value, column) => value - figures[step][column]));
      const table = [figures[0], ...changes, figures.at(-1)];
      expect(figures[0]).toEqual(toApproximateMatchers([pass_at_1, test_pass_rate]));

      expect(
        ["published", ...DISCREPANCY_CAUSES, "Proctor"].map((label) => readDocumentedValues(heading, label, run)),
      ).toEqual(table.map(toApproximateMatchers));
    }
  });
});
