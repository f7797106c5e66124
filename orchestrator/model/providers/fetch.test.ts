import { once } from "node:events";
import { createServer, request as sendRequest } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { startModelServer } from "../../../tests/support/model-server.ts";
import { createProviderFetch } from "./fetch.ts";

const sendPost = (url, env, body) =>
  createProviderFetch({ api: "chat", base_url: url, timeout: 600, headers: { "x-key": "k" } }, env)(url, { body });

/** A proxy that forwards every request to one loopback port, whatever host it names. */
async function startProxy(port) {
  const requestedHosts = [];
  const proxy = createServer((incoming, response) => {
    const { host, pathname, search } = new URL(incoming.url);
    requestedHosts.push(host);
    const options = { host: "127.0.0.1", port, path: pathname + search, method: "POST", headers: incoming.headers };
    const outgoing = sendRequest(options, (answer) => answer.pipe(response.writeHead(answer.statusCode)));
    onTestFinished(() => void outgoing.destroy());
    incoming.pipe(outgoing);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  return { requestedHosts, env: { HTTP_PROXY: `http://127.0.0.1:${proxy.address().port}` } };
}

test("the proxy variables apply to every host except loopback", async () => {
  using server = await startModelServer((body) => ({ status: 201, body }));
  const { requestedHosts, env } = await startProxy(new URL(server.url).port);
  for (const url of [`${server.url}?v=1`, "http://model.invalid/v1?v=1"]) {
    const response = await sendPost(url, env, '{"a":"é"}');
    expect(response.status).toBe(201);
    expect(await response.json()).toEqual({ a: "é" });
  }
  expect(requestedHosts).toEqual(["model.invalid"]);
  expect(server.requests).toMatchObject(Array(2).fill({ url: "/v1?v=1", headers: { "x-key": "k" } }));
});

test("a response above the size limit is rejected, with or without a proxy", async () => {
  const chunk = Buffer.alloc(2 ** 20);
  using server = await startModelServer((_body, _request, response) => {
    response.on("drain", () => response.write(chunk)).write(chunk);
  });
  for (const env of [{}, (await startProxy(new URL(server.url).port)).env])
    await expect(sendPost(server.url, env, "{}")).rejects.toThrow("limit of 64 MiB");
});

test("the timeout limits each silence, not the whole stream", async () => {
  const opened = Promise.withResolvers();
  using server = await startModelServer((_body, _request, response) => {
    response.write("data: 0\n\n");
    opened.resolve(response);
  });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const reader = (await sendPost(server.url, {}, "{}")).body.getReader();
  for (let count = 0; count < 3; count++) {
    expect((await reader.read()).done).toBe(false);
    vi.advanceTimersByTime(599_000);
    (await opened.promise).write("data: 1\n\n");
  }
  await reader.read();
  vi.advanceTimersByTime(600_000);
  await expect(reader.read()).rejects.toThrow("no reply within 600 s");
});
