import { ProctorError } from "../../platform/errors.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { REPOSITORY_DIRECTORY } from "./settings.ts";

const PRUNE_TIMEOUT_MS = 900_000;
const ACTIVATE_COMMAND = `source /opt/miniconda3/bin/activate && conda activate testbed; cd ${REPOSITORY_DIRECTORY}`;

/**
 * Removes every commit that HEAD does not reach, if one of those is later than the base commit. Unreferenced objects
 * count too. Older release tags alone cause no repacking, which takes long in a large repository.
 */
function buildPruneScript(baseCommit: string): string {
  return `cd ${REPOSITORY_DIRECTORY} || exit
[[ -e .git ]] || exit 0
git() { command git -c safe.directory='*' "$@"; }
has_later_commit() {
  local base_time
  base_time=$(git log -1 --format=%ct ${quote(baseCommit)} -- 2>/dev/null) || base_time=0
  comm -23 <(git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)' | sed -n 's/^commit //p' | sort) \\
    <(git rev-list HEAD | sort) | xargs -r git log --no-walk --format=%ct | sort -n | tail -n 1 | {
    read -r latest_time && ((latest_time >= base_time))
  }
}
git rev-parse --quiet --verify HEAD >/dev/null || exit
has_later_commit || exit 0
for remote in $(git remote); do git remote remove "$remote"; done
git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --no-deref --stdin
rm -rf .git/{logs,ORIG_HEAD,FETCH_HEAD,worktrees} .git/objects/pack/*.keep .git/objects/info/commit-graph*
git repack -a -d -q && rm -f .git/objects/info/alternates && git prune --expire=now && ! has_later_commit`;
}

/** Removes later commits from the repository, and activates the row's environment in the agent's shell. */
export async function prepareAgentSandbox(sandbox: Sandbox, baseCommit: string): Promise<void> {
  const pruning = await sandbox.runClean(buildPruneScript(baseCommit), { timeoutMs: PRUNE_TIMEOUT_MS });
  if (pruning.exitCode !== 0 || pruning.timedOut) {
    const message = `Cannot remove the later commits from ${REPOSITORY_DIRECTORY}/.git: ${pruning.output.trim()}`;
    throw new ProctorError("setup_failed", message);
  }
  await sandbox.run(ACTIVATE_COMMAND);
}
