import { ModelClient } from "../../orchestrator/model/client.ts";
import { modelEntrySchema } from "../../orchestrator/model/config/model-entry.ts";

/** Creates a client for a mock server, with minimal retry delays. Notifications are collected in `notices`. */
export function createTestClient(server, { apiKey, env = {}, ...settings } = {}) {
  const notices = [];
  const entry = modelEntrySchema.parse({
    model: "m",
    api: "chat",
    base_url: server.url,
    retry_min_wait: 0.001,
    ...settings,
  });
  const client = new ModelClient({ ...entry, name: "test", apiKey }, { env, notify: (line) => notices.push(line) });
  return Object.assign(client, { notices });
}

/** Returns `replies` in request order, and repeats the last one. */
export function respondInOrder(...replies) {
  let requestCount = 0;
  return (...request) => {
    const reply = replies[Math.min(requestCount++, replies.length - 1)];
    return typeof reply === "function" ? reply(...request) : reply;
  };
}
