import Anthropic from "@anthropic-ai/sdk";
import { getEndpoint } from "../endpoint.ts";
import type { ProviderModule } from "../provider.ts";
import { readSdkResponse, SDK_OPTIONS } from "../sdk-response.ts";
import { buildMessagesBody } from "./request.ts";
import { ANTHROPIC_FORMAT } from "./response.ts";

export const createProvider: ProviderModule["createProvider"] = (config, fetch) => {
  const { baseUrl, query } = getEndpoint(config);
  const client = new Anthropic({
    ...SDK_OPTIONS,
    baseURL: baseUrl,
    defaultQuery: query,
    fetch,
    streamIdleTimeout: null,
    openTelemetry: false,
  });
  return {
    sendRequest: (request, signal) =>
      readSdkResponse(client.messages.create(buildMessagesBody(request), { signal }), ANTHROPIC_FORMAT),
  };
};
