import { trackWorkspace } from "../../sandbox/patch/workspace-tracker.ts";
import type { Score, Trial, TrialContext } from "../benchmark.ts";
import { prepareAgentSandbox } from "./agent-sandbox.ts";
import type { SweBenchInstance } from "./dataset.ts";
import { createScore, scorePatch, scoreSavedLog } from "./scorer.ts";
import { REPOSITORY_DIRECTORY, type SweBenchSettings } from "./settings.ts";

/** High enough that no file of a real solution is left out. */
const PATCH_OPTIONS = { maxFileBytes: 8 * 2 ** 20, maxPatchBytes: 16 * 2 ** 20, includeNewBinaryFiles: true };

function addDetails(score: Score, details: object): Score {
  return { ...score, details: { ...details, ...score.details } };
}

/** The agent's two messages are a patch and the harness's log of it. */
function createSavedLogTrial({ row }: SweBenchInstance): Trial {
  let messageCount = 0;
  return {
    respondToMessage: async () => (++messageCount === 1 ? "" : undefined),
    async scoreTask({ messages: [patchMessage, logMessage] }) {
      const patch = patchMessage?.content ?? "";
      return addDetails(scoreSavedLog(row, patch, logMessage?.content ?? ""), { patch });
    },
  };
}

export async function createTrial(
  instance: SweBenchInstance,
  { sandbox, openSandbox, answer }: TrialContext,
  config: SweBenchSettings,
): Promise<Trial> {
  const { row, sandbox: request, auxiliarySandboxes: [graderRequest] = [] } = instance;
  if (!sandbox || !request || !graderRequest) return createSavedLogTrial(instance);
  const storedPatch = answer?.text;
  if (storedPatch === undefined) await prepareAgentSandbox(sandbox, row.base_commit);
  const trackerOptions = { ...PATCH_OPTIONS, directory: REPOSITORY_DIRECTORY, baseline: () => openSandbox(request) };
  const workspace = storedPatch === undefined ? await trackWorkspace(sandbox, trackerOptions) : undefined;
  let patchKeys: { patch: string | null } = { patch: storedPatch ?? null };
  return {
    respondToMessage: async () => config.prompts.reply,
    scoreLostSandbox: (reason) => addDetails(createScore(row, { status: "sandbox_lost", log: reason }), patchKeys),
    async scoreTask() {
      if (workspace) {
        sandbox.killAllProcesses();
        patchKeys = await workspace.createPatch();
      }
      const isGraderSandbox = !workspace && request.internet === graderRequest.internet;
      // The run awaits the removal, so the grader need not.
      if (!isGraderSandbox) void sandbox.close();
      const grader = {
        unusedSandbox: isGraderSandbox ? sandbox : undefined,
        openSandbox: () => openSandbox(graderRequest),
        timeoutMs: config.eval_timeout_seconds * 1000,
      };
      return addDetails(await scorePatch(row, patchKeys.patch ?? "", grader), patchKeys);
    },
  };
}
