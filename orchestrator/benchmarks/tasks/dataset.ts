import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { join, resolve } from "node:path";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { ImageSource } from "../../sandbox/backend.ts";
import { type ArchiveEntry, digestEntries } from "../../sandbox/files/archive.ts";
import { assertServicesExist } from "./compose/collect.ts";
import { type ComposeProject, readComposeProject } from "./compose/project.ts";
import type { EnvironmentConfig, TaskConfig } from "./config.ts";
import { CONFIG_FILE, INSTRUCTION_FILE, LEGACY_CONFIG_FILE } from "./find-tasks.ts";
import { type ResolvedStep, readConfig } from "./read-config.ts";
import {
  assertWithinRoots,
  hasEntry,
  listTaskFiles,
  readInstruction,
  readScriptDirectory,
  type ScriptDirectory,
} from "./task-files.ts";
import type { AllowedVariables } from "./variables.ts";

const TASK_ENTRY_NAMES = [CONFIG_FILE, INSTRUCTION_FILE, "environment", "tests", "solution", "steps", "workdir"];

/** The configuration, image and files from which a sandbox is created. */
export interface EnvironmentSource {
  config: EnvironmentConfig;
  image: ImageSource;
  compose?: ComposeProject;
  /** Files to copy into the working directory. */
  files: ArchiveEntry[];
}

/** One instruction with its tests. A task without `[[steps]]` has one. */
export interface StepDefinition {
  path: string;
  config: ResolvedStep;
  instruction: string;
  /** Files to copy into the working directory before the step. */
  files: ArchiveEntry[];
  /** Set if the tests run in a separate sandbox. With `hasOwnImage`, a /tests/test.sh in the image replaces `tests`. */
  verifier?: EnvironmentSource & { hasOwnImage: boolean };
  tests: ArchiveEntry[];
  /** Absent without a solve.sh. */
  solution?: ArchiveEntry[];
}

export interface TaskDefinition {
  path: string;
  config: TaskConfig;
  agent: EnvironmentSource;
  /** At least one. */
  steps: StepDefinition[];
  unknownKeys: string[];
  /** Of all the task's files. */
  hash: string;
  /** Of the instructions, and of what builds and limits the agent's sandbox. */
  inputHash: string;
}

/** The directories that a task and each of its steps may have. */
interface ScriptDirectories {
  tests: ScriptDirectory;
  solution: ScriptDirectory;
}

interface TaskContext extends ScriptDirectories {
  path: string;
  roots: string[];
  agent: EnvironmentSource;
  allowed: AllowedVariables;
}

/** As in Harbor, `docker_image` takes precedence over a Dockerfile. */
async function resolveEnvironment(
  config: EnvironmentConfig,
  { path, entries }: Pick<ScriptDirectory, "path" | "entries">,
  allowed: AllowedVariables,
): Promise<Pick<EnvironmentSource, "image" | "compose"> | undefined> {
  const build = hasEntry(entries, "Dockerfile")
    ? { buildDirectory: resolve(path), timeoutMs: config.build_timeout_sec * 1000 }
    : undefined;
  const defaultImage = config.docker_image ? { name: config.docker_image } : build;
  const compose = await readComposeProject(path, { config, allowed, defaultImage });
  const image = compose?.main.image ?? defaultImage;
  return image && { image, compose };
}

async function readScriptDirectories(path: string, roots: string[]): Promise<ScriptDirectories> {
  await Promise.all(TASK_ENTRY_NAMES.map((name) => assertWithinRoots(roots, join(path, name))));
  return {
    tests: await readScriptDirectory(join(path, "tests"), "test.sh"),
    solution: await readScriptDirectory(join(path, "solution"), "solve.sh"),
  };
}

/** The image is the first of: the step's `docker_image`, its tests/ definition, the task's two, and the agent's. */
async function resolveVerifier(
  { name, verifier: { environment: config }, verifierImages }: ResolvedStep,
  step: ScriptDirectories,
  task: TaskContext,
): Promise<StepDefinition["verifier"]> {
  if (!config) return undefined;
  const resolveInDirectory = (docker_image: string | undefined, { tests }: ScriptDirectories) =>
    resolveEnvironment({ ...config, docker_image }, tests, task.allowed);
  const dedicated =
    (name === undefined ? undefined : await resolveInDirectory(verifierImages.step, step)) ??
    (await resolveInDirectory(verifierImages.task, task));
  return dedicated
    ? { ...dedicated, config, files: [], hasOwnImage: true }
    : { ...task.agent, config, hasOwnImage: false };
}

async function readStep(
  config: ResolvedStep,
  task: TaskContext,
): Promise<{ step: StepDefinition; contents: string[] }> {
  const path = config.name === undefined ? task.path : join(task.path, "steps", config.name);
  const isWholeTask = path === task.path;
  const directories = isWholeTask ? task : await readScriptDirectories(path, task.roots);
  const instruction = await readInstruction(join(path, INSTRUCTION_FILE));
  const files = isWholeTask ? [] : await listTaskFiles(join(path, "workdir"));
  const verifier = await resolveVerifier(config, directories, task);
  const references = [...(config.verifier.collect ?? []), ...config.artifacts];
  assertServicesExist(join(task.path, CONFIG_FILE), references, task.agent.compose);
  const testsByPath = new Map([...task.tests.included, ...directories.tests.included].map((file) => [file.path, file]));
  if (!testsByPath.has("test.sh") && !verifier?.hasOwnImage)
    throw new InputError(`${join(path, "tests/test.sh")} is missing.`);
  const solution = [directories, task].map(({ solution }) => solution.included).find((e) => hasEntry(e, "solve.sh"));
  const hashedEntries = isWholeTask ? [] : [files, directories.tests.entries, directories.solution.entries];
  return {
    step: { path, config, instruction, files, verifier, tests: [...testsByPath.values()], solution },
    contents: await Promise.all(hashedEntries.map(digestEntries)),
  };
}

/** Throws `InputError` with the reason why the task cannot run. */
export async function readTask(path: string, dataset: string, allowed: AllowedVariables): Promise<TaskDefinition> {
  const legacyConfigPath = join(path, LEGACY_CONFIG_FILE);
  if (!existsSync(join(path, CONFIG_FILE)) && existsSync(legacyConfigPath))
    throw new InputError(`${legacyConfigPath} is Terminal-Bench 1's format. Convert it with \`harbor task migrate\`.`);
  const roots = [await realpath(path), await realpath(dataset)];
  const { tests, solution } = await readScriptDirectories(path, roots);
  const { config, steps: stepConfigs, unknownKeys } = await readConfig(join(path, CONFIG_FILE));
  const context = await listTaskFiles(join(path, "environment"));
  const environment = await resolveEnvironment(
    config.environment,
    { path: join(path, "environment"), entries: context },
    allowed,
  );
  if (!environment)
    throw new InputError(
      `${join(path, "environment/Dockerfile")} is missing, and ${CONFIG_FILE} names no docker_image.`,
    );
  const files = environment.compose || hasEntry(context, "Dockerfile") ? [] : context;
  const agent = { ...environment, config: config.environment, files };
  const results = await Promise.all(
    stepConfigs.map((step) => readStep(step, { path, roots, agent, allowed, tests, solution })),
  );
  const steps = results.map(({ step }) => step);
  const instructions = steps.map(({ instruction }) => instruction);
  const solutionEntries = hasEntry(solution.entries, "solve.sh") ? solution.entries : [];
  const contents = await Promise.all([context, tests.entries, solutionEntries].map(digestEntries));
  // A later step's tests run before the agent's next step, so all files of a multi-step task are input.
  const stepContents = results.flatMap((result) => result.contents);
  const hash = computeDigest([config, ...instructions, contents, ...stepContents]);
  const inputHash =
    stepContents.length > 0 ? hash : computeDigest([config.agent, config.environment, ...instructions, contents[0]]);
  return { path, config, agent, steps, unknownKeys, hash, inputHash };
}
