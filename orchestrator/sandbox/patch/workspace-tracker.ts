import type { TarIndex } from "../files/tar-index.ts";
import { FileError, type Sandbox } from "../sandbox.ts";
import { buildPatch, type PatchOptions, type WorkspacePatch } from "./build-patch.ts";
import {
  type FileReader,
  findChangedFiles,
  listWorkspace,
  readArchiveFiles,
  readWorkspaceFiles,
} from "./workspace-files.ts";

export interface WorkspaceOptions extends PatchOptions {
  /** The repository's directory in the sandbox. */
  directory: string;
  /**
   * Where the initial contents of edited and deleted files are read: the archive that was unpacked in `directory`, or a
   * function that opens a new sandbox in the initial state. That sandbox is opened only if such a file exists.
   */
  baseline: TarIndex | (() => Promise<Sandbox>);
}

export interface WorkspaceTracker {
  /** Kill the agent's processes first. A workspace that cannot be read gives `patch: null` and `patch_error`. */
  createPatch(): Promise<WorkspacePatch>;
}

function describeFileError(error: unknown): WorkspacePatch {
  if (!(error instanceof FileError)) throw error;
  return { patch: null, patch_error: error.message };
}

/**
 * Records the metadata of the files in `directory`. Call it before the agent's first action. It needs GNU find and tar
 * but no git, writes nothing into the sandbox, and reads only the files that change.
 */
export async function trackWorkspace(sandbox: Sandbox, options: WorkspaceOptions): Promise<WorkspaceTracker> {
  const { directory, baseline } = options;
  const before: FileReader = async (paths) => {
    if (typeof baseline !== "function") return readArchiveFiles(baseline, paths);
    await using baselineSandbox = await baseline();
    return await readWorkspaceFiles(baselineSandbox, directory, paths);
  };
  const after: FileReader = (paths) => readWorkspaceFiles(sandbox, directory, paths);
  const initialListing = await listWorkspace(sandbox, directory).catch(describeFileError);
  return {
    async createPatch() {
      if (!Buffer.isBuffer(initialListing)) return initialListing;
      try {
        const changes = findChangedFiles(initialListing, await listWorkspace(sandbox, directory));
        return await buildPatch(changes, { before, after }, options);
      } catch (error) {
        return describeFileError(error);
      }
    },
  };
}
