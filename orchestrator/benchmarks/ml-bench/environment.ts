import { posix } from "node:path";
import { computeDigest } from "../../platform/digest.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { digestEntries, listDirectoryEntries } from "../../sandbox/files/archive.ts";
import type { RepositoryAsset } from "../../sandbox/files/repository.ts";
import type { DownloadRules } from "../../sandbox/network/downloads/download-proxy.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import type { MlBenchRow } from "./dataset.ts";
import type { MlBenchSettings, OfficialRepository } from "./settings.ts";

const BUILD_DIRECTORY = "sandbox-images/ml-bench";

/** Where a dataset's rows run. `variant` selects the builds of PyTorch and TensorFlow. */
export type MlBenchEnvironment = { kind: "demo" | "official" } | { kind: "repository"; variant: "cpu" | "cuda" };

export interface EnvironmentContext {
  config: MlBenchSettings;
  environment: MlBenchEnvironment;
  /** The rows get a GPU and the internet by default. */
  needsResources: boolean;
}

/** Whether the row's instruction, setup hint or reference answer contains `word`, not as part of a longer name. */
export function mentionsWord({ instruction, setupHint, reference }: MlBenchRow, word: string): boolean {
  const pattern = new RegExp(`(?<![\\w-])${RegExp.escape(word)}(?![\\w-])`);
  return [instruction, setupHint, reference].some((text) => pattern.test(text));
}

function listAssets(row: MlBenchRow, official: OfficialRepository, { picture }: MlBenchSettings): RepositoryAsset[] {
  const { file, ...repository } = picture;
  const downloads = official.downloads.filter(({ keyword, path }) =>
    mentionsWord(row, keyword ?? posix.basename(path)),
  );
  return [
    ...official.pictures.map((path) => ({ path, repository, file })),
    ...downloads.map(({ path, url }) => ({ path, url })),
  ];
}

/** Caches files from the configured hosts, and from any host that the row's text names in a URL. */
function createDownloadRules(row: MlBenchRow, { cached_downloads: rules }: MlBenchSettings): DownloadRules {
  const urls = [row.instruction, row.setupHint, row.reference]
    .join(" ")
    .matchAll(/https?:\/\/(([a-z\d-]+\.)+[a-z]+)/gi);
  return {
    hosts: [...new Set([...rules.hosts, ...urls.map(([, host = ""]) => host.toLowerCase())])],
    pathPattern: rules.path_pattern,
    tokens: rules.tokens.map(({ url_pattern, variable }) => ({ urlPattern: url_pattern, variable })),
  };
}

/** Returns the request for the row's sandbox, with the repository in `target`. */
export function createSandboxRequest(
  { row, official, target }: { row: MlBenchRow; official?: OfficialRepository; target: string },
  { config, environment, needsResources }: EnvironmentContext,
): SandboxRequest {
  const resources = needsResources ? { gpus: 1, internet: true } : {};
  const repository = { url: row.url, commit: row.commit ?? official?.commit, target };
  if (environment.kind === "demo") {
    return {
      image: { buildDirectory: resolvePackagePath("sandbox-images/python") },
      isImageOptional: true,
      repository: { url: resolvePackagePath("examples/demo/tiny-ml"), isPlainDirectory: true, target },
    };
  }
  if (environment.kind !== "repository") {
    const alternative = "--environment repository builds an image for each repository instead.";
    return { ...resources, image: { name: config.image, alternative }, isImageOptional: !official, repository };
  }
  const { variant } = environment;
  const { framework, recipe } = official ?? config.default_layers;
  const pythonPath = official?.python_path.map((path) => posix.join(target, path)).join(":");
  return {
    ...resources,
    name: row.key,
    usesDefaultLease: true,
    image: {
      buildDirectory: resolvePackagePath(BUILD_DIRECTORY),
      buildArguments: { VARIANT: variant, FRAMEWORK: framework, RECIPE: recipe },
      label: `ml-bench-${recipe}-${variant}`,
    },
    cachedDownloads: createDownloadRules(row, config),
    env: pythonPath ? { PYTHONPATH: pythonPath } : undefined,
    repository: { ...repository, hasSubmodules: true, assets: official && listAssets(row, official, config) },
  };
}

/** Hashes what determines the contents of the repository environment's sandboxes. */
export async function hashRepositoryEnvironment({ repositories, picture }: MlBenchSettings): Promise<string> {
  const lockFiles = await listDirectoryEntries(resolvePackagePath(`${BUILD_DIRECTORY}/locks`));
  return computeDigest([await digestEntries(lockFiles), repositories, picture]);
}
