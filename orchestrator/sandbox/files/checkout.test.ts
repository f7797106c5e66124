import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { commitFiles, runGit } from "../../../tests/support/repository.ts";
import { CheckoutCache } from "./checkout.ts";

const readArchivedFile = ({ file }, path) => execFileSync("tar", ["-xOf", file, path], { encoding: "utf8" });

function createRepository(files, url = createTemporaryDirectory()) {
  return { url, commit: commitFiles(url, files) };
}

/** Creates a repository whose submodule `path` is at `commit`, with `submoduleUrl` in .gitmodules. */
function createSuperproject(path, submoduleUrl, commit, url = createTemporaryDirectory()) {
  commitFiles(url, { ".gitmodules": `[submodule "some.name"]\n\tpath = ${path}\n\turl = ${submoduleUrl}\n` });
  mkdirSync(join(url, path), { recursive: true });
  runGit(url, "update-index", "--add", "--cacheinfo", `160000,${commit},${path}`);
  runGit(url, "commit", "--quiet", "--message=submodule");
  return { url, commit: runGit(url, "rev-parse", "HEAD") };
}

function createZip(files) {
  const program = `import io, json, sys, zipfile
buffer = io.BytesIO()
with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
    for name, text in json.loads(sys.argv[1]).items(): archive.writestr(name, text)
sys.stdout.buffer.write(buffer.getvalue())`;
  return execFileSync("python3", ["-c", program, JSON.stringify(files)]);
}

async function startFileServer(files) {
  const requestedPaths = [];
  const server = createServer(({ url }, response) => {
    requestedPaths.push(url);
    response.writeHead(url in files ? 200 : 404).end(files[url]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { origin: `http://127.0.0.1:${server.address().port}`, requestedPaths };
}

test("includes nested submodules at their pinned commits, from relative URLs too", async () => {
  const directory = createTemporaryDirectory();
  const inner = createRepository({ a: "pinned" }, join(directory, "inner"));
  commitFiles(inner.url, { a: "newer" });
  const middle = createSuperproject("inner", "../inner", inner.commit, join(directory, "middle"));
  const outer = createSuperproject("third party/middle", middle.url, middle.commit);
  const checkouts = new CheckoutCache(createTestHost());
  await checkouts.getCheckout(outer);
  const checkout = await checkouts.getCheckout({ ...outer, hasSubmodules: true });
  expect(readArchivedFile(checkout, "third party/middle/inner/a")).toBe("pinned");
  expect(checkout.commit).toBe(outer.commit);
});

test("a remote repository cannot name a submodule on this machine", async () => {
  const local = createRepository({ a: "private" });
  const superproject = createSuperproject("local", local.url, local.commit);
  const url = "https://git.invalid/superproject";
  const env = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: `url.${superproject.url}.insteadOf`, GIT_CONFIG_VALUE_0: url };
  const checkout = await new CheckoutCache(createTestHost(env)).getCheckout({ url, hasSubmodules: true });
  expect(checkout.missingAssets).toEqual([{ path: "local", reason: expect.stringContaining("not remote") }]);
});

test("adds another repository's file, and never replaces a committed file", async () => {
  const repository = createRepository({ other: "other", "utils/picture": "picture" });
  const assets = ["data/new/cat.jpg", "a"].map((path) => ({ path, repository, file: "utils/picture" }));
  const checkout = await new CheckoutCache(createTestHost()).getCheckout({ ...createRepository({ a: "a" }), assets });
  expect(readArchivedFile(checkout, "data/new/cat.jpg")).toBe("picture");
  expect(readArchivedFile(checkout, "a")).toBe("a");
});

test("downloads once across runs, and extracts ZIP archives with or without a top-level directory", async () => {
  const { origin, requestedPaths } = await startFileServer({
    "/large.zip": createZip({ "large/vocab": "large" }),
    "/small.zip": createZip({ vocab: "small" }),
    "/songs.tar.gz": "songs",
  });
  const assets = [
    { path: "model/large", url: `${origin}/large.zip` },
    { path: "model/small", url: `${origin}/small.zip` },
    { path: "songs.tar.gz", url: `${origin}/songs.tar.gz` },
  ];
  const source = { ...createRepository({ a: "a" }), assets };
  const host = createTestHost();
  await new CheckoutCache(host).getCheckout(source);
  const checkout = await new CheckoutCache(host).getCheckout(source);
  expect(readArchivedFile(checkout, "model/large/vocab")).toBe("large");
  expect(readArchivedFile(checkout, "model/small/vocab")).toBe("small");
  expect(readArchivedFile(checkout, "songs.tar.gz")).toBe("songs");
  expect(requestedPaths).toHaveLength(3);
});

test("a failed download is reported, and is attempted again by the next run", async () => {
  const files = {};
  const { origin } = await startFileServer(files);
  const source = { ...createRepository({ a: "a" }), assets: [{ path: "weights", url: `${origin}/weights` }] };
  const host = createTestHost();
  const incomplete = await new CheckoutCache(host).getCheckout(source);
  expect(incomplete.missingAssets).toEqual([{ path: "weights", reason: "HTTP 404" }]);
  expect(host.notices).toContain("The checkout lacks weights: HTTP 404");
  files["/weights"] = "weights";
  expect(readArchivedFile(await new CheckoutCache(host).getCheckout(source), "weights")).toBe("weights");
});

test("a download that is no ZIP archive is an error that names its cache file", async () => {
  const { origin } = await startFileServer({ "/model.zip": "<html>Log in</html>" });
  const source = { ...createRepository({ a: "a" }), assets: [{ path: "model", url: `${origin}/model.zip` }] };
  await expect(new CheckoutCache(createTestHost()).getCheckout(source)).rejects.toThrow(/\.asset is damaged/);
});
