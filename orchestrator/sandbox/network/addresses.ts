import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";

/** The non-public address ranges that `--network public` blocks. */
export const FORBIDDEN_RANGES = {
  ipv4: [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    // Azure's host agent, which has a public address.
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
  ],
  ipv6: [
    // All outside 2000::/3: loopback, mapped and translated IPv4, unique local, link-local and multicast.
    "::/3",
    "4000::/2",
    "8000::/1",
    // Teredo and 6to4, which embed an IPv4 address, and the documentation ranges.
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
  ],
};

/** An interface with a shorter prefix is an internet tunnel, not a local network. */
const MIN_LOCAL_PREFIX_LENGTH = { IPv4: 16, IPv6: 48 };
/** Matches IPv4-mapped addresses, and the NAT64 addresses that resolvers return on IPv6-only networks. */
const EMBEDDED_IPV4_PATTERN = /^\[(?:::ffff|64:ff9b:):(\w+):(\w+)\]$/;

/** Returns the subnets of the host's interfaces in CIDR notation. They may be public ranges. */
export function getLocalRanges(interfaces = networkInterfaces()): string[] {
  return Object.values(interfaces).flatMap((entries = []) =>
    entries.map(({ address, family, cidr }) => {
      const prefix = Number(cidr?.split("/")[1] ?? 0);
      return `${address}/${Math.max(prefix, MIN_LOCAL_PREFIX_LENGTH[family])}`;
    }),
  );
}

function extractEmbeddedIpv4(address: string): string {
  const [, high, low] = EMBEDDED_IPV4_PATTERN.exec(new URL(`http://[${address}]`).hostname) ?? [];
  return high && low ? Buffer.from(high.padStart(4, "0") + low.padStart(4, "0"), "hex").join(".") : address;
}

/**
 * Whether `address` is a public IP address outside `hostRanges`. Returns false for a string that is not an IP address.
 */
export function isPublicAddress(address: string, hostRanges: string[]): boolean {
  if (!isIP(address) || address.includes("%")) return false;
  const normalizedAddress = isIP(address) === 6 ? extractEmbeddedIpv4(address) : address;
  const version = isIP(normalizedAddress);
  const family = version === 4 ? "ipv4" : "ipv6";
  const forbidden = new BlockList();
  for (const range of [...FORBIDDEN_RANGES[family], ...hostRanges]) {
    const [start = "", prefix] = range.split("/");
    if (isIP(start) === version) forbidden.addSubnet(start, Number(prefix), family);
  }
  return !forbidden.check(normalizedAddress, family);
}
