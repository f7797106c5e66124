import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";

const MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json";
const computeBlobDigest = (bytes) => `sha256:${hash("sha256", bytes)}`;

/** Returns an uncompressed layer with one file. */
export function createLayer(name, content) {
  const archive = pack();
  archive.entry({ name, mtime: new Date(0) }, content);
  archive.finalize();
  return buffer(archive);
}

/**
 * Starts a read-only image registry on loopback, which an engine reaches without TLS. With `login`, such as
 * `user:password`, it requires basic authentication. A manifest is served once `onManifestRequest` has resolved.
 */
export async function startImageRegistry({ login, onManifestRequest } = {}) {
  const blobs = new Map();
  const manifests = new Map();
  const authorizations = new Set();
  const server = createServer(async ({ url, headers, method }, response) => {
    const credentials = Buffer.from(headers.authorization?.split(" ")[1] ?? "", "base64").toString();
    if (credentials) authorizations.add(credentials);
    if (login && credentials !== login)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end("{}");
    if (url === "/v2/") return response.end("{}");
    const [, repository, kind, reference] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(url) ?? [];
    if (kind === "manifests") await onManifestRequest?.(repository);
    const content = blobs.get(reference) ?? manifests.get(`${repository}:${reference}`);
    if (!content) return response.writeHead(404).end('{"errors":[{"code":"MANIFEST_UNKNOWN"}]}');
    response.writeHead(200, {
      "content-type": kind === "manifests" ? MANIFEST_TYPE : "application/octet-stream",
      "content-length": content.length,
      "docker-content-digest": kind === "blobs" ? reference : computeBlobDigest(content),
    });
    return response.end(method === "HEAD" ? undefined : content);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${server.address().port}`;
  const addBlob = (mediaType, content) => {
    const digest = computeBlobDigest(content);
    blobs.set(digest, content);
    return { mediaType, size: content.length, digest };
  };
  return {
    address,
    /** Every `user:password` that a request has carried. */
    authorizations,
    /** Publishes an uncompressed layer. */
    addLayer: (tar) => ({
      diffId: computeBlobDigest(tar),
      blob: addBlob("application/vnd.docker.image.rootfs.diff.tar.gzip", gzipSync(tar, { level: 0 })),
    }),
    /** Publishes an image of results of `addLayer`, and returns its name. */
    addImage(repository, layers) {
      const diff_ids = layers.map(({ diffId }) => diffId);
      const config = {
        architecture: process.arch === "x64" ? "amd64" : process.arch,
        os: "linux",
        config: {},
        rootfs: { type: "layers", diff_ids },
        history: diff_ids.map((id) => ({ created: new Date(0), created_by: id })),
      };
      const manifest = Buffer.from(
        JSON.stringify({
          schemaVersion: 2,
          mediaType: MANIFEST_TYPE,
          config: addBlob("application/vnd.docker.container.image.v1+json", Buffer.from(JSON.stringify(config))),
          layers: layers.map(({ blob }) => blob),
        }),
      );
      addBlob(MANIFEST_TYPE, manifest);
      manifests.set(`${repository}:latest`, manifest);
      return `${address}/${repository}:latest`;
    },
    [Symbol.dispose]() {
      server.close();
      server.closeAllConnections();
    },
  };
}
