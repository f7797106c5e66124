import type { Sandbox } from "../../sandbox/sandbox.ts";

const PROFILE_TIMEOUT_MS = 60_000;

/**
 * Reads the files that a login shell in a terminal reads, except /etc/profile, which resets PATH. A ~/.bashrc often
 * returns early unless PS1 is set. Aliases that ask for confirmation are removed, because commands get no input.
 */
const PROFILE_SCRIPT = `__proctor_path=$PATH PS1='$ '
for __proctor_file in /etc/profile.d/*.sh; do [[ ! -r $__proctor_file ]] || . "$__proctor_file"; done
for __proctor_file in ~/.bash_profile ~/.bash_login ~/.profile /dev/null; do [[ ! -r $__proctor_file ]] || break; done
[[ $(<"$__proctor_file") == *.bashrc* || ! -r ~/.bashrc ]] || . ~/.bashrc
. "$__proctor_file"
set +eu +o history
while IFS= read -r -d : __proctor_file; do
  [[ :$PATH: == *":$__proctor_file:"* ]] || PATH+=:$__proctor_file
done <<<"$__proctor_path:"
unalias cp mv rm ls grep egrep fgrep
unset __proctor_path __proctor_file PROMPT_COMMAND TMOUT
PS1=''`;

/** Activates, in the agent's shell, the environment that the image's profile files set up. */
export async function loadShellProfile(sandbox: Sandbox): Promise<void> {
  await sandbox.run(PROFILE_SCRIPT, { timeoutMs: PROFILE_TIMEOUT_MS });
}
