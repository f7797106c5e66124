import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startEngine } from "./engine.ts";

export default async function setUpTestEnvironment(project) {
  const engine = await startEngine();
  if (!engine && process.env.CI) throw new Error("In CI no backend may be skipped. Run the tests as root.");
  if (!engine) console.warn("The Docker tests are skipped: only root can start the private engine.");
  const temporaryDirectory = mkdtempSync(join(tmpdir(), "proctor-tests-"));
  project.provide("engine", engine?.address ?? null);
  project.provide("scratch", temporaryDirectory);
  return async () => {
    await engine?.stop();
    rmSync(temporaryDirectory, { recursive: true, force: true });
  };
}
