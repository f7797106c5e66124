import { once } from "node:events";
import { readdirSync } from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { createTestHost } from "../../../../tests/support/proctor.ts";
import { DownloadCache } from "./download-cache.ts";

const { signal } = new AbortController();

async function startServer(handleRequest) {
  const requests = [];
  const server = http.createServer((request, response) => handleRequest(response, requests.push(request), request));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { requests, url: new URL(`http://127.0.0.1:${server.address().port}/weights.bin`) };
}

function sendRequest(url, headers, signal) {
  const options = { headers: ["Host", url.host, ...headers], signal, agent: false };
  return new Promise((resolve, reject) => http.get(url, options, resolve).on("error", reject));
}

test("concurrent clients share one request, and read the body before it is complete", async () => {
  const firstChunkRead = Promise.withResolvers();
  const { url, requests } = await startServer((response) => {
    response.write("first");
    firstChunkRead.promise.then(() => response.end(" second"));
  });
  await using cache = new DownloadCache(createTestHost());
  const [early, late] = await Promise.all([1, 2].map(() => cache.getDownload({ url, sendRequest })));
  for await (const chunk of early.readBody(signal)) {
    expect(String(chunk)).toBe("first");
    break;
  }
  firstChunkRead.resolve();
  expect(await text(late.readBody(signal))).toBe("first second");
  expect(requests).toHaveLength(1);
});

test("a truncated download fails its readers, and is fetched again", async () => {
  const { url } = await startServer((response, requestCount) =>
    requestCount === 1 ? response.write("half", () => response.socket.end()) : response.end("whole"),
  );
  await using cache = new DownloadCache(createTestHost());
  const readDownload = async () => text((await cache.getDownload({ url, sendRequest })).readBody(signal));
  await expect(readDownload()).rejects.toThrow();
  await vi.waitFor(async () => expect(await readDownload()).toBe("whole"));
});

test.each([
  ["an error status", 503, {}],
  ["a file larger than the free disk space", 200, { "content-length": `${2 ** 50}` }],
])("%s is not stored", async (_, status, headers) => {
  const { url } = await startServer((response) => response.writeHead(status, headers).write("body"));
  await using cache = new DownloadCache(createTestHost());
  expect(await cache.getDownload({ url, sendRequest })).toBeUndefined();
});

test("a redirect keeps Hugging Face's metadata, and does not carry the token to another origin", async () => {
  const store = await startServer((response) => response.setHeader("set-cookie", "a=b").end("weights"));
  const hub = await startServer((response) =>
    response.writeHead(302, { location: store.url.href, "x-repo-commit": "abc" }).end(),
  );
  await using cache = new DownloadCache(createTestHost());
  const download = await cache.getDownload({ url: hub.url, token: "made-up", sendRequest });
  expect(download.headers).toEqual({ "x-repo-commit": "abc", "content-length": "7" });
  expect(hub.requests[0].headers.authorization).toBe("Bearer made-up");
  expect(store.requests[0].headers.authorization).toBeUndefined();
});

test("disposal aborts a running download and deletes the files", async () => {
  const { url } = await startServer((response) => response.write("unfinished"));
  const host = createTestHost();
  const cache = new DownloadCache(host);
  await cache.getDownload({ url, sendRequest });
  await cache[Symbol.asyncDispose]();
  expect(readdirSync(host.cacheFolder)).toEqual([]);
});
