import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import type { Host } from "../../platform/host.ts";
import { getLocalRanges, isPublicAddress } from "./addresses.ts";
import { type ConnectionTarget, createProxySelector, formatAuthority, type UpstreamProxy } from "./upstream-proxy.ts";

/** Connection timeout per address. Node's default of 250 ms is too short for a distant server. */
const ATTEMPT_TIMEOUT_MS = 3000;
const MAX_NOTICES = 5;
/** A name that any resolver with access to public DNS can resolve. */
const WELL_KNOWN_NAME = "example.com";
const PUBLIC_HOSTNAME_PATTERN =
  /^([\w-]+\.)+(?!(localhost|localdomain|local|internal|intranet|corp|home|lan|arpa)\.?$)[a-z][\w-]+\.?$/;
/** HTTP statuses with which a proxy rejects a CONNECT request by policy. */
const TUNNEL_REJECTION_STATUSES = [403, 405];

export class ForbiddenAddressError extends Error {}

/** Opens every outbound connection of a sandbox, and only to validated addresses. */
export class OutboundConnector {
  readonly #host: Host;
  readonly #selectProxy: ReturnType<typeof createProxySelector>;
  readonly #blockedHosts: string[];
  readonly #reportedHosts = new Set<string>();
  #hasPublicDns = false;

  /**
   * `blockedHosts` are names or addresses that are forbidden in addition to the local host. Throws `InputError` for an
   * unsupported proxy.
   */
  constructor(host: Host, blockedHosts: string[]) {
    this.#host = host;
    this.#selectProxy = createProxySelector(host.env);
    this.#blockedHosts = blockedHosts;
  }

  get proxied(): boolean {
    return this.#selectProxy !== undefined;
  }

  /**
   * Returns the public addresses of `name`, IPv4 first, or an empty array if only the upstream proxy can resolve names.
   * Throws `ForbiddenAddressError` or the resolver's error.
   */
  async resolveHost(name: string): Promise<LookupAddress[]> {
    let resolved: LookupAddress[];
    try {
      resolved = await lookup(name, { all: true });
    } catch (error) {
      if (this.proxied && PUBLIC_HOSTNAME_PATTERN.test(name) && !(await this.#canResolvePublicNames())) return [];
      throw error;
    }
    const local = [...getLocalRanges(), ...(await this.#resolveBlockedRanges())];
    const allowed = resolved.filter(({ address }) => isPublicAddress(address, local));
    if (allowed.length === 0) throw this.#reportForbiddenHost(name);
    return allowed.sort((a, b) => a.family - b.family);
  }

  /**
   * Returns a connection to `target`, or the upstream proxy if it rejects CONNECT but may accept a plain HTTP request.
   * `addresses` is the result of `resolveHost`.
   */
  async openConnection(
    target: ConnectionTarget,
    addresses: LookupAddress[],
    signal: AbortSignal,
  ): Promise<Socket | UpstreamProxy> {
    const proxy = this.#selectProxy?.(target);
    if (!proxy) return this.#openDirectConnection(target, addresses, signal);
    // Try the validated address first, because the proxy may resolve the name differently.
    for (const host of new Set([addresses[0]?.address ?? target.host, target.host])) {
      const tunnelResult = await proxy.openTunnel({ ...target, host }, signal);
      if (typeof tunnelResult !== "number") return tunnelResult;
      if (!TUNNEL_REJECTION_STATUSES.includes(tunnelResult))
        throw new Error(`The host's proxy answers ${tunnelResult} for ${formatAuthority(target)}.`);
    }
    return proxy;
  }

  async #openDirectConnection(
    { host, port }: ConnectionTarget,
    addresses: LookupAddress[],
    signal: AbortSignal,
  ): Promise<Socket> {
    if (addresses.length === 0) throw new Error(`${host} does not resolve.`);
    const socket = connect({
      // Node calls `lookup` only if `host` is not an IP address.
      host: isIP(host) ? "checked" : host,
      port,
      lookup: (_name, _options, callback) => process.nextTick(callback, null, addresses),
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: ATTEMPT_TIMEOUT_MS,
      allowHalfOpen: true,
      noDelay: true,
      signal,
    }).on("error", () => {});
    await once(socket, "connect");
    // The addresses of an interface that is down are not enumerated but still accept connections.
    if (socket.localAddress !== socket.remoteAddress) return socket;
    socket.destroy();
    throw this.#reportForbiddenHost(host);
  }

  async #canResolvePublicNames(): Promise<boolean> {
    this.#hasPublicDns ||= await lookup(WELL_KNOWN_NAME).then(Boolean, () => false);
    return this.#hasPublicDns;
  }

  async #resolveBlockedRanges(): Promise<string[]> {
    const resolved = await Promise.all(this.#blockedHosts.map((name) => lookup(name, { all: true }).catch(() => [])));
    return resolved.flat().map(({ address, family }) => `${address}/${family === 4 ? 32 : 128}`);
  }

  #reportForbiddenHost(name: string): ForbiddenAddressError {
    const quotedName = JSON.stringify(name.slice(0, 80));
    if (this.#reportedHosts.size < MAX_NOTICES && !this.#reportedHosts.has(name)) {
      this.#reportedHosts.add(name);
      this.#host.notify(
        `A sandbox was denied access to ${quotedName}, which is not on the internet. --network open allows that.`,
      );
    }
    return new ForbiddenAddressError(
      `${quotedName} is not on the internet, and the sandbox's network reaches nothing else.`,
    );
  }
}
