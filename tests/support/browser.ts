import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function findBrowser(program: string, variable: string): string {
  const candidatePaths = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, program));
  const executablePath = process.env[variable] ?? candidatePaths.find((path) => existsSync(path));
  if (!executablePath) throw new Error(`The viewer's tests need ${program} on PATH, or ${variable}.`);
  return executablePath;
}

/** Launches the system's Chromium in headless mode. `PROCTOR_TEST_BROWSER` overrides the executable. */
export function launchBrowser() {
  const executablePath = findBrowser("chromium", "PROCTOR_TEST_BROWSER");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
