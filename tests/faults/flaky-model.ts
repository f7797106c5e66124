import { EventEmitter, once } from "node:events";
import { createErrorResponse, startModelServer } from "../support/model-server.ts";
import { getWorkloadTaskNumber } from "./workloads.ts";

/** Each handler returns a response, or writes it itself. */
const FAILURES = {
  "model: 429": () => ({ ...createErrorResponse(429, "Rate limit reached"), headers: { "retry-after-ms": "20" } }),
  "model: 500 that quotes the key": ({ headers }) => createErrorResponse(500, `No worker for ${headers.authorization}`),
  "model: HTML with 502": () => ({ status: 502, body: "<html><h1>Bad Gateway</h1></html>" }),
  "model: HTML with 200": () => ({ body: "<html>Sign in to the network</html>" }),
  "model: cut body": (_, response) => {
    response.writeHead(200, { "content-length": 500 }).write('{"choices": [{"mess', () => response.destroy());
  },
  "model: stall": (_, response) => void response.writeHead(200).write("{"),
};
export const MODEL_FAULTS = Object.keys(FAILURES);

/**
 * Starts a server that delegates to `handleRequest`, but fails request n with `getFailure(n)` if that returns a failure
 * name. New tasks block once the count given to `setTaskLimit` has started.
 */
export async function startFlakyModelServer(handleRequest, getFailure) {
  const startedTasks = new Set();
  const answeredSteps = new Set();
  const stateEvents = new EventEmitter().setMaxListeners(0);
  let taskLimit = Number.POSITIVE_INFINITY;
  let requests = 0;
  let repeated = 0;
  const server = await startModelServer(async (body, request, response) => {
    const failure = getFailure(requests++);
    if (failure) return FAILURES[failure](request, response);
    const task = getWorkloadTaskNumber(body);
    while (!startedTasks.has(task) && startedTasks.size >= taskLimit) await once(stateEvents, "change");
    if (response.destroyed) return undefined;
    const step = `${task} ${body.messages.length}`;
    if (answeredSteps.has(step)) repeated++;
    answeredSteps.add(step);
    startedTasks.add(task);
    stateEvents.emit("change");
    return handleRequest(body);
  });
  return {
    ...server,
    setTaskLimit(tasks) {
      taskLimit = tasks;
      stateEvents.emit("change");
    },
    async waitForTaskCount(tasks) {
      while (startedTasks.size < tasks) await once(stateEvents, "change");
    },
    getCounts: () => ({ replies: answeredSteps.size, repeated }),
  };
}
