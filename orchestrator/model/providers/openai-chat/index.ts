import { createOpenAiClient } from "../openai-client.ts";
import type { ProviderModule } from "../provider.ts";
import { readSdkResponse } from "../sdk-response.ts";
import { buildChatBody } from "./request.ts";
import { CHAT_FORMAT } from "./response.ts";

export const createProvider: ProviderModule["createProvider"] = (config, fetch) => {
  const client = createOpenAiClient(config, fetch);
  return {
    sendRequest: (request, signal) =>
      readSdkResponse(client.chat.completions.create(buildChatBody(request), { signal }), CHAT_FORMAT),
  };
};
