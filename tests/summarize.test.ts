import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createAtifTrajectory, createSavedRecord, writeSavedRun } from "./support/saved-runs.ts";

const summarizeRuns = async (paths, env) =>
  JSON.parse((await runProctor(["summarize", ...paths, "--json"], { env })).stdout).runs;

/** Writes a run large enough to be read on two threads and cached. The last record supersedes the first. */
function writeLargeRun() {
  const history = [[{ action: "run", args: { command: "x".repeat(4000) } }, { observation: "null" }]];
  const records = Array.from({ length: 9000 }, (_, index) =>
    createSavedRecord(`${index}`, { success: index % 2 }, { history }),
  );
  return writeSavedRun([...records, createSavedRecord("0", { success: 1 })]);
}

test("a directory yields each run once, in any format, and unreadable files are reported", async () => {
  const directory = createTemporaryDirectory();
  const file = writeJsonl(join(directory, "a.jsonl"), [{ instance_id: 1, history: [] }]);
  writeJsonl(join(directory, "dataset.jsonl"), [{ id: 1, question: "?" }]);
  writeFileSync(join(directory, "broken.json"), "{\n");
  mkdirSync(join(directory, "exported"));
  for (const success of [0, 1])
    writeFileSync(
      join(directory, `exported/${success}.json`),
      JSON.stringify(createAtifTrajectory([{}], { extra: { success } })),
    );
  const { stdout, stderr } = await runProctor(["summarize", directory, file, "--json"]);
  expect(JSON.parse(stdout).runs).toMatchObject([
    { format: "openhands", records: 1, unscored: 1, cost: null },
    { format: "atif", records: 2, metrics: { success: { value: 0.5 } } },
  ]);
  expect(stderr).toMatch(/^Left out: .*broken.json, line 3: not valid JSON[^\n]*$/);
});

test("several runs are listed together, and a model name is escaped in every format", async () => {
  const runs = [0, 1].map((success) => writeSavedRun([createSavedRecord("a", { success })], { model: "=a|b_%\x1b" }));
  const [terminal, markdown, csv, latex] = await Promise.all(
    ["terminal", "markdown", "csv", "latex"].map(
      async (format) => (await runProctor(["summarize", ...runs, "--format", format])).stdout,
    ),
  );
  expect(terminal).toMatch(/=a\|b_%\uFFFD[\s\S]*2 runs[\s\S]* 0.0% \(0.0% - 79.3%\).*\n.*100.0% \(20.7% - 100.0%\)/);
  expect(markdown).toContain("## b / s / a / =a\\|b\\_%");
  expect(csv.split("\n")[1]).toContain(",b,s,a,'=a|b_%\uFFFD,success,,,0,0,0.79");
  expect(latex).toContain("100.0\\% (20.7\\% - 100.0\\%)");
});

test("a truncated last line is skipped and reported in the summary", async () => {
  const directory = writeSavedRun([createSavedRecord("a", { success: 1 })]);
  appendFileSync(join(directory, "output.jsonl"), '{"format_version":1,"key":"b');
  expect((await runProctor(["summarize", directory])).stdout).toMatch(/1\/1[\s\S]*last line of the file/);
});

test("corruption late in a large file is reported with its line number", async () => {
  const directory = writeLargeRun();
  appendFileSync(join(directory, "output.jsonl"), "{]\n");
  const { exitCode, stderr } = await runProctor(["summarize", directory]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("output.jsonl, line 9002: not valid JSON")]);
});

test("a large run's summary is cached outside its directory, and is never stale", async () => {
  const directory = writeLargeRun();
  const file = join(directory, "output.jsonl");
  const env = { PROCTOR_CACHE: createTemporaryDirectory() };
  const getPassedCount = async () => (await summarizeRuns([directory], env))[0].metrics.success.passed;
  // A file that was modified very recently is not cached.
  await sleep(statSync(file).ctimeMs % 10 === 0 ? 2000 : 50);
  const first = await summarizeRuns([directory], env);
  expect(first).toMatchObject([{ records: 9000, metrics: { success: { passed: 4501 } } }]);
  const [name] = readdirSync(join(env.PROCTOR_CACHE, "summaries"));
  const cached = join(env.PROCTOR_CACHE, "summaries", name);
  const { ino } = statSync(cached);
  expect([await summarizeRuns([directory], env), statSync(cached).ino]).toEqual([first, ino]);

  writeFileSync(cached, readFileSync(cached, "utf8").replace("4501", "9999"));
  expect(await getPassedCount()).toBe(4501);
  const { atime, mtime } = statSync(file);
  writeFileSync(file, readFileSync(file, "utf8").replace('"success":1', '"success":0'));
  utimesSync(file, atime, mtime);
  expect(await getPassedCount()).toBe(4500);
  expect(readdirSync(directory).sort()).toEqual(["manifest.json", "output.jsonl"]);
});
