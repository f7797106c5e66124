import { once } from "node:events";
import { Duplex, PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { connect } from "node:tls";
import { expect, test } from "vitest";
import { ANY_HOST, HostPolicy, isValidHostEntry } from "./host-policy.ts";
import { createServerNameFilter } from "./server-name.ts";

const policy = new HostPolicy(["Files.Example", "*.cdn.example", "12.0.0.0/24", "13.0.0.1", "2a00:2::/32"]);

test.each(["files.example", "FILES.example.", "a.cdn.example", "a.b.cdn.example", "12.0.0.9", "13.0.0.1", "2a00:2::1"])(
  "an allowlist admits %s",
  (host) => expect(policy.allowsHost(host)).toBe(true),
);

test.each(["a.files.example", "files.example.other", "cdn.example", "xcdn.example", "12.0.1.1", "13.0.0.2", ""])(
  "an allowlist denies %j",
  (host) => expect(policy.allowsHost(host)).toBe(false),
);

test("an empty allowlist denies every host", () => {
  expect(new HostPolicy([]).allowsHost("files.example")).toBe(false);
});

test("the public policy admits every host", () => {
  expect(new HostPolicy([ANY_HOST]).allowsHost("files.example")).toBe(true);
});

test.each(["*", "https://a.example", "a.example:443", "a.*.example", "[::1]", "12.0.0.0/33", "12.0.0", ""])(
  "%j is not a valid entry",
  (entry) => expect(isValidHostEntry(entry)).toBe(false),
);

async function createClientHello(servername) {
  const writable = new PassThrough();
  const client = connect({ socket: Duplex.from({ readable: new PassThrough(), writable }), servername });
  const [hello] = await once(writable, "data");
  client.on("error", () => {}).destroy();
  return hello;
}

function filterByteByByte(data) {
  const filter = createServerNameFilter((name) => {
    if (!policy.allowsHost(name)) throw new Error(`denied ${name}`);
  });
  return buffer(Readable.from([...data].map((byte) => Buffer.of(byte))).pipe(filter));
}

test.each(["files.example", ""])("a TLS handshake for the server name %j passes unchanged", async (name) => {
  const hello = await createClientHello(name);
  expect(await filterByteByByte(hello)).toEqual(hello);
});

test("a TLS handshake for another site is rejected", async () => {
  await expect(filterByteByByte(await createClientHello("other.example"))).rejects.toThrow("denied other.example");
});

test("another protocol passes unchanged", async () => {
  expect(String(await filterByteByByte(Buffer.from("SSH-2.0-client\r\n")))).toBe("SSH-2.0-client\r\n");
});
