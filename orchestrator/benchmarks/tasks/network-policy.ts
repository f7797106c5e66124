import { z } from "zod";
import { ANY_HOST, isValidHostEntry } from "../../sandbox/network/host-policy.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";

const hostEntrySchema = z
  .string()
  .trim()
  .refine(
    isValidHostEntry,
    'expected a host name, "*.suffix", an IP address or a CIDR range, without a port or scheme',
  );

/** The network settings of an environment or a phase in task.toml. */
export const networkFields = {
  network_mode: z.enum(["public", "no-network", "allowlist"]).optional(),
  allowed_hosts: z.array(hostEntrySchema).optional(),
};

type NetworkSettings = z.infer<z.ZodObject<typeof networkFields>>;

/** The allowed hosts while each sandbox of a step starts, and in each phase. */
export type StepAllowlists = Record<"start" | "agent" | "verifierStart" | "verifier", string[]>;

/** A zod refinement for a table with `networkFields`. */
export function checkNetworkSettings({ network_mode, allowed_hosts }: NetworkSettings, context: z.RefinementCtx): void {
  if (!allowed_hosts?.length || network_mode === "allowlist") return;
  const message = 'it requires network_mode = "allowlist" in the same table';
  context.addIssue({ code: "custom", path: ["allowed_hosts"], input: allowed_hosts, message });
}

/** Returns the allowlist of the last of `layers` that sets a mode. A phase's settings replace its environment's. */
export function getAllowedHosts(...layers: (NetworkSettings | undefined)[]): string[] {
  const { network_mode = "public", allowed_hosts = [] } = layers.findLast((layer) => layer?.network_mode) ?? {};
  return { public: [ANY_HOST], "no-network": [], allowlist: allowed_hosts }[network_mode];
}

/** Returns the network of a sandbox that starts with the first of `allowlists`, and may change to the others. */
export function getNetworkRequest(allowlists: string[][]): Pick<SandboxRequest, "internet" | "allowedHosts"> {
  if (allowlists.every((hosts) => hosts.length === 0)) return { internet: false };
  if (allowlists.every((hosts) => hosts.includes(ANY_HOST))) return { internet: true };
  return { internet: true, allowedHosts: allowlists[0] };
}
