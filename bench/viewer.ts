import { rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { Browser, Page } from "playwright-core";
import { waitForPrintedUrl } from "../tests/support/address.ts";
import { launchBrowser } from "../tests/support/browser.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
  PROCTOR,
} from "./measure.ts";
import { createProctorRecordFactory, writeRecords } from "./records.ts";

const ROUNDS = 3;
const INSTANCES = 10_000;
const STEPS = 1000;

/** Scrolls 100 pixels per frame, about six screens per second, and returns each frame's duration. */
const SCROLL_SCRIPT = `(async () => {
  const times = [];
  for (let frame = 0; frame <= 600; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    scrollBy(0, 100);
  }
  return times.slice(1).map((time, at) => time - times[at]);
})()`;

function writeRun(bench: BenchContext, count: number, createRecord: (id: number) => unknown): string {
  const file = join(bench.temporaryDirectory, "viewed.jsonl");
  writeRecords(file, createRecord, { count });
  return file;
}

/** Returns the median of each timing. Every round uses a new server with an empty cache, and a new tab. */
async function measureViewerRounds(
  bench: BenchContext,
  browser: Browser,
  file: string,
  measurePage: (page: Page, address: string) => Promise<Record<string, number>>,
): Promise<Measurement[]> {
  const rounds: Record<string, number>[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    await using page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    page.setDefaultTimeout(300_000);
    const env = { ...bench.env, PROCTOR_CACHE: createBenchDirectory(bench) };
    const server = execa("node", [PROCTOR, "view", file, "--port", "0"], { env, extendEnv: false, reject: false });
    try {
      rounds.push(await measurePage(page, await waitForPrintedUrl(server)));
    } finally {
      server.kill("SIGINT");
      await server;
    }
  }
  rmSync(file);
  return Object.keys(rounds[0] ?? {}).map((label) => {
    return { label, unit: "ms", ours: computeMedian(rounds.map((timings) => timings[label] ?? 0)), peers: {} };
  });
}

/** Returns the time until `selector` matches. It polls on every frame, whereas a locator would back off. */
function timeElementVisibility(page: Page, selector: string, runAction: () => Promise<unknown>): Promise<number> {
  return measureMilliseconds(async () => {
    await runAction();
    await page.waitForFunction((targetSelector) => document.querySelector(targetSelector) !== null, selector);
  });
}

function measureLargeRun(
  bench: BenchContext,
  browser: Browser,
  steps: number,
  instances: number,
): Promise<Measurement[]> {
  const file = writeRun(bench, instances, createProctorRecordFactory(steps, 1000));
  const size = `${instances.toLocaleString("en")} instances of ${steps} steps`;
  return measureViewerRounds(bench, browser, file, async (page, address) => ({
    [`view: open a run of ${size}`]: await timeElementVisibility(page, ".score", () =>
      page.goto(address, { waitUntil: "commit" }),
    ),
    [`view: list those ${size}`]: await timeElementVisibility(page, ".row", () => page.keyboard.press("2")),
  }));
}

function measureLongTrajectory(bench: BenchContext, browser: Browser): Promise<Measurement[]> {
  const record = createProctorRecordFactory(10, 1000)(0);
  const history = Array.from({ length: STEPS }, (_, step) => record.history[1 + (step % 10)]);
  const file = writeRun(bench, 1, () => ({ ...record, history, steps: STEPS }));
  return measureViewerRounds(bench, browser, file, async (page, address) => {
    const openMs = await timeElementVisibility(page, `[data-step="${STEPS - 1}"]`, () =>
      page.goto(address, { waitUntil: "commit" }),
    );
    const frames = (await page.evaluate<number[]>(SCROLL_SCRIPT)).sort((a, b) => a - b);
    return {
      "view: open a trajectory of 1,000 steps": openMs,
      "view: a frame while it scrolls, median": computeMedian(frames),
      "view: a frame while it scrolls, 99th percentile": frames[Math.floor(frames.length * 0.99)] ?? 0,
    };
  });
}

async function measureViewer(bench: BenchContext, instances = INSTANCES): Promise<Measurement[]> {
  await using browser = await launchBrowser();
  return [
    ...(await measureLargeRun(bench, browser, 3, instances)),
    ...(await measureLargeRun(bench, browser, 30, instances)),
    ...(await measureLongTrajectory(bench, browser)),
  ];
}

export const viewerSuites = { viewer: measureViewer };
