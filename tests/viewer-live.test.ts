import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { waitForPrintedUrl } from "./support/address.ts";
import {
  createBashResponse,
  createToolCallResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createGate, createMlBenchFixture, getTaskNumber, SOLUTION } from "./support/tasks.ts";
import { expectText, expectTexts, setUpBrowser } from "./support/viewer.ts";

const openPage = setUpBrowser();

test("a page follows a run from its start to its score, and keeps the results when the command has ended", async () => {
  const { run } = createMlBenchFixture(2);
  // The sandbox user cannot access the tests' private temporary directory.
  const shared = mkdtempSync(join(tmpdir(), "proctor-signal-"));
  chmodSync(shared, 0o755);
  onTestFinished(() => rmSync(shared, { recursive: true }));
  const pageLoaded = createGate();
  const lastStep = createGate();
  // The command cannot exit until the page has displayed its output, which proves that the output was streamed.
  const streamingResponse = createBashResponse(
    `printf '\\033[32m<b>epoch\\033[0m %s\\n' $((6*7)); until [ -e ${shared}/seen ]; do sleep 0.05; done`,
  );
  const respondWithSolutionSteps = respondByTurn(
    streamingResponse,
    createToolCallResponse(["str_replace_editor", { command: "create", path: "run.sh", file_text: SOLUTION }]),
  );
  using server = await startModelServer(async (body) => {
    await pageLoaded.opened;
    if (getTaskNumber(body) === 1) return respondWithSolutionSteps(body);
    if (getTurnIndex(body) === 1) await lastStep.opened;
    return respondByTurn(createBashResponse("echo 'exit 3' > run.sh"))(body);
  });
  const child = run(server, ["--serve", "0", "--workers", "2", "--mount", shared]);
  onTestFinished(() => void child.kill());
  const page = await openPage(await waitForPrintedUrl(child));
  await expectText(page, ".progress").toContain("0 of 2");
  await expectTexts(page, ".worker .pill").toEqual(["Working", "Working"]);
  pageLoaded.open();

  await expectText(page, ".worker .stream").toContain("<b>epoch 42");
  await page.reload();
  await expectText(page, ".worker .stream").toContain("<b>epoch 42");
  await page.locator(".worker", { hasText: "epoch" }).click();
  await expectTexts(page, ".step h3").toEqual(["Task", "Shell"]);
  await expectText(page, ".following").toBe("<b>epoch 42");
  writeFileSync(join(shared, "seen"), "");
  await expectText(page, ".evidence").toContain(SOLUTION.trim());
  await expectTexts(page, ".step .line.added").toEqual([`+${SOLUTION.trim()}`]);

  await page.locator(".top-bar .pill").click();
  await expectText(page, ".progress").toContain("1 of 2");
  await expectText(page, "[aria-label=success] .figure").toBe("100.0%1 of 1");
  lastStep.open();
  const { exitCode, stdout } = await child;
  expect([exitCode, JSON.parse(stdout).metrics.success.value]).toEqual([0, 0.5]);
  await expectText(page, ".top-bar .pill").toBe("Ended · 2 of 2");
  await expectText(page, "[aria-label=success] .figure").toBe("50.0%1 of 2");
  await page.locator(".result:has(.failed)").click();
  await expectText(page, ".evidence .tag").toBe("exit 3");
});

test("a page reports when its command is killed", async () => {
  const never = createGate();
  using server = await startModelServer(() => never.opened);
  const child = createMlBenchFixture(1).run(server, ["--serve", "0"]);
  onTestFinished(() => void child.kill());
  const page = await openPage(await waitForPrintedUrl(child));
  await expectTexts(page, ".worker .pill").toEqual(["Working"]);
  child.kill("SIGKILL");
  await expectText(page, "[role=alert]").toContain("The command does not answer");
});
