import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { vi } from "vitest";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { buildTestEnvironment, createTemporaryDirectory, MAIN } from "../support/proctor.ts";

const STARTUP_TIMEOUT_MS = 180_000;

/** A bash session in a directory that resembles a checkout. Its network has only the services of mock-services.ts. */
export class PageShell {
  directory = createTemporaryDirectory();
  #stateDirectory = createTemporaryDirectory();
  #commandCount = 0;
  #subprocess;
  #statusLines;

  constructor(fixtureDirectory) {
    const home = this.#stateDirectory;
    for (const name of ["examples", "Makefile", "dist", "scripts"])
      symlinkSync(resolvePackagePath(name), join(this.directory, name));
    mkdirSync(join(this.directory, "node_modules"));
    symlinkSync(resolvePackagePath("."), join(this.directory, "node_modules/proctor"));
    symlinkSync(MAIN, join(home, "proctor"));
    cpSync(join(fixtureDirectory, "cache"), join(home, ".cache/proctor"), { recursive: true });
    const env = buildTestEnvironment({
      PATH: `${home}:${process.env.PATH}`,
      HOME: home,
      DOCKER_HOST: `unix://${home}/none.sock`,
      OPENAI_API_KEY: "made-up-openai-key",
      ANTHROPIC_API_KEY: "made-up-anthropic-key",
    });
    const services = ["node", resolvePackagePath("tests/docs/mock-services.ts"), fixtureDirectory];
    this.#subprocess = execa("bwrap", ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", ...services], {
      ...{ cwd: this.directory, env, extendEnv: false, reject: false, buffer: false },
      // Its process group also holds the page's background jobs.
      detached: true,
      stderr: "inherit",
    });
    this.#statusLines = createInterface({ input: this.#subprocess.stdout })[Symbol.asyncIterator]();
    // `-o build` prevents make from rebuilding the code that other tests are running.
    this.#subprocess.stdin.write('make() { command make -s -o build "$@"; }\n');
  }

  /** For a command that ends in `&`, it waits for the first line of output, as a reader would. */
  async runCommand(command) {
    const scriptPath = join(this.#stateDirectory, `command-${this.#commandCount++}`);
    writeFileSync(scriptPath, `${command}\n`);
    this.#subprocess.stdin.write(`source '${scriptPath}' </dev/null &>'${scriptPath}.log'; echo $?\n`);
    const { value: status } = await this.#statusLines.next();
    const readOutput = () => readFileSync(`${scriptPath}.log`, "utf8");
    if (command.endsWith("&")) await vi.waitUntil(() => readOutput().includes("\n"), STARTUP_TIMEOUT_MS);
    return { exitCode: Number(status), output: readOutput() };
  }

  async close() {
    process.kill(-this.#subprocess.pid, "SIGKILL");
    await this.#subprocess;
  }
}
