import { cpSync, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { checkBlock } from "./docs/block-checks.ts";
import { READER_FILES, writeFiles, writeServiceFixtures } from "./docs/fixtures.ts";
import { PageShell } from "./docs/page-shell.ts";
import { extractBlocks, PAGES, readPage } from "./docs/pages.ts";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";

/** A new user follows these pages with nothing but a checkout. */
const SELF_CONTAINED_PAGES = ["README.md", "docs/tutorial.md"];
const PAGE_TIMEOUT_MS = 900_000;

vi.setConfig({ maxConcurrency: 2 });

describe("examples", () => {
  const fixtureDirectory = createTemporaryDirectory();
  const readerDirectory = createTemporaryDirectory();

  beforeAll(async () => {
    await writeServiceFixtures(fixtureDirectory);
    writeFiles(readerDirectory, READER_FILES);
    const command = "run ml-bench --split demo --model demo --sandbox bubblewrap --out outputs/my-run";
    const { exitCode, stderr } = await runProctor(command.split(" "), { cwd: readerDirectory });
    expect(exitCode, stderr).toBe(0);
    expect(stderr).toMatch(/For a real one:\n +proctor run /);
    const runDirectory = join(readerDirectory, "outputs/my-run");
    for (const path of ["outputs/before", "outputs/after"])
      cpSync(runDirectory, join(readerDirectory, path), { recursive: true });
    for (const path of ["output.jsonl", "openhands/output.jsonl"])
      cpSync(join(runDirectory, "output.jsonl"), join(readerDirectory, path));
  });

  function openShell(onTestFinished) {
    const shell = new PageShell(fixtureDirectory);
    onTestFinished(() => shell.close());
    return shell;
  }

  test.concurrent.for(
    PAGES.filter((page) => extractBlocks(readPage(page)).some(({ language }) => language !== "text")),
  )("of %s work in the order of the page", { timeout: PAGE_TIMEOUT_MS }, async (page, { onTestFinished }) => {
    const shell = openShell(onTestFinished);
    if (!SELF_CONTAINED_PAGES.includes(page)) cpSync(readerDirectory, shell.directory, { recursive: true });
    for (const block of extractBlocks(readPage(page))) await checkBlock(block, shell);
  });

  test.for([
    ["sh", "proctor run humaneval --model gemini-3.5-flash", "GEMINI_API_KEY"],
    ["sh", "proctor run swe-bench --model gpt-6-luna --limt 5", "unknown option"],
    ["yaml", "# models.yaml\nmodels: { lab: { model: m, temprature: 1 } }", "temprature"],
    ["yaml", "max_cost: 5", "file name"],
    ["js", '// example.mjs\nimport { runEverything } from "proctor";', "runEverything"],
    ["", "proctor init", "has no check"],
  ])("fail the test if a %j block is %j", async ([language, code, expectedMessage], { onTestFinished }) => {
    const [block] = extractBlocks(`\`\`\`${language}\n${code}\n\`\`\`\n`);
    await expect(checkBlock(block, openShell(onTestFinished))).rejects.toThrow(expectedMessage);
  });
});

test("every link between pages resolves to a file and a heading", () => {
  const toAnchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const broken = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      const listAnchors = () => [...readPage(target).matchAll(/^#+ (.*)/gm)].map(([, heading]) => toAnchor(heading));
      return existsSync(resolvePackagePath(target)) && (!anchor || listAnchors().includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
