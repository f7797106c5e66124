import { expect, test } from "vitest";
import { createSavedRecord, writeSavedRun } from "../../../tests/support/saved-runs.ts";
import { compareByLayout, compareMatrix } from "../../api/commands/compare.ts";
import { formatMatrix } from "./matrix-table.ts";
import { formatComparison } from "./tables.ts";

/** `outcomes` has a 1, a 0, an E (error) or a - (no record) for each instance. Each record costs a cent. */
function writeRun(model, benchmark, outcomes, { temperature = 0, dataset = "rows" } = {}) {
  const usage = {
    agent: { calls: 1, reused_calls: 0, prompt_tokens: 1, completion_tokens: 1, cost: 0.01, abandoned_cost: 0 },
  };
  const records = [...outcomes].flatMap((outcome, id) => {
    if (outcome === "E") return createSavedRecord(`t${id}`, {}, { status: "error" });
    return outcome === "-" ? [] : createSavedRecord(`t${id}`, { success: Number(outcome) }, { usage });
  });
  const settings = { benchmark: { dataset_hash: dataset }, model: { temperature } };
  return writeSavedRun(records, { model, benchmark, settings, load: { dataset }, planned: outcomes.length });
}

const listNames = (entries) => entries.map(({ name }) => name);

test("each cell is tested against its column's top run, whatever the order of the paths", async () => {
  const paths = [
    writeRun("b", "sql", "1111111111"),
    writeRun("a", "sql", "1100000000"),
    writeRun("a", "code", "1100"),
    writeRun("b", "code", "0011"),
  ];
  const matrix = await compareByLayout(paths, {});
  expect(matrix.columns).toMatchObject([
    { name: "code", paired: 4, best: "a" },
    { name: "sql", paired: 10, best: "b" },
  ]);
  expect(matrix.rows[0]).toMatchObject({ name: "a", cost: expect.closeTo(0.14) });
  expect(matrix.rows[0].cells[1].test).toMatchObject({
    difference: -0.8,
    p: expect.closeTo(2 ** -7, 9),
    verdict: "worse",
  });
  expect(formatMatrix(matrix)).toMatch(/a +50\.0% \(15\.0% - 85\.0%\) +20\.0% .*\n +top +-80\.0, p = 0\.008, worse/);
  expect(await compareMatrix(paths.toReversed())).toEqual(matrix);
});

test("runs of one model, and datasets of one benchmark, are named by what differs", async () => {
  const matrix = await compareMatrix([
    writeRun("a", "tasks", "10"),
    writeRun("a", "tasks", "11", { temperature: 0.8 }),
    writeRun("b", "tasks", "11", { dataset: "other" }),
  ]);
  expect(listNames(matrix.columns)).toEqual(["tasks (other)", "tasks (rows)"]);
  expect(listNames(matrix.rows)).toEqual(["a (temperature=0)", "a (temperature=0.8)", "b"]);
  expect(matrix.rows[2].cells[1]).toBeNull();
});

test("an incomplete run shows its coverage and is not the top run, and one without scores is not paired", async () => {
  const matrix = await compareMatrix([
    writeRun("a", "sql", "1E--"),
    writeRun("b", "sql", "0011"),
    writeRun("c", "sql", "EE--"),
  ]);
  expect(matrix.columns).toMatchObject([{ paired: 1, best: "b" }]);
  expect(formatMatrix(matrix)).toContain("1 of 4 scored, bounds 25.0% - 100.0%");
  expect(formatMatrix(matrix)).toMatch(/c +no score/);
});

test("runs that share no instance keep their own scores, without a test", async () => {
  const matrix = await compareMatrix([writeRun("a", "sql", "1-"), writeRun("b", "sql", "-0")]);
  expect(matrix.rows.map(({ cells }) => cells[0])).toMatchObject([
    { score: { value: 1 }, test: null },
    { score: { value: 0 }, test: null },
  ]);
  expect(formatMatrix(matrix)).toContain("success, not paired");
});

test("a score that can be forged is shown with `verified`, in the matrix and in a comparison", async () => {
  const metrics = ["success", "verified"].map((name) => ({ name, description: "" }));
  const paths = Object.entries({ honest: [1, 1], forger: [0, null] }).map(([model, verdicts]) =>
    writeSavedRun(
      verdicts.map((verified, id) => createSavedRecord(`t${id}`, { success: 1, verified })),
      { model, metrics, planned: 2 },
    ),
  );
  expect(formatMatrix(await compareMatrix(paths))).toMatch(/forger +100\.0%.*\n +verified 0\.0% \(1 unknown\)/);
  expect(formatComparison(await compareByLayout(paths, {}), "terminal")).toMatch(
    /forger +100\.0%.* 0\.0% \(1 unknown\)/,
  );
});

test("a metric that no run has is refused", async () => {
  await expect(compareMatrix([writeRun("a", "sql", "1")], { metric: "plus" })).rejects.toThrow('metric "plus"');
});
