import { createOpenAiClient } from "../openai-client.ts";
import type { ProviderModule } from "../provider.ts";
import { readSdkResponse } from "../sdk-response.ts";
import { buildResponsesBody } from "./request.ts";
import { RESPONSES_FORMAT } from "./response.ts";

export const createProvider: ProviderModule["createProvider"] = (config, fetch) => {
  const client = createOpenAiClient(config, fetch);
  return {
    sendRequest: (request, signal) =>
      readSdkResponse(client.responses.create(buildResponsesBody(request), { signal }), RESPONSES_FORMAT),
  };
};
