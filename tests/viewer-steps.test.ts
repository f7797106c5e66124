import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "./support/proctor.ts";
import { createEpisodeRecord, createShellStep, createStep } from "./support/records.ts";
import { createAtifTrajectory, writeSavedRun } from "./support/saved-runs.ts";
import { expectText, expectTexts, setUpBrowser, setUpSharedViewer, waitUntilInViewport } from "./support/viewer.ts";

const openPage = setUpBrowser();
const serveRun = setUpSharedViewer();
const openSteps = (steps) => openPage(serveRun(writeSavedRun([createEpisodeRecord({}, steps)]), "/instances"));
const createNumberedSteps = () =>
  Array.from({ length: 100 }, (_, index) => createShellStep(`echo ${index + 1}`, "a\nb"));

test("a rejected edit is marked failed with its error in view, and a hunk has the file's line numbers", async () => {
  const args = { command: "str_replace", path: "a.py", old_str: "x = 1", new_str: "x = 2" };
  const fragments = { old_content: "x = 1", new_content: "x = 2" };
  const diff = "--- a.py\n+++ a.py\n@@ -260,1 +260,1 @@\n-x = 1\n+x = 2\n";
  const page = await openSteps([
    createStep("edit", args, "ERROR:\nNo replacement was performed.", { ...fragments, diff: "" }),
    createStep("edit", args, "The file has been edited.", { ...fragments, diff }),
    createStep("edit", args, "The file has been edited.", fragments),
  ]);
  await expectTexts(page, ".step:has(.tag.failed) .number").toEqual(["#1"]);
  await expectTexts(page, "[data-step='1'] :is(.output, .patch):visible").toEqual([
    "ERROR:\nNo replacement was performed.",
  ]);
  await expectTexts(page, ".hunk").toEqual(["@@ -260,1 +260,1 @@"]);
});

test("an ATIF file shows reasoning, search patterns, each edit of MultiEdit, and tool errors", async () => {
  const createCall = (function_name, args, content) => ({
    tool_calls: [{ tool_call_id: function_name, function_name, arguments: args }],
    observation: { results: [{ source_call_id: function_name, content }] },
  });
  const edits = [1, 2].map((number) => ({ old_string: `old ${number}`, new_string: `new ${number}` }));
  const trajectory = createAtifTrajectory([
    { ...createCall("Grep", { pattern: "def main", path: "src" }, "a.py"), reasoning_content: "Find the entry point." },
    createCall("Glob", { pattern: "**/*.py", path: "src" }, "a.py"),
    createCall("MultiEdit", { file_path: "a.py", edits }, "Applied."),
    createCall("Edit", { file_path: "a.py", ...edits[0] }, "<tool_use_error>String not found.</tool_use_error>"),
  ]);
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, "atif.json"), JSON.stringify(trajectory));
  const page = await openPage(serveRun(directory, "/instances", "atif.json"));
  await expectTexts(page, ".thought .prose:visible").toEqual(["Find the entry point."]);
  await expectTexts(page, ".step .labelled pre").toEqual(["def main", "**/*.py"]);
  await expectTexts(page, ":is(.added, .removed):visible").toEqual(["-old 1", "+new 1", "-old 2", "+new 2"]);
  await expectText(page, ".went-wrong .output:visible").toContain("String not found.");
});

test("output has no trace of tput sgr0, titles or redrawn lines", async () => {
  const output =
    "\x1b]0;user@host\x07\x1b[1mbuild\x1b(B\x1b[m\na: 10%\nb: 10%\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\nok";
  const page = await openSteps([createShellStep("make", output)]);
  await expectText(page, ".step .output").toBe("build\na: done\nb: done\nok");
});

test("the outline jumps to a step by its number or text", async () => {
  const page = await openSteps(createNumberedSteps());
  await expectText(page, ".outline-button").toContain("100 steps");
  await page.keyboard.press("s");
  await page.getByLabel("Step number or text").fill("73");
  await page.keyboard.press("Enter");
  await expectText(page, ".step[aria-current] .code").toBe("echo 73");
  await waitUntilInViewport(page, ".step[aria-current]");
  await page.locator(".outline").waitFor({ state: "detached" });
  await page.locator(".outline-button").click();
  await page.getByLabel("Step number or text").fill("echo 12");
  await page.getByRole("button", { name: "echo 12" }).click();
  await expectText(page, ".step[aria-current] .code").toBe("echo 12");
});

test("n and p continue from the scroll position", async () => {
  const page = await openSteps(createNumberedSteps().slice(0, 45));
  for (const [step, key, expected] of [
    [30, "n", "#31"],
    [10, "p", "#9"],
  ]) {
    await page.locator(`[data-step='${step}']`).evaluate((item) => item.scrollIntoView());
    await page.keyboard.press(key);
    await expectText(page, ".step[aria-current] .number").toBe(expected);
  }
});

test("a search finds what the page shows, and scrolls to the match", async () => {
  const failure_cause = { kind: "wrong_answer", message: "returns None", evidence: "input (1)" };
  const steps = createNumberedSteps().with(90, createShellStep("if true; then ls; fi", ""));
  const records = [
    createEpisodeRecord({ key: "a", failure_cause }),
    createEpisodeRecord({ key: "b", metrics: { success: 1 } }, steps),
  ];
  const page = await openPage(serveRun(writeSavedRun(records), "/instances"));
  for (const [text, keys] of [
    ["Wrong answer", ["a"]],
    ["true; then", ["b"]],
    ["returns None", ["a"]],
  ]) {
    await page.getByRole("searchbox").fill(text);
    await expectTexts(page, ".row b").toEqual(keys);
    await expectTexts(page, "mark").toEqual([text]);
    await waitUntilInViewport(page, "mark");
  }
  await page.getByRole("searchbox").fill("null");
  await expectText(page, ".note").toContain("Nothing matches");
  expect(await page.locator(".row").count()).toBe(0);
});
