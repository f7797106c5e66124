import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createOwnerLabel } from "../orchestrator/platform/process-owner.ts";
import { waitForPrintedUrl } from "./support/address.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";
import { createEpisodeRecord } from "./support/records.ts";
import { writeJsonl } from "./support/repository.ts";
import { writeSavedRun } from "./support/saved-runs.ts";
import { createGate } from "./support/tasks.ts";
import { expectText, expectTexts, setUpBrowser, startViewer } from "./support/viewer.ts";

const openPage = setUpBrowser();

function writeFunctionDataset(directory) {
  const rows = [0, 1].map((index) => ({
    task_id: `HumanEval/${index}`,
    prompt: `def f${index}(x):\n`,
    entry_point: `f${index}`,
    canonical_solution: "    return x\n",
    base_input: [[1]],
    plus_input: [[2]],
    atol: 0,
  }));
  writeJsonl(join(directory, "dataset.jsonl"), rows);
  return ["--dataset", join(directory, "dataset.jsonl"), "--sandbox", "bubblewrap"];
}

test("a killed run is shown as stopped, and the page reports a lost connection and a changed token", async () => {
  const run = writeSavedRun([createEpisodeRecord()], { planned: 3 });
  const owner = spawn("sleep", ["600"]);
  onTestFinished(() => void owner.kill());
  // The lock's modification time stays recent, so only the owner's state can end "Running".
  writeFileSync(join(run, "lock"), createOwnerLabel(owner.pid));
  const viewer = runProctor(["view", run, "--port", "0"]);
  onTestFinished(() => void viewer.kill());
  const page = await openPage(await waitForPrintedUrl(viewer));
  await expectText(page, ".top-bar .pill").toMatch(/^Running/);

  await page.route("**/api/**", (route) => route.abort());
  await expectText(page, "[role=alert]").toContain("does not answer");
  await expectText(page, ".top-bar .pill").toMatch(/^Last seen running/);
  await page.route("**/api/**", (route) =>
    route.continue({ url: route.request().url().replace("token=", "token=old") }),
  );
  await expectText(page, "[role=alert]").toContain("The token has changed");
  await page.unrouteAll();
  await expectText(page, ".top-bar .pill").toMatch(/^Running/);
  await expectTexts(page, "[role=alert]").toEqual([]);

  owner.kill("SIGKILL");
  await expectText(page, ".top-bar .pill").toMatch(/^Stopped/);
});

test("a live page gives the terminal's account of a halted, an interrupted and a resumed run", async () => {
  const cwd = createTemporaryDirectory();
  const flags = [
    ...writeFunctionDataset(cwd),
    "--out",
    "out",
    "--workers",
    "1",
    "--serve",
    "0",
    "--price",
    "1000,1000",
  ];
  let handleRequest: (body) => unknown;
  using server = await startModelServer((body) => handleRequest(body));
  const runWithPage = async (respond) => {
    const pageLoaded = createGate();
    handleRequest = (body) => pageLoaded.opened.then(() => respond(body, child));
    const child = runProctor(["run", "humaneval", "--model", "scripted", "--base-url", server.url, ...flags], { cwd });
    onTestFinished(() => void child.kill());
    const page = await openPage(await waitForPrintedUrl(child));
    await expectText(page, ".top-bar .pill").toMatch(/^Live · /);
    const initialProgress = await page.locator(".progress").textContent();
    pageLoaded.open();
    return { page, initialProgress, ...(await child) };
  };
  const answer = createTextResponse("```python\ndef f0(x): return 1\ndef f1(x): return x\n```");

  let requestCount = 0;
  const halted = await runWithPage(() =>
    requestCount++ === 0 ? answer : createErrorResponse(401, "The key was revoked."),
  );
  expect(halted.initialProgress).not.toContain("$0.00");
  await expectText(halted.page, ".top-bar .pill").toMatch(/^Halted · /);
  await expectText(halted.page, ".problem").toMatch(
    /The key was revoked.*1 of this command's instances have no score yet/s,
  );

  const interrupted = await runWithPage((_, child) => {
    child.kill("SIGINT");
    return createGate().opened;
  });
  await expectText(interrupted.page, ".top-bar .pill").toBe("Interrupted · 1 of 2");

  const { page, stdout } = await runWithPage(() => answer);
  await expectText(page, ".top-bar .pill").toBe("Ended · 2 of 2");
  await expectText(page, ".progress").toContain("done, 1 of them earlier");
  await expectText(page, ".progress").toContain(`${/^\s*cost\s+(.*)$/m.exec(stdout)[1]} cost of the run`);

  await page.getByRole("link", { name: "Open the run" }).click();
  await expectText(page, ".legend").toMatch(/^\s*2 passed$/);
  await page.getByLabel("The score that decides").selectOption("plus");
  await expectText(page, ".legend").toMatch(/1 passed\s*1 failed/);
});

test("scored files of the same name are told apart, and --name names a run", async () => {
  const cwd = createTemporaryDirectory();
  const flags = writeFunctionDataset(cwd);
  for (const [directory, nameFlags] of [
    ["first", []],
    ["second", ["--name", "tuned"]],
  ]) {
    mkdirSync(join(cwd, directory));
    writeJsonl(
      join(cwd, directory, "samples.jsonl"),
      [0, 1].map((index) => ({ task_id: `HumanEval/${index}`, completion: `    return x # ${directory}` })),
    );
    const result = await runProctor(["score", "humaneval", `${directory}/samples.jsonl`, ...flags, ...nameFlags], {
      cwd,
    });
    expect(result.exitCode, result.stderr).toBe(0);
  }
  const page = await openPage(await startViewer([], { cwd }));
  await expectTexts(page, ".name b").toEqual(["tuned", "first/samples"]);
  await expectText(page, ".name span").toMatch(/second\/samples\.jsonl\n.*first\/samples\.jsonl/);
});
