import { cpSync, existsSync } from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { readAgentDefinition } from "../../agents/installed/definition.ts";
import { readTask } from "../../orchestrator/benchmarks/tasks/dataset.ts";
import { parseAllowedVariables } from "../../orchestrator/benchmarks/tasks/variables.ts";
import { resolveModel } from "../../orchestrator/model/config/resolve-model.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { readSettings } from "../../orchestrator/sandbox/backends/kubernetes/settings.ts";
import { actionSchema } from "../../orchestrator/trajectory/events.ts";
import { createTestHost, ENGINE } from "../support/proctor.ts";
import { writeFiles } from "./fixtures.ts";
import { splitCommands } from "./pages.ts";

const appendDryRun = (command) => `${command} ${command.startsWith("make") ? "DRY_RUN=1" : "--dry-run"}`;

/** The exceptions to "a command runs as written and exits with 0". The first rule that matches applies. */
const COMMAND_RULES = [
  {
    reason: "it runs the tests or the benchmarks",
    pattern: /^make (test|bench|lint|soak|conformance)\b/,
    isSkipped: true,
  },
  { reason: "it needs a cluster", pattern: /^kubectl /, isSkipped: true },
  { reason: "it needs a cluster", pattern: /^proctor run .*--kubernetes /, expectedError: /There is no kubeconfig/ },
  {
    reason: "it builds ML-Bench's images, and has no dry run",
    pattern: /^proctor validate ml-bench --environment repository/,
    expectedError: /Docker/,
  },
  {
    reason: "it downloads a third-party agent",
    pattern: /(--agent |AGENT=)(claude-code|codex|opencode|mini-swe-agent|\S+\.yaml)/,
    rewriteCommand: appendDryRun,
  },
  {
    reason: "it needs the benchmark's images, repositories or GPUs",
    pattern:
      /^proctor run (swe-bench|ml-bench(?!.* --split demo))|^make infer .*(BENCH=swe-bench|SPLIT=(quarter|full))/,
    rewriteCommand: appendDryRun,
  },
  {
    reason: "task directories need Docker, which the tests have only as root",
    pattern: /^proctor (run|validate) tasks --dataset examples\/tasks\b/,
    isSkipped: !ENGINE,
    // PROCTOR_BASE_IMAGE applies to the example tasks only at their path in the package.
    rewriteCommand: (command) =>
      `DOCKER_HOST=${ENGINE} ${command.replace("examples/tasks", `'${resolvePackagePath("examples/tasks")}'`)}`,
  },
  {
    reason: "it serves until it is interrupted",
    pattern: /^proctor view\b/,
    rewriteCommand: (command) => `${command} &`,
    expectedOutput: /^Viewer: http/,
  },
];

async function checkCommand(shell, command) {
  const rule = COMMAND_RULES.find(({ pattern }) => pattern.test(command)) ?? {};
  if (rule.isSkipped) return;
  const { exitCode, output } = await shell.runCommand(rule.rewriteCommand?.(command) ?? command);
  const message = `${command}\n${output}`;
  expect(exitCode, message).toBe(rule.expectedError ? 2 : 0);
  const expectedOutput = rule.expectedError ?? rule.expectedOutput;
  if (expectedOutput) expect(output, message).toMatch(expectedOutput);
}

async function checkModelsFile({ path, code, language }) {
  const names =
    language === "toml"
      ? [...code.matchAll(/^\[(llm.*)\]/gm)].map(([, name]) => name)
      : Object.keys(parse(code).models);
  expect(names).not.toEqual([]);
  const env = new Proxy({}, { get: (_, name) => (name.endsWith("_BASE_URL") ? undefined : "made-up-key") });
  for (const name of names) await resolveModel({ name, configFile: path }, env);
}

/** The task files of one page accumulate in a copy of an example task. */
async function checkTaskFile({ fileName, code }, shell) {
  const directory = join(shell.directory, "documented-task");
  if (!existsSync(directory)) cpSync(resolvePackagePath("examples/tasks/fix-softmax"), directory, { recursive: true });
  writeFiles(directory, { [fileName]: code });
  const { unknownKeys } = await readTask(directory, directory, parseAllowedVariables("", createTestHost()));
  expect(unknownKeys).toEqual([]);
}

function getModuleCommand({ fileName, code }) {
  if (code.includes("export default defineBenchmark")) return `proctor validate ./${fileName} --strict`;
  if (!code.includes("export default defineAgent")) return `node ${fileName}`;
  return `proctor run ml-bench --split demo --limit 1 --model gpt-6-luna --agent ./${fileName}`;
}

/** The check of each kind of file, by a pattern for its name. */
const FILE_CHECKS = [
  [/^(models\.yaml|config\.toml)$/, checkModelsFile],
  [/^(task\.toml|docker-compose\.yaml)$/, checkTaskFile],
  [/^cluster\.yaml$/, ({ path }) => readSettings(path)],
  [/agent\.yaml$/, ({ path }) => readAgentDefinition(path)],
  [/^job\.yaml$/, (_, shell) => checkCommand(shell, "proctor job job.yaml --dry-run")],
  [
    /^attributes\.yaml$/,
    (_, shell) => checkCommand(shell, "proctor score bias my_function.py --attributes attributes.yaml"),
  ],
  [/\.m?js$/, (block, shell) => checkCommand(shell, getModuleCommand(block))],
];

async function checkFileBlock(block, shell) {
  const { fileName = "", code } = block;
  const [, checkFile] = FILE_CHECKS.find(([pattern]) => pattern.test(basename(fileName))) ?? [];
  if (!checkFile) throw new Error(`This block's first line is no comment with a file name in FILE_CHECKS:\n${code}`);
  writeFiles(shell.directory, { [fileName]: code });
  await checkFile({ ...block, path: join(shell.directory, fileName) }, shell);
}

function checkJson(text) {
  const value = JSON.parse(text);
  if ("action" in value) actionSchema.parse(value);
}

/** Runs or validates a block. Only `text`, which holds output, is not checked. */
export async function checkBlock(block, shell) {
  const { language, code } = block;
  if (language === "sh") for (const command of splitCommands(code)) await checkCommand(shell, command);
  else if (["js", "yaml", "toml"].includes(language)) await checkFileBlock(block, shell);
  else if (language === "json") checkJson(code);
  else if (language === "jsonl") code.trimEnd().split("\n").forEach(checkJson);
  else if (language !== "text") throw new Error(`A block has the language "${language}", which has no check:\n${code}`);
}
