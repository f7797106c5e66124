import type { ModelApi } from "../config/apis.ts";
import { ANTHROPIC_FORMAT } from "./anthropic/response.ts";
import { CHAT_FORMAT } from "./openai-chat/response.ts";
import { RESPONSES_FORMAT } from "./openai-responses/response.ts";
import type { ResponseFormat } from "./provider.ts";

export const RESPONSE_FORMATS: Record<ModelApi, ResponseFormat> = {
  chat: CHAT_FORMAT,
  // A completion is a chat completion whose choice has `text` in place of a message.
  completion: CHAT_FORMAT,
  responses: RESPONSES_FORMAT,
  anthropic: ANTHROPIC_FORMAT,
};
