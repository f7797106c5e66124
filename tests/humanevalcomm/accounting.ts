import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import { formatPythonLiteral } from "../../orchestrator/grading/values/format.ts";
import { createEqualityCase } from "./fixture.ts";
import { getItemKey, readRecordedRows, scoreRows } from "./recorded.ts";

/** The row labels of the tables in the docs, in the order in which the corrections are applied. */
export const DISCREPANCY_CAUSES = [
  "lost items",
  "records that a rerun contradicts",
  "HumanEval/32",
  "printed text",
  "imports and helpers",
  "names",
  "`print(`",
];

/**
 * Rerunning the authors' executor on the recorded code does not reproduce these recorded results. The first program is
 * nondeterministic.
 */
const IRREPRODUCIBLE_KEYS = "53:1a 24:1p 24:2ap 48:1c 59:1p 66:1p 83:1p 92:1c 133:1p"
  .split(" ")
  .map((key) => `HumanEval/${key}`);

/** Converts `problem` to the authors' comparison: the case at `caseIndex` must return its expected output as text. */
function toPrintedOutputProblem(problem) {
  const outputs = problem.test_case.map(({ output }) => String(output).trim());
  const test_case = problem.test_case.map(({ input }, caseIndex) =>
    createEqualityCase(`${caseIndex}, ${input}`, outputs[caseIndex]),
  );
  const solution = `def printed(at, *_): return ${JSON.stringify(outputs)}[at]`;
  return { ...problem, prompt: "", entry_point: "printed", solution, test_case };
}

/**
 * Returns Python source for a function that returns what the authors' harness prints, or an empty string after an
 * exception.
 */
const wrapWithPrintedOutput = (code, name) => `def printed(at, *arguments):
    names = {}
    try:
        exec(${formatPythonLiteral(code)}, names)
        return str(names["${name}"](*arguments)).strip()
    except BaseException:
        return ""`;

/**
 * Returns each item's test pass rate as published, and after correcting each of `DISCREPANCY_CAUSES`. Items that differ
 * are rescored with the authors' code edits applied. Any remaining difference must have one of the other causes.
 */
export async function attributeDiscrepancies(rows, records) {
  const problems = new Map((await readRecordedRows("problems-v1")).map((problem) => [problem.name, problem]));
  const kept = rows.filter((row) => !row.first_reply_lost);
  const differsFromRecordedValue = (row, recordsByKey) =>
    !isDeepStrictEqual(recordsByKey.get(getItemKey(row)).tests_passed, row.tests_passed ?? []);
  const differingRows = kept.filter((row) => differsFromRecordedValue(row, records));
  const silenced = differingRows.map((row) => ({
    ...row,
    final_code: row.final_code.replaceAll("print(", "# print("),
  }));
  const renamed = silenced.map((row) => {
    const name = problems.get(row.task_id).entry_point;
    // The authors' harness looks up only the original function name.
    return { ...row, final_code: `${row.final_code.replaceAll("candidate(", `${name}(`)}\ncandidate = ${name}` };
  });
  const bare = await scoreRows(renamed, (problem) => ({ ...problem, prompt: "" }));
  const supported = await scoreRows(renamed);
  const named = await scoreRows(silenced);

  const remainingRows = renamed.filter((row) => differsFromRecordedValue(row, bare));
  const neverRun = remainingRows.filter(({ task_id, tests_run }) => task_id === "HumanEval/32" && !tests_run);
  const executedRows = remainingRows.filter((row) => !neverRun.includes(row));
  const asText = await scoreRows(
    executedRows.map((row) => ({
      ...row,
      final_code: wrapWithPrintedOutput(row.final_code, problems.get(row.task_id).entry_point),
    })),
    toPrintedOutputProblem,
  );
  const printed = executedRows.filter((row) => !differsFromRecordedValue(row, asText));
  const others = executedRows.filter((row) => differsFromRecordedValue(row, asText));
  expect(others.map(getItemKey).filter((key) => !IRREPRODUCIBLE_KEYS.includes(key))).toEqual([]);

  const getPublishedPassRates = (rowSubset) =>
    rowSubset.map((row) => [getItemKey(row), row.tests_run ? row.tests_passed.length / row.tests_run : 0]);
  const steps = [new Map(getPublishedPassRates(rows)), new Map(getPublishedPassRates(kept))];
  const correctedGroups = [others, neverRun, printed].map((rowSubset) => [rowSubset, bare]);
  for (const [rowSubset, recordsByKey] of [
    ...correctedGroups,
    [differingRows, supported],
    [differingRows, named],
    [kept, records],
  ]) {
    const passRates = rowSubset.map((row) => [
      getItemKey(row),
      recordsByKey.get(getItemKey(row)).metrics.test_pass_rate,
    ]);
    steps.push(new Map([...steps.at(-1), ...passRates]));
  }
  return steps;
}
