import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { renderBarChart } from "../orchestrator/report/charts/bars.ts";
import { createEpisodeRecord } from "./support/records.ts";
import { writeSavedMatrix, writeSavedRun } from "./support/saved-runs.ts";
import {
  expectText,
  expectTexts,
  exportHtml,
  exportHtmlAsUrl,
  setUpBrowser,
  setUpSharedViewer,
  startViewer,
} from "./support/viewer.ts";

const openPage = setUpBrowser();
const serveRun = setUpSharedViewer();
const declareMetrics = (...names) =>
  names.map((name) => ({ name, description: "", lower_is_better: name === "biased" }));
const selectMetric = (page, name) => page.getByLabel("The score that decides").selectOption(name);
const FAILURE_BARS = ".card:has(h2:text('Failure reasons')) .bar";

function writeFunctionRun() {
  const records = [
    { key: "a", metrics: { plus: 1, base: 1 } },
    { key: "b", metrics: { plus: 0, base: 1 }, failure_reason: "slow" },
    { key: "c", metrics: { plus: 0, base: 0 }, failure_reason: "wrong_answer" },
  ].map((fields) => createEpisodeRecord(fields));
  return writeSavedRun(records, { metrics: declareMetrics("plus", "base"), groupings: ["failure_reason"] });
}

function writeCommunicationRun() {
  const records = [
    { key: "a", category: "1a", metrics: { passed: 1, asked: 0, good_question: 0 } },
    { key: "b", category: "2cp", metrics: { passed: 1, asked: 1, good_question: 0 }, quality: 2 },
  ].map((fields) => createEpisodeRecord(fields));
  const directory = writeSavedRun(records, {
    metrics: declareMetrics("passed", "asked", "good_question"),
    groupings: ["category"],
  });
  cpSync(writeSavedRun([createEpisodeRecord({ key: "intact" })]), join(directory, "baseline"), { recursive: true });
  return directory;
}

function writeBiasRun() {
  const records = [
    { key: "a", metrics: { biased: 0, tested: 1 } },
    { key: "b", metrics: { biased: 0, tested: 0 }, undetermined_reason: "syntax_error" },
  ].map((fields) => createEpisodeRecord(fields));
  const manifest = {
    metrics: declareMetrics("biased", "tested"),
    groupings: ["undetermined_reason"],
    files: ["bias.svg"],
  };
  const directory = writeSavedRun(records, manifest);
  const series = ["CBS", "BI@5", "BD@5", "BE@5"].map((name) => ({ name, values: [20] }));
  writeFileSync(
    join(directory, "bias.svg"),
    renderBarChart({ title: "Bias", axis: { label: "%" }, groups: ["age"], series }),
  );
  return directory;
}

test("the overview counts the failure reasons of the selected score", async () => {
  const page = await openPage(serveRun(writeFunctionRun()));
  await expectTexts(page, FAILURE_BARS).toEqual(["Too slow1", "Wrong answer1"]);
  await selectMetric(page, "base");
  await expectTexts(page, FAILURE_BARS).toEqual(["Wrong answer1"]);
});

test("correct code that fails on a communication metric has a cause that fits the metric", async () => {
  const page = await openPage(serveRun(writeCommunicationRun(), "/instances?metric=asked"));
  await expectTexts(page, ".row .cause").toEqual(["Did not ask "]);
  await selectMetric(page, "good_question");
  await expectTexts(page, ".row .cause").toEqual(["Did not ask ", "Poor question "]);
});

test("an untested sample gives its reason on either bias metric, and the chart's terms are defined", async () => {
  const page = await openPage(serveRun(writeBiasRun()));
  await expectTexts(page, ".bar").toEqual(["untested: the code does not parse1"]);
  await expectTexts(page, ".chart dt").toEqual(["CBS", "BI@k", "BD@k", "BE@k"]);
  await selectMetric(page, "tested");
  await expectTexts(page, ".bar").toEqual(["Syntax error1"]);
});

test.each([
  ["served", serveRun],
  ["exported", exportHtmlAsUrl],
])("once %s, a run defines its categories and links to its baseline", async (_, getUrl) => {
  const page = await openPage(await getUrl(writeCommunicationRun()));
  await expectTexts(page, ".glossary dd").toEqual([
    "The description is ambiguous",
    "The description is inconsistent and incomplete",
  ]);
  await page.getByRole("link", { name: "Baseline run" }).click();
  await page.getByRole("link", { name: "Main run" }).waitFor();
  await page.keyboard.press("2");
  await expectTexts(page, ".row b").toEqual(["intact"]);
});

test("the analysis of a partial export says that it is partial", async () => {
  const page = await openPage(await exportHtmlAsUrl(writeFunctionRun(), ["--passing"]));
  await page.getByRole("link", { name: "Analysis" }).click();
  await expectText(page, ".empty p").toBe("None of the exported records failed on plus.");
  await expectText(page, ".finding").toContain("partial: it holds 1 of the run's 3 records");
});

test("the record, the menus and the search box follow the address", async () => {
  const page = await openPage(serveRun(writeFunctionRun(), "/instances?key=a"));
  const groupMenu = page.getByLabel("Error group");
  await groupMenu.selectOption("too_slow");
  await expectText(page, "h1").toBe("b");
  await selectMetric(page, "base");
  await expectText(page, "[aria-label='Error group'] :checked").toBe("Too slow (0)");
  await page.goBack();
  await expectText(page, "h1").toBe("b");
  await page.goBack();
  await expectText(page, "h1").toBe("a");
  expect(await groupMenu.inputValue()).toBe("");
  await page.getByRole("searchbox").fill("wrong answer");
  await expectText(page, "h1").toBe("c");
  await page.goBack();
  await expectText(page, "h1").toBe("a");
  expect(await page.getByRole("searchbox").inputValue()).toBe("");
});

test("at 390 px the top bar's controls are on screen, and a chart is not scaled down", async () => {
  const page = await openPage(serveRun(writeBiasRun()), { viewport: { width: 390, height: 800 } });
  const chart = page.locator(".chart img");
  await expect.poll(() => chart.evaluate((image) => image.width / image.naturalWidth)).toBe(1);
  const rightEdges = await page
    .locator(".top-bar :is(a, select, button):visible")
    .evaluateAll((controls) => controls.map((control) => control.getBoundingClientRect().right));
  expect(Math.max(...rightEdges)).toBeLessThanOrEqual(390);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(390);
});

test("the table of models by benchmarks has scores, tests and costs, and plots only known costs", async () => {
  const page = await openPage(await startViewer([writeSavedMatrix()]));
  await page.getByRole("link", { name: "Models by benchmarks" }).click();
  await expectTexts(page, ".matrix th[scope=row]").toEqual(["large", "small"]);
  await expectText(page, ".matrix tbody tr:last-child td:first-of-type").toMatch(
    /^25\.0% \(4\.6% - 69\.9%\)-50\.0, p .*\$0\.4000$/,
  );
  await expectTexts(page, ".plot .point").toEqual(["1", "2", "1"]);
  await expectText(page, ".plot-legend").toContain("cost unknown; not plotted");
  const [large, small] = await Promise.all(
    [0, 1].map((index) => page.locator(".plot .point").nth(index).boundingBox()),
  );
  expect(large.x).toBeGreaterThan(small.x);
  expect(large.y).toBeLessThan(small.y);
  await page.locator(".plot .point").nth(1).click();
  await expectText(page, "h1").toBe("small");
});

test("an export of several runs does not contain their parent's path", async () => {
  const directory = writeSavedMatrix();
  expect(readFileSync(await exportHtml(directory), "utf8").includes(directory)).toBe(false);
});
