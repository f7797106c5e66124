import { createReadStream } from "node:fs";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { computeDigest } from "../../../../platform/digest.ts";
import type { Image } from "../../../backend.ts";
import { buildUnpackCommand, type RepositoryArchive } from "../../../files/repository.ts";
import { quote } from "../../../shell/quote.ts";
import { removeContainer, startAttachedContainer } from "../container.ts";
import { demultiplexStream } from "../demultiplex.ts";
import { type ImageContext, inspectImage } from "./images.ts";

/**
 * Returns `image` with an added layer that contains `repository`, owned by the image's user. The engine caches it for
 * later runs.
 */
export async function buildRepositoryLayer(
  { engine, host }: ImageContext,
  image: Image,
  repository: RepositoryArchive,
): Promise<Image | undefined> {
  const repo = "proctor-layer";
  const tag = computeDigest([image.id, basename(repository.file, ".tar"), repository.target]).slice(0, 16);
  const findLayeredImage = async (): Promise<Image | undefined> => {
    const layer = await inspectImage(engine, `${repo}:${tag}`);
    return layer && { ...image, id: layer.id };
  };
  const existingImage = await findLayeredImage();
  if (existingImage) return existingImage;
  const { Config } = await engine.docker.getImage(image.id).inspect();
  // A commit excludes the contents of volumes.
  if (Object.keys(Config?.Volumes ?? {}).some((path) => `${repository.target}/`.startsWith(join(path, "/")))) {
    return undefined;
  }
  const user = image.user || "0";
  const script = `${buildUnpackCommand(repository)} && cat >/dev/null && chown -R ${quote(user)} ${quote(repository.target)}`;
  const { container, stream } = await startAttachedContainer(engine, {
    Image: image.id,
    Entrypoint: ["bash", "-c", script],
    Cmd: [],
    User: "0",
    HostConfig: { NetworkMode: "none" },
  });
  try {
    const { stdout, stderr } = demultiplexStream(stream);
    stdout.resume();
    // If the upload fails, the container's stderr gives the cause.
    pipeline(createReadStream(repository.file), stream, { signal: host.signal }).catch(() => stream.destroy());
    const [outputText, { StatusCode }] = await Promise.all([
      text(stderr),
      container.wait({ abortSignal: host.signal }),
    ]);
    if (StatusCode !== 0) throw new Error(`Cannot unpack the repository in ${image.name}: ${outputText.trim()}`);
    await container.commit({ _query: { container: container.id, repo, tag }, _body: { User: user } });
    return await findLayeredImage();
  } finally {
    stream.destroy();
    await removeContainer(container);
  }
}
