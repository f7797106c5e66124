import { posix } from "node:path";
import { renderTemplate } from "../../input/template.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import { getRepositoryName } from "../../sandbox/files/repository.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import type { Dataset, Instance } from "../benchmark.ts";
import type { MlBenchRow } from "./dataset.ts";
import { createSandboxRequest, type EnvironmentContext } from "./environment.ts";
import { findMaxGpuIndex } from "./gpu-index.ts";
import type { MlBenchSettings, OfficialRepository } from "./settings.ts";

export interface MlBenchInstance extends Instance {
  sandbox: SandboxRequest;
  row: MlBenchRow;
  /** The row's file and line, for error messages. */
  location: string;
  official?: OfficialRepository;
  /** The working directory of the task in the sandbox. */
  taskDirectory: string;
}

export interface MlBenchDataset extends Dataset<MlBenchInstance> {
  config: MlBenchSettings;
  isFromHub: boolean;
  /** Official rows run in the conda environments of ML-Bench's image. */
  usesConda: boolean;
  /** The user has chosen the sandbox's contents, so a conda environment may be missing. */
  hasUserEnvironment: boolean;
  /** Stored answers are not repaired. */
  isRaw: boolean;
}

function isSameRepositoryUrl(a: string, b: string): boolean {
  const normalizeUrl = (url: string): string =>
    stripUrlCredentials(url)
      .toLowerCase()
      .replace(/^(\w+:\/\/)?(git@|www\.)?|(\.git)?\/*$/g, "")
      .replace(":", "/");
  return normalizeUrl(a) === normalizeUrl(b);
}

/** Matches a row by the official URL, or by a mirror with the same repository name and `github_id`. */
export function findOfficialRepository(
  { url, githubId }: MlBenchRow,
  { repositories }: MlBenchSettings,
): OfficialRepository | undefined {
  const name = getRepositoryName(url).toLowerCase();
  return repositories.find(
    (repository) =>
      isSameRepositoryUrl(repository.url, url) ||
      (repository.id === githubId && getRepositoryName(repository.url).toLowerCase() === name),
  );
}

export function createInstance(row: MlBenchRow, location: string, context: EnvironmentContext): MlBenchInstance {
  const { prompts } = context.config;
  const name = getRepositoryName(row.url);
  const official = findOfficialRepository(row, context.config);
  const target = `/workspace/${name}`;
  const taskDirectory = posix.join(target, row.path);
  const instruction = renderTemplate(prompts.instruction, {
    repository: name,
    request: row.instruction,
    folder: taskDirectory,
    setup_hint: row.setupHint ? renderTemplate(prompts.setup_hint, { code: row.setupHint }) : "",
  });
  const sandbox = {
    ...createSandboxRequest({ row, official, target }, context),
    highestGpuIndex: findMaxGpuIndex(row),
  };
  return {
    key: row.key,
    id: row.id,
    fields: {
      repo: stripUrlCredentials(row.url),
      github_id: row.githubId,
      type: row.language === "bash" ? "Bash Script" : "Python Code",
    },
    task: { instruction },
    sandbox,
    row,
    location,
    official,
    taskDirectory,
    getHashSources() {
      const { arguments: requiredArguments, reference, language, ...input } = row;
      return {
        input: { ...input, url: stripUrlCredentials(row.url), assets: sandbox.repository?.assets },
        grading: [requiredArguments, reference, language],
      };
    },
  };
}
