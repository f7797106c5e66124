import { isJsonObject } from "../../../input/schema.ts";
import { OLLAMA_FINGERPRINT } from "../../prompt-truncation.ts";
import { CHAT_FORMAT } from "../openai-chat/response.ts";
import { createOpenAiClient } from "../openai-client.ts";
import type { ProviderModule } from "../provider.ts";
import { readSdkResponse } from "../sdk-response.ts";
import { generateRawCompletion } from "./ollama.ts";
import { buildCompletionBody } from "./request.ts";

export const createProvider: ProviderModule["createProvider"] = (config, fetch) => {
  const client = createOpenAiClient(config, fetch);
  let isOllama = false;
  return {
    async sendRequest(request, signal) {
      const body = buildCompletionBody(request);
      if (!isOllama) {
        const responseBody = await readSdkResponse(client.completions.create(body, { signal }), CHAT_FORMAT);
        if (!isJsonObject(responseBody) || responseBody.system_fingerprint !== OLLAMA_FINGERPRINT) return responseBody;
        isOllama = true;
      }
      return generateRawCompletion(client, body, signal);
    },
  };
};
