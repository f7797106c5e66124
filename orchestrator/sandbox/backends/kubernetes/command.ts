import { buildSandboxEnvironment, type SandboxSpec } from "../../backend.ts";
import { quote } from "../../shell/quote.ts";
import { requiresUserSwitch } from "./manifest.ts";

/**
 * Resolves the user's group and home directory as a container engine does. Every image has coreutils, whose `chroot`
 * can switch users.
 */
const SWITCH_USER_SCRIPT = `name=\${user%%:*} group=0 home=/
while IFS=: read -r login _ uid gid _ folder _; do
  if [[ $name == "$login" || $name == "$uid" ]]; then group=$gid home=$folder; break; fi
done </etc/passwd
[[ $user != *:* ]] || group=\${user#*:}
[[ $HOME != /root ]] || export HOME=$home
switch=("$(PATH=/usr/sbin:/usr/bin:$PATH; type -P chroot)" --skip-chdir "--userspec=$name:$group" /)`;

/** Returns a bash script that execs `argv` with the sandbox's user and environment, or with `overrides`. */
export function buildExecScript(
  spec: SandboxSpec,
  argv: string[],
  overrides: { user?: string; env?: Record<string, string> } = {},
): string {
  const env = { ...buildSandboxEnvironment(spec), ...overrides.env };
  // Keep the pod's value, which lists its allocated GPUs.
  delete env.NVIDIA_VISIBLE_DEVICES;
  const user = overrides.user ?? spec.user ?? spec.image.user;
  const shouldSwitchUser = requiresUserSwitch(spec) && !/^(0|root|)$/.test(user);
  const words = [...Object.entries(env).map(([name, value]) => `${name}=${value}`), ...argv];
  return [
    `unset "\${!KUBERNETES_@}" SHLVL`,
    ...(shouldSwitchUser ? [`user=${quote(user)}`, SWITCH_USER_SCRIPT] : []),
    `exec ${shouldSwitchUser ? `"\${switch[@]}" ` : ""}env -- ${words.map(quote).join(" ")}`,
  ].join("\n");
}
