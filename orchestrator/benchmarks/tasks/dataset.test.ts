import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { createTaskConfig, writeTaskDirectories } from "../../../tests/support/task-directories.ts";
import { InputError } from "../../platform/errors.ts";
import { getSandboxDemand } from "../../run/sandbox-demand.ts";
import { listRequests } from "../../sandbox/provisioning/request.ts";
import { tasks } from "./index.ts";

const loadSuite = (dataset, benchmarkOptions = {}, env = {}) =>
  tasks.loadDataset({ dataset, benchmarkOptions }, createTestHost(env));
const getRequests = (dataset, instances = dataset.instances) =>
  listRequests(getSandboxDemand({ dataset, sandbox: {} }, instances));
const getInstanceKeys = (suite) => suite.instances.map(({ key }) => key);

async function getLoadError(dataset, benchmarkOptions?) {
  const suite = await loadSuite(dataset, benchmarkOptions);
  try {
    getRequests(suite);
  } catch (error) {
    expect(error).toBeInstanceOf(InputError);
    return error.message;
  }
}

test("finds tasks at any depth, and accepts a single task directory", async () => {
  const dataset = writeTaskDirectories({ b: {}, "group/a": {}, ".git/c": {} });
  symlinkSync(join(writeTaskDirectories({ linked: {} }), "linked"), join(dataset, "linked"));
  const suite = await loadSuite(dataset);
  expect(getInstanceKeys(suite)).toEqual(["b", "group/a", "linked"]);
  expect(getRequests(suite)).toHaveLength(3);
  expect(getInstanceKeys(await loadSuite(`${join(dataset, "b")}/`))).toEqual(["b"]);
  await expect(loadSuite(createTemporaryDirectory())).rejects.toThrow(/no directory in .* has a task.toml/);
  await expect(loadSuite(join(dataset, "b/task.toml"))).rejects.toThrow(/is a file/);
  await expect(loadSuite(undefined)).rejects.toThrow(/--dataset/);
});

test("strips leading canary lines, and ignores a BOM, CRLF and .DS_Store", async () => {
  const instruction = "<!-- A CANARY -->\n# canary GUID\n\n\n# Feed the bird\n# The canary is hungry.\n";
  const convertToWindowsText = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
  const clean = await loadSuite(writeTaskDirectories({ a: { "instruction.md": instruction } }));
  const windowsSuite = await loadSuite(
    writeTaskDirectories({
      a: {
        "instruction.md": convertToWindowsText(instruction),
        "task.toml": convertToWindowsText(createTaskConfig()),
        "tests/.DS_Store": "x",
      },
    }),
  );
  expect(clean.instances[0].task.instruction).toBe("# Feed the bird\n# The canary is hungry.\n");
  expect(windowsSuite.settings).toEqual(clean.settings);
});

test.each(["instruction.md", "tests/data", "solution/solve.sh", "environment/data"])(
  "the dataset's hash covers %s",
  async (path) => {
    const computeDatasetHash = async (files) =>
      (await loadSuite(writeTaskDirectories({ a: files }))).settings.dataset_hash;
    expect(await computeDatasetHash({ [path]: "one" })).not.toBe(await computeDatasetHash({ [path]: "two" }));
  },
);

test("declares each task's sandbox requirements, including those in legacy keys", async () => {
  const dataset = writeTaskDirectories({
    new: {
      "task.toml": createTaskConfig('cpus = 2\nmemory_mb = 256\ngpus = 2\ngpu_types = ["H100"]\nmcp_servers = []'),
    },
    old: {
      "task.toml":
        'version = "1.0"\n[agent]\nuser = 1000\ntimeout_sec = 1.5\n[environment]\nmemory = "2G"\nstorage = "512M"',
      "environment/Dockerfile": "FROM x",
    },
    sealed: { "task.toml": '[environment]\ndocker_image = "y"\nallow_internet = false', "environment/Dockerfile": "" },
  });
  const suite = await loadSuite(dataset);
  expect(getRequests(suite)).toMatchObject([
    { name: "new", cpus: 2, memoryBytes: 2 ** 28, gpus: 2, gpuTypes: ["H100"], internet: false },
    {
      ...{ name: "old", user: "1000", memoryBytes: 2 ** 31, diskBytes: 2 ** 29, gpus: 0, internet: true },
      image: { buildDirectory: join(dataset, "old/environment"), timeoutMs: 600_000 },
    },
    { name: "sealed", image: { name: "y" }, internet: false },
  ]);
  expect(suite.instances.map(({ agentTimeoutMs }) => agentTimeoutMs)).toEqual([undefined, 1500, undefined]);
});

const createConfigFile = (environmentLines, topLevelLines) => ({
  "task.toml": createTaskConfig(environmentLines, topLevelLines),
});
test.each([
  [createConfigFile('[[environment.mcp_servers]]\nname = "x"'), 'the transport "sse" needs a url'],
  [createConfigFile('[[environment.mcp_servers]]\nname = "x"\ntransport = "stdio"'), "needs a command"],
  [
    createConfigFile(
      `[[environment.mcp_servers]]\nname = "x"\nurl = "http://x"\nheaders = { Key = "Bearer \${TOKEN}" }`,
    ),
    "--allow-env TOKEN",
  ],
  [createConfigFile('[environment.tpu]\ntype = "v4"'), '"environment.tpu"'],
  [createConfigFile('os = "windows"'), '"environment.os"'],
  [createConfigFile('[[steps]]\nname = "one"'), "steps/one/instruction.md"],
  [createConfigFile('[[steps]]\nname = "../a"'), '"steps.0.name"'],
  [createConfigFile('[[steps]]\nname = "a"\n[[steps]]\nname = "a"'), "expected distinct names"],
  [createConfigFile("[agent]\ntimeout = 5"), 'unknown key "agent.timeout"'],
  [{ "tests/.harborignore": "*.sh" }, "test.sh is excluded by .harborignore"],
  [
    createConfigFile('[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.example:443"]'),
    '"agent.allowed_hosts.0"',
  ],
  [createConfigFile('[verifier]\nallowed_hosts = ["a.example"]'), '"verifier.allowed_hosts"'],
  [createConfigFile('[[verifier.collect]]\ncommand = "x"\nservice = "db"'), '"verifier.collect" names the service db'],
  [createConfigFile("", 'artifacts = [{ source = "/a", service = "db" }]'), '"artifacts" names the service db'],
  [createConfigFile("", 'artifacts = [{ source = "/a", destination = "../../b" }]'), '"artifacts.0.destination"'],
  [createConfigFile("", 'schema_version = "2.0"'), '"schema_version"'],
  [createConfigFile("memroy_mb = 1"), 'unknown key "environment.memroy_mb"'],
  [createConfigFile('memory = "1G"\nmemory_mb = 5'), "contradicts memory_mb"],
  [createConfigFile("cpus = "), "task.toml, line 5"],
  [{ "environment/compose.yml": "services:\n  main: {}" }, "Rename the file to docker-compose.yaml"],
  [{ "task.toml": "" }, "Dockerfile is missing"],
  [{ "task.toml": null }, "task.toml: there is no such file"],
  [{ "task.toml": null, "task.yaml": "" }, "Terminal-Bench 1"],
  [{ "instruction.md": "# canary\n" }, "instruction.md is empty"],
  [{ "tests/test.sh": null }, "test.sh is missing"],
  [{ "tests/test.sh": "#!/bin/bash\r\ntrue\r\n" }, "test.sh has CRLF line endings"],
  [{ "solution/solve.sh": "\uFEFF#!/bin/bash\n" }, "solve.sh has a byte-order mark"],
])("rejects %j with a message that names the cause", async (files, message) => {
  expect(await getLoadError(writeTaskDirectories({ a: files }))).toMatch(message);
});

test("an unknown key gets one notice, and its tasks load", async () => {
  const files = createConfigFile("colour = 1\n[resources]\ncpus = 1", 'author_name = "A"');
  const notices = [];
  const host = { ...createTestHost(), notify: (message) => notices.push(message) };
  const suite = await tasks.loadDataset({ dataset: writeTaskDirectories({ a: files, b: files }) }, host);
  expect(getRequests(suite)).toHaveLength(2);
  expect(notices.sort()).toEqual(
    ["author_name", "environment.colour", "resources"].map(
      (name) => `Ignored the unknown key "${name}" in the task.toml of a, b.`,
    ),
  );
});

test(".harborignore filters the tests and the solution, with the rules of git", async () => {
  const files = {
    "tests/.harborignore": "\uFEFF*.log\r\ncache/\r\n",
    "tests/a.log": "",
    "tests/cache/data": "",
    "tests/kept/.harborignore": "!b.log",
    "tests/kept/b.log": "",
    "solution/.harborignore": "/notes",
    "solution/notes": "",
  };
  const suite = await loadSuite(writeTaskDirectories({ a: files }));
  const [{ tests, solution }] = suite.instances[0].plan.definition.steps;
  expect(tests.map(({ path }) => path)).toEqual(["kept", "kept/b.log", "test.sh"]);
  expect(solution.map(({ path }) => path)).toEqual(["solve.sh"]);
});

test.each([
  ['[verifier]\nenvironment_mode = "separate"', { buildDirectory: expect.stringMatching(/a\/tests$/) }],
  ['[verifier.environment]\ndocker_image = "judge"', { name: "judge" }],
])("only the verifier's own docker_image takes precedence over tests/Dockerfile: %j", async (toml, image) => {
  const files = { ...createConfigFile(toml), "tests/Dockerfile": "FROM x", "tests/test.sh": null };
  expect(getRequests(await loadSuite(writeTaskDirectories({ a: files })))[1].image).toMatchObject(image);
});

test("an invalid task fails only a command that selects it", async () => {
  const dataset = writeTaskDirectories({ bad: createConfigFile('os = "windows"'), good: {} });
  const suite = await loadSuite(dataset);
  expect(getRequests(suite, suite.instances.slice(1))).toHaveLength(1);
  const skipping = await loadSuite(dataset, { skipUnsupported: true });
  expect(skipping.instances.map(({ excluded }) => excluded)).toEqual([true, false]);
  expect(skipping.settings).toEqual(suite.settings);
});

test.each([
  ["instruction.md", (file) => file],
  ["tests/test.sh", (file) => file],
  ["tests/data", () => "../../../mine"],
])("rejects %s as a symlink to a file outside the task", async (path, getLinkTarget) => {
  const dataset = writeTaskDirectories({ a: { [path]: null, "tests/other": "" } });
  writeFileSync(join(dataset, "../mine"), "private");
  symlinkSync(getLinkTarget(join(dataset, "../mine")), join(dataset, "a", path));
  expect(await getLoadError(dataset)).toContain(`${path} is a symbolic link to a path outside`);
});

test("passes a host variable to a task only if --allow-env names it", async () => {
  const formatTemplate = (text) => `"$\{${text}}"`;
  const dataset = writeTaskDirectories({
    a: createConfigFile(`[environment.env]\nA = ${formatTemplate("ONE")}\nB = ${formatTemplate("TWO:-usual")}`),
  });
  const loadSandboxEnv = async (allowEnv) =>
    (await loadSuite(dataset, { allowEnv }, { ONE: "1", TWO: "2" })).instances[0].sandbox.env;
  expect(await getLoadError(dataset)).toMatch(/"environment.env.A" asks for your variable ONE.*--allow-env ONE/);
  expect(await getLoadError(dataset, { allowEnv: "ONE" })).toMatch("ONE, which is not set");
  expect(await loadSandboxEnv("ONE")).toEqual({ A: "1", B: "usual" });
  expect(await loadSandboxEnv("ONE, TWO")).toEqual({ A: "1", B: "2" });
  await expect(loadSandboxEnv("ONE=1")).rejects.toThrow("names alone");
});
