import { BlockList, isIP } from "node:net";

/** The allowlist entry that matches every public host. */
export const ANY_HOST = "*";
const HOST_PATTERN = /^(\*\.)?([a-z\d_]([\w-]*[a-z\d_])?\.)*[a-z]([\w-]*[a-z\d])?\.?$/i;

function getFamily(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}

function parseRange(entry: string): { address: string; prefixLength: number } | undefined {
  const [, address = "", prefix] = /^([^/%]+)(?:\/(\d+))?$/.exec(entry) ?? [];
  const maxLength = isIP(address) === 4 ? 32 : 128;
  const prefixLength = Number(prefix ?? maxLength);
  return isIP(address) && prefixLength <= maxLength ? { address, prefixLength } : undefined;
}

function normalizeHost(host: string): string {
  return host.toLowerCase().replace(/\.$/, "");
}

/** Whether `entry` is a host name, `*.suffix`, an IP address or a CIDR range. */
export function isValidHostEntry(entry: string): boolean {
  return parseRange(entry) !== undefined || HOST_PATTERN.test(entry);
}

/** An allowlist. A name is matched as a name, and never resolved to be compared with a range. */
export class HostPolicy {
  readonly isUnrestricted: boolean;
  readonly #names: string[] = [];
  readonly #ranges = new BlockList();

  constructor(entries: string[]) {
    this.isUnrestricted = entries.includes(ANY_HOST);
    for (const entry of entries) {
      const range = parseRange(entry);
      if (range) this.#ranges.addSubnet(range.address, range.prefixLength, getFamily(range.address));
      else this.#names.push(normalizeHost(entry));
    }
  }

  allowsHost(host: string): boolean {
    if (this.isUnrestricted) return true;
    if (isIP(host)) return this.#ranges.check(host, getFamily(host));
    const name = normalizeHost(host);
    return this.#names.some((entry) => (entry.startsWith("*.") ? name.endsWith(entry.slice(1)) : name === entry));
  }
}
