import { VERSION } from "../../platform/package.ts";
import { ANTHROPIC_URL } from "../config/apis.ts";
import type { ModelConfig } from "../config/model-entry.ts";

const AZURE_API_VERSION = "2024-10-21";
const ANTHROPIC_API_VERSION = "2023-06-01";

export interface Endpoint {
  /** The API's paths, such as `/chat/completions` or `/v1/messages`, are appended to it. */
  baseUrl: string;
  query: Record<string, string>;
  /** Every header of a request, including the credentials. */
  headers: Record<string, string>;
}

function getAuthenticationHeaders({ api, azure, apiKey, base_url }: ModelConfig): Record<string, string> {
  if (!apiKey) return {};
  const bearer = { authorization: `Bearer ${apiKey}` };
  if (api !== "anthropic") return azure ? { "api-key": apiKey } : bearer;
  // Anthropic takes a bearer token for an OAuth token, while vLLM and some gateways read nothing else.
  const isAnthropic = new URL(base_url).origin === new URL(ANTHROPIC_URL).origin;
  return { "x-api-key": apiKey, ...(!isAnthropic && bearer) };
}

export function getEndpoint(config: ModelConfig): Endpoint {
  const url = new URL(config.base_url);
  const query = Object.fromEntries(url.searchParams);
  let baseUrl = url.origin + url.pathname.replace(/\/+$/, "");
  if (config.api === "anthropic") {
    baseUrl = baseUrl.replace(/\/v1(\/messages)?$/, "");
  } else if (config.azure && !baseUrl.endsWith("/openai/v1")) {
    baseUrl = `${baseUrl.replace(/\/openai$/, "")}/openai`;
    // Azure's /openai/v1 needs no deployment path or API version, and is the only path that serves Responses.
    if (config.api === "responses") {
      baseUrl += "/v1";
    } else {
      baseUrl += `/deployments/${encodeURIComponent(config.model)}`;
      query["api-version"] ??= config.api_version ?? AZURE_API_VERSION;
    }
  }
  const headers = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    "user-agent": `proctor/${VERSION}`,
    ...(config.api === "anthropic" && { "anthropic-version": ANTHROPIC_API_VERSION }),
    ...getAuthenticationHeaders(config),
    ...config.headers,
  };
  return { baseUrl, query, headers };
}
