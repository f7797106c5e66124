import { setTimeout as sleep } from "node:timers/promises";
import type { WebSocket } from "ws";

/** Waits up to `timeoutMs` for `clients` to close, then terminates the remaining connections. */
export async function closeClients(clients: WebSocket[], timeoutMs: number): Promise<void> {
  const closed = clients.map((client) => new Promise((resolve) => client.on("close", resolve)));
  await Promise.race([Promise.all(closed), sleep(timeoutMs, undefined, { ref: false })]);
  for (const client of clients) client.terminate();
}
