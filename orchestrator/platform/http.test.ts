import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { startModelServer } from "../../tests/support/model-server.ts";
import { HttpClient } from "./http.ts";
import { readProxySettings } from "./proxy.ts";

const getResource = (address, env = {}, headers = {}) =>
  new HttpClient(env).getResource(new URL(address), headers, new AbortController().signal);

test("a redirect to another origin is followed without the authorization header", async () => {
  using store = await startModelServer(() => ({ body: "content" }));
  using hub = await startModelServer((_, { url }) => ({
    status: 302,
    headers: { location: url === "/first" ? "/second" : `${store.origin}/file` },
    body: "",
  }));
  expect(await text(await getResource(`${hub.origin}/first`, {}, { authorization: "Bearer key" }))).toBe("content");
  expect(hub.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer key", "Bearer key"]);
  expect(store.requests[0].headers.authorization).toBeUndefined();
});

test("a redirect loop is an error", async () => {
  using server = await startModelServer(() => ({ status: 307, headers: { location: "/" }, body: "" }));
  await expect(getResource(server.origin)).rejects.toThrow("more than 20 times");
});

test("HTTPS asks the proxy for a tunnel with its credentials, and a refusal does not show them", async () => {
  const tunnelRequests = [];
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    tunnelRequests.push({ url, credentials: atob(headers["proxy-authorization"].split(" ")[1]) });
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const env = { HTTP_PROXY: `user:top%40secret@127.0.0.1:${proxy.address().port}` };
  const error = await getResource("https://model.invalid/v1", env).catch((thrown) => thrown);
  expect(tunnelRequests).toEqual([{ url: "model.invalid:443", credentials: "user:top@secret" }]);
  expect(error.message).toContain("407");
  expect(error.message).not.toContain("secret");
});

test("a SOCKS proxy is an error only for the requests that would use it", async () => {
  using server = await startModelServer(() => ({ body: "direct" }));
  const env = { HTTP_PROXY: `socks5://${new URL(server.origin).host}` };
  expect(await text(await getResource(server.origin, env))).toBe("direct");
  await expect(getResource("http://model.invalid", env)).rejects.toThrow("not an http:// or https:// address");
});

test.each([
  ["*", "a.example", true],
  ["other.example, Lab.example", "gpu.lab.example", true],
  [".lab.example", "lab.example", true],
  ["lab.example", "mylab.example", false],
  ["lab.example:8000", "lab.example", false],
  ["[fd00::1]:443", "fd00::1", true],
  ["fd00::1", "fd00::1", true],
  ["", "lab.example", false],
])("NO_PROXY=%j exempts port 443 of %s: %s", (NO_PROXY, host, expected) => {
  expect(readProxySettings({ NO_PROXY }).isExempt(host, 443)).toBe(expected);
});
