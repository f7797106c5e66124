import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";

/** Images may configure conda in PATH, in .bashrc, or not at all. */
const FIND_CONDA_SCRIPT = `
on_path=$(type -P conda) && on_path=$(readlink -f "$on_path")
for root in "\${CONDA_EXE%/*/conda}" "\${on_path%/*/conda}" "$(bash -ic 'echo; echo "\${CONDA_EXE%/*/conda}"' 2>/dev/null | tail -n 1)" \\
  {/opt,"$HOME",/root,/usr/local,}/{conda,miniconda3,miniconda,anaconda3,miniforge3,mambaforge}; do
  if [[ -f $root/etc/profile.d/conda.sh ]]; then echo; echo "$root"; exit 0; fi
done
exit 1`;

/** Returns the activation command of each environment in `names` that exists in the sandbox. */
export async function findCondaEnvironments(sandbox: Sandbox, names: string[]): Promise<Map<string, string>> {
  const activations = new Map<string, string>();
  const { exitCode, output } = await sandbox.runClean(FIND_CONDA_SCRIPT);
  if (exitCode !== 0) return activations;
  const hook = `${output.trim().split("\n").at(-1)}/etc/profile.d/conda.sh`;
  for (const name of names) {
    const activation = `source ${quote(hook)} && conda activate ${quote(name)}`;
    if ((await sandbox.runClean(activation)).exitCode === 0) activations.set(name, activation);
  }
  return activations;
}
