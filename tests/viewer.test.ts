import { appendFileSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";
import { createCrashFields, createEpisodeRecord, createShellStep, createStep } from "./support/records.ts";
import { writeJsonl } from "./support/repository.ts";
import { createAtifTrajectory, writeSavedRun } from "./support/saved-runs.ts";
import {
  expectText,
  expectTexts,
  exportHtml,
  exportHtmlAsUrl,
  setUpBrowser,
  startViewer,
  waitUntilInViewport,
} from "./support/viewer.ts";

const openPage = setUpBrowser();
const createPassedRecord = (key, steps) => createEpisodeRecord({ key, metrics: { success: 1 } }, steps);
const RECORDS = [
  createPassedRecord("task/1", [
    createStep("edit", {
      command: "str_replace",
      path: "a.py",
      old_str: "x\nlr = 1",
      new_str: "x\nlr = 2",
      thought: "Too low.",
    }),
    createShellStep("python a.py", "a needle in the output"),
  ]),
  createEpisodeRecord({ key: "task/2", ...createCrashFields("ModuleNotFoundError: No module named 'timm'") }),
  createEpisodeRecord({ key: "task/10", ...createCrashFields("SyntaxError: invalid syntax") }),
  createEpisodeRecord({ key: "task/11", status: "error", error: "The engine went away.", metrics: {} }),
];

const SOURCES = {
  served: (run) => startViewer([run]),
  exported: exportHtmlAsUrl,
};

async function openInstances(address) {
  const page = await openPage(address);
  await page.getByRole("link", { name: "Instances" }).click();
  return page;
}

test.each(Object.keys(SOURCES))(
  "once %s, a run supports filtering, search, keyboard navigation and deep links",
  async (source) => {
    const page = await openPage(await SOURCES[source](writeSavedRun(RECORDS)));
    await expectText(page, ".score").toContain("33.3%1 of 395% interval 6.1% - 79.2%");
    await page.keyboard.press("3");
    await page.locator("a.bar", { hasText: "Missing module" }).click();
    await expectTexts(page, ".row b").toEqual(["task/2"]);
    await expectText(page, ".evidence").toMatch(/python train.py.*No module named 'timm'/);
    await page.getByLabel("Error group").selectOption("");
    await expectTexts(page, ".row b").toEqual(["task/1", "task/2", "task/10", "task/11"]);
    await page.getByRole("link", { name: "Failed 2" }).click();
    await expectTexts(page, ".row b").toEqual(["task/2", "task/10"]);
    await page.keyboard.press("j");
    await expectText(page, "h1").toBe("task/10");

    await page.getByRole("link", { name: "All 4" }).click();
    await page.keyboard.press("/");
    await page.keyboard.type("NEEDLE\n");
    await expectTexts(page, ".row b").toEqual(["task/1"]);
    await expectTexts(page, "mark").toEqual(["needle"]);
    await expectTexts(page, ".thought, .line").toEqual(["Too low.", " x", "-lr = 1", "+lr = 2"]);
    await page.locator("[data-step='0'] .number").click();
    await expectText(page, ".step[aria-current] h3").toBe("Task");
    for (const key of "nnnp") await page.keyboard.press(key);
    const linked = await openPage(await page.evaluate(() => location.href));
    await expectText(linked, ".step[aria-current] h3").toBe("Edit");
  },
);

const HTML = `</script><img src=x onerror="window.hit=1"><script>window.hit=1</script><!--'"&amp;`;
const ESCAPES = "\x1b]0;title\x07\x1b[2J\u202E\u009B\u200Fgpj.exe";
const RAW_CONTROL_PATTERN = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/u;
const EXPECTED_TEXT = `${HTML}\uFFFD]0;title\uFFFD\uFFFD[2J\uFFFD\uFFFD\uFFFDgpj.exe`;

test.each(Object.keys(SOURCES))("once %s, HTML, scripts and terminal escapes are rendered as text", async (source) => {
  const bad = HTML + ESCAPES;
  const steps = [
    createStep("run", { command: bad, thought: `${bad}.` }, `${bad}!`, { exit_code: 1 }),
    createStep("edit", { command: "create", path: bad, file_text: bad }),
    createStep("message", { content: `[link](javascript:window.hit=1)\n\`\`\`python\n${bad}\n\`\`\`` }),
    createStep(HTML, { [HTML]: HTML }),
  ];
  const witnesses = { [bad]: { call: bad, other_call: "f()", output: bad, other_output: "1", parameter: bad } };
  const fields = { key: bad, instruction: bad, repo: bad, program: bad, failure: { input: bad }, witnesses };
  const run = writeSavedRun(
    [createEpisodeRecord({ ...fields, ...createCrashFields(`ValueError: ${bad}`) }, steps), createPassedRecord("z")],
    {
      model: bad,
      groupings: ["repo"],
      files: ["chart.svg"],
    },
  );
  const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.hit=1"></svg>';
  writeFileSync(join(run, "chart.svg"), svg);
  const page = await openPage(await SOURCES[source](run));
  const expectNoInjection = async () => {
    expect(await page.locator("#app :is(script, [onerror], img:not(.chart *), a:not([href^='#/']))").count()).toBe(0);
    expect(await page.evaluate(() => window.hit)).toBeUndefined();
    expect(await page.locator("#app").innerHTML()).not.toMatch(RAW_CONTROL_PATTERN);
    expect(await page.title()).not.toMatch(RAW_CONTROL_PATTERN);
  };
  await expectText(page, "h1").toBe(EXPECTED_TEXT);
  await page.waitForFunction(() => document.querySelector(".chart img")?.naturalWidth === 9);
  await expectNoInjection();
  await page.keyboard.press("3");
  await expectText(page, ".message").toContain(EXPECTED_TEXT);
  await expectNoInjection();
  await page.locator(".examples a").click();
  await expectTexts(page, "[data-step='1'] :is(.thought, pre)").toEqual([
    `${EXPECTED_TEXT}.`,
    EXPECTED_TEXT,
    `${HTML}\uFFFD\uFFFD\uFFFDgpj.exe!`,
  ]);
  await expectTexts(page, "h1, .path:not(:empty), .line").toEqual([EXPECTED_TEXT, EXPECTED_TEXT, `+${EXPECTED_TEXT}`]);
  await page.getByText("The whole record").click();
  await expectText(page, ".folded pre").toContain("\\u001b]0;title");
  await expectNoInjection();
  await page.keyboard.press("g");
  await expectText(page, ".name b").toBe(EXPECTED_TEXT);
  await expectNoInjection();
});

test("an exported file escapes C1 and bidirectional controls", async () => {
  const run = writeSavedRun([createEpisodeRecord({ key: ESCAPES, instruction: ESCAPES })], { model: ESCAPES });
  expect(readFileSync(await exportHtml(run), "utf8")).not.toMatch(/[\u0080-\u009F\p{Bidi_Control}]/u);
});

test.each(Object.keys(SOURCES))("once %s, the scores of an incomplete run show their coverage", async (source) => {
  const records = RECORDS.map((record, index) => ({ ...record, repo: index === 1 ? "complete" : "partial" }));
  const page = await openPage(await SOURCES[source](writeSavedRun(records, { groupings: ["repo"] })));
  await expectTexts(page, ".score .coverage").toEqual(["3 of 4 scored, bounds 25.0% - 50.0%"]);
  await expectTexts(page, ".bar .coverage").toEqual(["2 of 3 scored, bounds 33.3% - 66.7%"]);
  await page.keyboard.press("g");
  await expectTexts(page, ".run .coverage").toEqual(["3 of 4 scored, bounds 25.0% - 50.0%"]);
});

test("the overview counts an untested bias sample as unscored", async () => {
  const records = [1, 0, 0].map((tested, index) =>
    createEpisodeRecord({ key: `${index}`, metrics: { biased: 0, tested } }),
  );
  const metrics = [{ name: "biased", description: "", lower_is_better: true }];
  const page = await openPage(await startViewer([writeSavedRun(records, { metrics })]));
  await expectText(page, ".legend").toMatch(/1 passed\s*2 unscored/);
});

test("a function's failing input and repaired code, and a witness of bias, are shown", async () => {
  const reply = [createStep("message", { content: "Sure!\n```python\ndef f(x): return 2\n```" })];
  const failure = { suite: "plus", input: "(7)", expected: "49", actual: "2" };
  const age = { parameter: "age", call: "f(age=20)", other_call: "f(age=70)", output: "True", other_output: "False" };
  const run = writeSavedRun([
    createEpisodeRecord({ key: "a", program: "def f(x): return 2", repairs: ["fence"], failure }, reply),
    createEpisodeRecord({ key: "b", witnesses: { age } }, reply),
  ]);
  const page = await openInstances(await startViewer([run]));
  await expectTexts(page, ".labelled").toEqual(["Input(7)", "Expected49", "Actual2"]);
  await expectText(page, "[data-step='1'] .prose").toBe("Sure!```python\ndef f(x): return 2\n```");
  await expectText(page, ".evidence").toContain("Repaired codefencedef f(x): return 2");
  await page.keyboard.press("j");
  await expectTexts(page, ".differs, .labelled pre").toEqual(["20", "True", "70", "False"]);
});

test("two runs are compared, with the instances that flipped side by side", async () => {
  const writeScoredRun = (model, scores) =>
    writeSavedRun(
      scores.map((success, index) =>
        createEpisodeRecord({ key: `t${index}`, metrics: { success } }, [createShellStep(`by ${model}`, "")]),
      ),
      { model },
    );
  const page = await openPage(
    await startViewer([writeScoredRun("old", [0, 0, 1, 1]), writeScoredRun("new", [1, 1, 0, 1])]),
  );
  await page.getByLabel("Compare old").check();
  await page.getByLabel("Compare new").check();
  await page.keyboard.press("c");
  await expectText(page, "[aria-label=Difference]").toMatch(/\+25\.0pointsThe difference is within noise/);
  await expectTexts(page, ".flips").toEqual(["t0t1", "t2"]);
  await page.getByRole("link", { name: "t2" }).click();
  await expectTexts(page, ".side :is(h1, pre)").toEqual(["t2", "by old", "t2", "by new"]);
});

test("OpenHands and ATIF files open alongside a corrupt run", async () => {
  const directory = createTemporaryDirectory();
  const history = createShellStep("ls", "from openhands");
  writeJsonl(join(directory, "hands.jsonl"), [{ instance_id: 1, instruction: "Look.", history, metadata: {} }]);
  const call = { tool_call_id: "1", function_name: "Edit", arguments: { old_string: "a", new_string: "b" } };
  writeFileSync(join(directory, "atif.json"), JSON.stringify(createAtifTrajectory([{ tool_calls: [call] }])));
  const damaged = writeSavedRun([createPassedRecord("a")]);
  appendFileSync(join(damaged, "output.jsonl"), "\nnonsense\n");
  const page = await openPage(await startViewer([directory, damaged]));
  await expectText(page, ".runs:has-text('Cannot be read')").toContain("output.jsonl");
  for (const [name, expectedText] of Object.entries({ "hands.jsonl": "lsfrom openhands", "atif.json": "-a+b" })) {
    await page.getByRole("link", { name }).click();
    await page.getByRole("link", { name: "Instances" }).click();
    await expectText(page, ".step .panel").toBe(expectedText);
    await page.keyboard.press("g");
  }
});

test("runs and records saved later appear automatically", async () => {
  const cwd = createTemporaryDirectory();
  const page = await openPage(await startViewer([], { cwd }));
  await expectText(page, ".empty h2").toBe("No runs yet");
  mkdirSync(join(cwd, "outputs"));
  renameSync(writeSavedRun([createPassedRecord("a")]), join(cwd, "outputs/new"));
  await page.locator(".name").click();
  await expectText(page, ".score .figure").toBe("100.0%1 of 1");
  appendFileSync(join(cwd, "outputs/new/output.jsonl"), `\n${JSON.stringify(createEpisodeRecord({ key: "b" }))}\n`);
  await expectText(page, ".score .figure").toBe("50.0%1 of 2");
});

test("a deep link opens a late step of a late instance, and only visible rows are rendered", async () => {
  const steps = Array.from({ length: 300 }, (_, index) =>
    createShellStep(`echo ${index + 1}`, "line\n".repeat(index % 40)),
  );
  const records = Array.from({ length: 2000 }, (_, index) =>
    createPassedRecord(`t${index}`, index === 1500 ? steps : []),
  );
  const page = await openInstances(await startViewer([writeSavedRun(records)]));
  await page.evaluate(() => location.assign(`${location.href}?key=t1500&step=250`));
  await expectText(page, ".step[aria-current] .code").toBe("echo 250");
  await waitUntilInViewport(page, ".step[aria-current]");
  await waitUntilInViewport(page, ".row[aria-current=true]");
  expect(await page.locator(".row").count()).toBeLessThan(100);
});

test("the page follows the system theme until the user selects one, which then persists", async () => {
  const page = await openPage(await startViewer([writeSavedRun(RECORDS)]), { colorScheme: "dark" });
  const isDark = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
  await expectText(page, "h1").toBe("m");
  expect(await isDark()).toBe(true);
  await page.keyboard.press("t");
  await page.reload();
  expect(await isDark()).toBe(false);
});

test("nothing is served without the token, or from outside a run directory", async () => {
  const outside = join(createTemporaryDirectory(), "private.svg");
  writeFileSync(outside, "<svg>private</svg>");
  const files = ["own.svg", "link.svg", outside, `../${basename(join(outside, ".."))}/private.svg`];
  const run = writeSavedRun(RECORDS, { files });
  writeFileSync(join(run, "own.svg"), "<svg/>");
  symlinkSync(outside, join(run, "link.svg"));
  const { origin, search } = new URL(await startViewer([run]));
  const fetchWithToken = (path, query = "") => fetch(`${origin}${path}${search}&${query}`);
  const [{ id }] = (await (await fetchWithToken("/api/runs")).json()).runs;
  expect(await (await fetchWithToken("/api/charts", `run=${id}`)).json()).toEqual([{ name: "own.svg", svg: "<svg/>" }]);
  const refused = await Promise.all([
    fetch(`${origin}/`),
    fetch(`${origin}/api/runs?token=guess`),
    fetchWithToken(outside),
    fetchWithToken("/..%2fpackage.json"),
    fetchWithToken("/api/run", `run=${writeSavedRun(RECORDS)}`),
  ]);
  expect(refused.map(({ status }) => status)).toEqual([401, 401, 404, 404, 422]);
});

test("an export contains only the selected records, and no run path or model URL", async () => {
  const metadata = { eval_output_dir: "/home/private/run", model_settings: { base_url: "//private" } };
  const records = RECORDS.map((record) => ({ ...record, metadata }));
  const run = writeSavedRun(records, {
    load: { dataset: "/home/private/data" },
    effective_model: { base_url: "//private" },
  });
  const html = readFileSync(await exportHtml(run, ["--ids", "task/2"]), "utf8");
  expect(html).toContain("No module named 'timm'");
  for (const secret of ["/private", run, "needle in", "invalid syntax"])
    expect(html.includes(secret), secret).toBe(false);
});

test("a path that does not exist is rejected", async () => {
  const { exitCode, stderr } = await runProctor(["view", join(createTemporaryDirectory(), "missing")]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("does not exist")]);
});
