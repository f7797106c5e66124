import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";

const TUTORIAL = readFileSync(resolvePackagePath("docs/tutorial.md"), "utf8");
const DOCUMENTED_URL = "http://127.0.0.1:8765/v1";

function listBlocks(language) {
  return [...TUTORIAL.matchAll(/^```(\w+)\n(.*?)^```/gms)].flatMap(([, name, block]) =>
    name === language ? block : [],
  );
}

/** Starts the tutorial's server on a free port, and returns its URL. */
async function startMockServer() {
  const server = execa("node", [resolvePackagePath("examples/tutorial/mock-server.mjs"), "0"], { reject: false });
  onTestFinished(() => server.kill());
  const [message] = await once(server.stdout, "data");
  return String(message).match(/http:\S+/)[0];
}

test("the tutorial's commands print the output that it shows", async () => {
  const cwd = createTemporaryDirectory();
  writeFileSync(join(cwd, "models.yaml"), listBlocks("yaml")[0].replaceAll(DOCUMENTED_URL, await startMockServer()));
  const commands = listBlocks("sh")
    .flatMap((block) => block.split("\n"))
    .map((line) => line.replace("make demo", "proctor run ml-bench --split demo --model demo"))
    .filter((line) => /^proctor (analyze|run ml-bench(?!.*--dry-run)|compare outputs\/model-a)/.test(line));
  let output = "";
  for (const command of commands) {
    const args = command.split(" ").slice(1);
    const backendFlags = args[0] === "run" ? ["--sandbox", "bubblewrap"] : [];
    const { exitCode, stdout, stderr } = await runProctor([...args, ...backendFlags], { cwd });
    expect(exitCode, stderr).toBe(0);
    output += `${stderr}\n${stdout}\n`;
  }
  for (const line of listBlocks("text").flatMap((block) => block.split("\n"))) expect(output).toContain(line);
});
