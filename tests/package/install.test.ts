import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { COMMANDS } from "../../orchestrator/cli/command-list.ts";
import { resolvePackagePath, VERSION } from "../../orchestrator/platform/package.ts";
import { DOUBLE } from "../humaneval/fixture.ts";
import { startModelServer } from "../support/model-server.ts";
import { writeJsonl } from "../support/repository.ts";
import { ML_BENCH_ROW, NPM_RELEASE, SWE_BENCH_ROW } from "../support/stand-in-data.ts";

const { version: PYPI_AGENT_VERSION } = parse(
  readFileSync(resolvePackagePath("configs/agents/mini-swe-agent.yaml"), "utf8"),
);
const PYPI_PAGE = `<a href="mini_swe_agent-${PYPI_AGENT_VERSION}-py3-none-any.whl#sha256=0">wheel</a>`;
const NOBODY_ID = 65534;
const USERS = [
  ["its owner", {}],
  ...(process.getuid() === 0 ? [["another user", { uid: NOBODY_ID, gid: NOBODY_ID }]] : []),
];

// Other users cannot access the default temporary directory of the tests.
const root = mkdtempSync(join(tmpdir(), "proctor package-"));
const source = join(root, "source");
const url = `git+file://${encodeURI(root)}/source`;
const runNpm = (cwd, ...args) => execa("npm", [...args, "--no-audit", "--no-fund", "--prefer-offline"], { cwd });

beforeAll(async () => {
  chmodSync(root, 0o755);
  const listed = await execa("git", ["ls-files", "-z", "-co", "--exclude-standard"], { cwd: resolvePackagePath(".") });
  for (const file of listed.stdout.split("\0").filter((name) => name && existsSync(resolvePackagePath(name))))
    cpSync(resolvePackagePath(file), join(source, file));
  const runGit = (...args) =>
    execa("git", ["-c", "user.name=test", "-c", "user.email=test@invalid", ...args], { cwd: source });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Everything"]]) await runGit(...args);
});
afterAll(() => rmSync(root, { recursive: true, force: true }));

/** Each installs Proctor under `directory` and returns the executable's path. */
const INSTALLERS = {
  "npm pack's tarball": async (directory) => {
    const [{ filename }] = JSON.parse((await runNpm(directory, "pack", url, "--json")).stdout);
    await runNpm(directory, "install", "--global", "--prefix", directory, "--ignore-scripts", `./${filename}`);
    return join(directory, "bin/proctor");
  },
  "a git URL": async (directory) => {
    writeFileSync(join(directory, "package.json"), "{}");
    await runNpm(directory, "install", url);
    return join(directory, "node_modules/.bin/proctor");
  },
};

describe.each(Object.keys(INSTALLERS))("installed from %s", (installer) => {
  let command = "";
  beforeAll(async () => {
    const directory = join(root, installer.replace(/\W/g, "-"));
    mkdirSync(directory);
    command = await INSTALLERS[installer](directory);
  });

  function createCommandRunner(user = {}, variables = {}) {
    const cwd = mkdtempSync(join(root, "work-"));
    if (user.uid) chownSync(cwd, user.uid, user.gid);
    const env = { PATH: process.env.PATH, HOME: cwd, DOCKER_HOST: `unix://${cwd}/none.sock`, ...variables };
    const runProgram = (program, ...args) => execa(program, args, { cwd, env, extendEnv: false, ...user });
    const runInstalledProctor = (...args) => runProgram(command, ...args);
    const runJsonCommand = async (line) => JSON.parse((await runInstalledProctor(...line.split(" "), "--json")).stdout);
    return { cwd, runProgram, runInstalledProctor, runJsonCommand };
  }

  const getInstalledPath = (path) => join(realpathSync(command), "../../..", path);

  test("it has the package's version, and every command loads", async () => {
    const { runInstalledProctor } = createCommandRunner();
    expect((await runInstalledProctor("--version")).stdout).toBe(VERSION);
    for (const name of Object.keys(COMMANDS))
      expect((await runInstalledProctor(name, "--help")).stdout).toContain(`Usage: proctor ${name}`);
  });

  test("it has every configuration, image recipe, example and page, and the changelog", async () => {
    const paths = ["configs", "sandbox-images", "examples", "docs", "CHANGELOG.md"];
    const files = (await execa("git", ["ls-files", "-z", ...paths], { cwd: source })).stdout
      .split("\0")
      .filter(Boolean);
    expect(files).toEqual(
      expect.arrayContaining([
        "configs/job.schema.json",
        "configs/agents/codex.yaml",
        "sandbox-images/ml-bench/recipes.yaml",
      ]),
    );
    expect(files.filter((path) => !existsSync(getInstalledPath(path)))).toEqual([]);
  });

  test("a job runs, and the report commands read its runs", async () => {
    const { cwd, runJsonCommand } = createCommandRunner();
    const job = { benchmark: "ml-bench", split: "demo", limit: 1, out: "study", matrix: { agent: ["oracle", "nop"] } };
    writeFileSync(join(cwd, "job.json"), JSON.stringify(job));
    const { runs } = await runJsonCommand("job job.json");
    expect(runs.map(({ metrics }) => metrics.success.passed)).toEqual([1, 0]);
    const [oraclePath, nopPath] = runs.map(({ path }) => relative(cwd, resolve(cwd, path)));
    expect((await runJsonCommand("summarize study")).runs).toHaveLength(2);
    expect(await runJsonCommand(`compare ${oraclePath} ${nopPath}`)).toMatchObject({ metric: { name: "success" } });
    expect(await runJsonCommand(`analyze ${nopPath}`)).toMatchObject({ failed: 1 });
    expect((await runJsonCommand(`replay ${oraclePath}`)).metrics.success.passed).toBe(1);
    await runJsonCommand("export study --format html --out report.html");
    expect(readFileSync(join(cwd, "report.html"), "utf8")).toContain("<title>");
  });

  test.for(["codeact", "claude-code", "codex", "opencode", "mini-swe-agent"])(
    "it plans SWE-bench for %s",
    async (agent) => {
      using registry = await startModelServer((_, { url }) => ({
        body: url.startsWith("/simple/") ? PYPI_PAGE : NPM_RELEASE,
      }));
      const { cwd, runJsonCommand } = createCommandRunner(
        {},
        { npm_config_registry: registry.origin, PIP_INDEX_URL: `${registry.origin}/simple` },
      );
      writeJsonl(join(cwd, "rows.jsonl"), [SWE_BENCH_ROW]);
      const model = agent === "codex" ? "gpt-6-luna" : "claude-sonnet-5-5";
      const preview = await runJsonCommand(
        `run swe-bench --dataset rows.jsonl --agent ${agent} --model ${model} --dry-run`,
      );
      expect(preview).toMatchObject({ dry_run: true, instances: 1 });
    },
  );

  test("it plans ML-Bench with an image recipe for each repository", async () => {
    const { cwd, runJsonCommand } = createCommandRunner();
    writeJsonl(join(cwd, "rows.jsonl"), [ML_BENCH_ROW]);
    const preview = await runJsonCommand(
      "run ml-bench --dataset rows.jsonl --environment repository --model gpt-6-luna --dry-run",
    );
    expect(preview).toMatchObject({ dry_run: true, instances: 1 });
  });

  test("a program imports the library, and steps through an environment", async () => {
    const { cwd, runProgram } = createCommandRunner();
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(getInstalledPath("."), join(cwd, "node_modules/proctor"));
    writeFileSync(
      join(cwd, "train.mjs"),
      `import { createEnvironment } from "proctor";
      await using environment = await createEnvironment("ml-bench", { split: "demo", limit: 1 });
      await environment.reset(environment.keys[0]);
      await environment.step({ action: "run", args: { command: "echo true > run.sh" } });
      console.log(JSON.stringify(await environment.step({ action: "finish" })));`,
    );
    const step = JSON.parse((await runProgram("node", "train.mjs")).stdout);
    expect(step).toMatchObject({ done: true, score: { metrics: { success: 1, verified: 0 } } });
  });

  test.each(USERS)("%s runs the demo, scores samples and opens the viewer", async (_, user) => {
    const { cwd, runInstalledProctor } = createCommandRunner(user);
    const demo = JSON.parse(
      (await runInstalledProctor("run", "ml-bench", "--split", "demo", "--model", "demo", "--json")).stdout,
    );
    expect(demo.metrics).toMatchObject({ success: { passed: 4 }, verified: { passed: 3 } });

    writeFileSync(join(cwd, "tasks.jsonl"), DOUBLE);
    const solution = "Here:\n```python\ndef double(x):\n    return x + x\n```";
    writeJsonl(join(cwd, "samples.jsonl"), [{ task_id: "Small/0", solution }]);
    const scored = await runInstalledProctor(
      "score",
      "humaneval",
      "samples.jsonl",
      "--dataset",
      "tasks.jsonl",
      "--json",
    );
    expect(JSON.parse(scored.stdout).metrics.plus).toMatchObject({ passed: 1, total: 1 });

    const viewer = runInstalledProctor("view", "--port", "0", "--json");
    onTestFinished(() => viewer.kill() && viewer.catch(() => {}));
    const [printed] = await once(viewer.stdout, "data");
    const address = new URL(JSON.parse(printed).url);
    expect(await (await fetch(address)).text()).toContain("<title>");
    address.pathname = "/api/runs";
    expect(await (await fetch(address)).text()).toMatch(/(?=.*humaneval)(?=.*ml-bench)/);
  });
});
