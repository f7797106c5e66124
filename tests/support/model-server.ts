import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const USAGE = { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 };

export function createTextResponse(content, finish_reason = "stop") {
  return { body: { choices: [{ message: { role: "assistant", content }, finish_reason }], usage: USAGE } };
}

/** Returns a response with tool calls, each given as `[name, arguments]`. String arguments are sent verbatim. */
export function createToolCallResponse(...toolCalls) {
  const tool_calls = toolCalls.map(([name, args], index) => ({
    id: `call_${index}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
  const message = { role: "assistant", content: null, tool_calls };
  return { body: { model: "scripted", choices: [{ message, finish_reason: "tool_calls" }], usage: USAGE } };
}

export const createBashResponse = (command) => createToolCallResponse(["execute_bash", { command }]);
export const createFinishResponse = () => createToolCallResponse(["finish", { message: "Done." }]);
export const createErrorResponse = (status, message, errorFields = {}) => ({
  status,
  body: { error: { message, ...errorFields } },
});

/** Returns the number of assistant messages in the request `body`. */
export const getTurnIndex = (body) => body.messages.filter(({ role }) => role === "assistant").length;

/** Returns `replies` in order within each conversation, followed by a finish call. */
export const respondByTurn =
  (...replies) =>
  (body) =>
    replies[getTurnIndex(body)] ?? createFinishResponse();

/**
 * Starts an OpenAI-compatible server on loopback. `handleRequest(body, request, response)` returns `{ status, headers,
 * body }`, or nothing if it writes the response itself.
 */
export async function startModelServer(handleRequest) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || "null");
    requests.push({ url: request.url, headers: request.headers, body });
    const reply = await handleRequest(body, request, response);
    if (!reply) return;
    const raw = typeof reply.body === "string" || Buffer.isBuffer(reply.body);
    response.writeHead(reply.status ?? 200, {
      "content-type": raw ? "text/html" : "application/json",
      ...reply.headers,
    });
    response.end(raw ? reply.body : JSON.stringify(reply.body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;
  return {
    origin,
    url: `${origin}/v1`,
    requests,
    [Symbol.dispose]() {
      server.close();
      server.closeAllConnections();
    },
  };
}
