import { renameSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { computeRunId } from "../../orchestrator/viewer/catalog-entry.ts";
import { waitForPrintedUrl } from "./address.ts";
import { launchBrowser } from "./browser.ts";
import { createTemporaryDirectory, runProctor } from "./proctor.ts";

const POLL_OPTIONS = { timeout: 90_000 };

/**
 * Returns a function that opens a page. The test fails if the page throws, violates its Content Security Policy or
 * requests another origin.
 */
export function setUpBrowser() {
  vi.setConfig({ testTimeout: 300_000 });
  let browser: Awaited<ReturnType<typeof launchBrowser>>;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());
  return async (address, options = {}) => {
    const page = await browser.newPage({ reducedMotion: "reduce", ...options });
    const pageErrors = [];
    page.setDefaultTimeout(POLL_OPTIONS.timeout);
    page.on("pageerror", (error) => pageErrors.push(error.stack));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && pageErrors.push(message.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).origin === new URL(address).origin || pageErrors.push(request.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(pageErrors).toEqual([]);
    });
    await page.goto(address);
    return page;
  };
}

/** Returns a polling assertion on the text of each element that matches `selector`. */
export const expectTexts = (page, selector) =>
  expect.poll(() => page.locator(selector).allTextContents(), POLL_OPTIONS);

/** Returns a polling assertion on the concatenated text of the elements that match `selector`. */
export const expectText = (page, selector) =>
  expect.poll(async () => (await page.locator(selector).allTextContents()).join("\n"), POLL_OPTIONS);

/** Starts `proctor view` for the duration of the test, and returns its URL. */
export function startViewer(paths, options) {
  const child = runProctor(["view", ...paths, "--port", "0"], options);
  onTestFinished(async () => {
    child.kill("SIGINT");
    await child;
  });
  return waitForPrintedUrl(child);
}

/**
 * Starts one `proctor view` on an empty directory for the test file. Returns a function that moves a directory
 * into it, and returns the URL of that run's page at `routeSuffix`.
 */
export function setUpSharedViewer() {
  let directory: string;
  let url: string;
  beforeAll(async () => {
    directory = createTemporaryDirectory();
    const child = runProctor(["view", directory, "--port", "0"]);
    url = await waitForPrintedUrl(child);
    return async () => {
      child.kill("SIGINT");
      await child;
    };
  });
  return (runDirectory, routeSuffix = "", recordsFile = "output.jsonl") => {
    const path = join(directory, basename(runDirectory));
    renameSync(runDirectory, path);
    return `${url}#/run/${computeRunId({ file: join(path, recordsFile) })}${routeSuffix}`;
  };
}

/** Exports `path` as HTML, and returns the file's path. */
export async function exportHtml(path, extraFlags = []) {
  const out = join(createTemporaryDirectory(), "report.html");
  const result = await runProctor(["export", path, "--format", "html", "--out", out, ...extraFlags]);
  expect(result.exitCode, result.stderr).toBe(0);
  return out;
}

export const exportHtmlAsUrl = async (path, extraFlags = []) => pathToFileURL(await exportHtml(path, extraFlags)).href;

export function waitUntilInViewport(page, selector) {
  const isInViewport = (target) => {
    const top = document.querySelector(target)?.getBoundingClientRect().top;
    return top >= 0 && top < innerHeight;
  };
  return expect.poll(() => page.evaluate(isInViewport, selector), POLL_OPTIONS).toBe(true);
}
