import type { Message } from "./content.ts";
import type { ModelRequest } from "./model.ts";

function removeUnhashedSuffix(message: Message): Message {
  if (message.role === "assistant" || !message.unhashedSuffix) return message;
  const { unhashedSuffix, ...fields } = message;
  return { ...fields, content: message.content.slice(0, -unhashedSuffix.length) };
}

/**
 * Returns the form of `request` that journals and the reply cache hash. It omits each message's `unhashedSuffix`: a
 * trailing part of `content` that the rest of the request determines, and that format 1 did not send.
 */
export function getRequestIdentity(request: ModelRequest): ModelRequest {
  if (request.proxied) return { ...request, proxied: undefined };
  return "messages" in request ? { ...request, messages: request.messages.map(removeUnhashedSuffix) } : request;
}
