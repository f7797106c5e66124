import type { Host } from "./host.ts";

/** What HTTP_PROXY, HTTPS_PROXY and NO_PROXY say. The lower-case name of each takes precedence. */
export interface ProxySettings {
  httpProxy?: string;
  /** Defaults to `httpProxy`. */
  httpsProxy?: string;
  /** Whether NO_PROXY lists `host`, or a domain above it. An IPv6 `host` has no brackets. */
  isExempt(host: string, port: number): boolean;
}

export function readProxySettings(env: Host["env"]): ProxySettings {
  const httpProxy = env.http_proxy || env.HTTP_PROXY || undefined;
  const exemptions = (env.no_proxy ?? env.NO_PROXY ?? "").toLowerCase().split(/[,\s]+/);
  return {
    httpProxy,
    httpsProxy: env.https_proxy || env.HTTPS_PROXY || httpProxy,
    isExempt: (host, port) => exemptions.some((entry) => matchesExemption(entry, host, port)),
  };
}

/** Returns `undefined` unless `address` is that of an HTTP or HTTPS proxy. The scheme defaults to `http`. */
export function parseProxyAddress(address: string): URL | undefined {
  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  return url && /^https?:$/.test(url.protocol) ? url : undefined;
}

function matchesExemption(entry: string, host: string, port: number): boolean {
  if (entry === "*" || entry === host) return true;
  const [, domain, exemptPort] = /^\*?\.?\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  return Boolean(domain) && `.${host}`.endsWith(`.${domain}`) && (!exemptPort || Number(exemptPort) === port);
}
