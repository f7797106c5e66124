import { randomUUID } from "node:crypto";
import { basename, join, sep } from "node:path";
import { createInterface } from "node:readline";
import { addAbortSignal, type Readable } from "node:stream";
import { readText } from "../../../../input/text.ts";
import { Deadline } from "../../../../platform/deadline.ts";
import { computeDigest } from "../../../../platform/digest.ts";
import { getErrorMessage, InputError } from "../../../../platform/errors.ts";
import { sanitizeFileName } from "../../../../platform/files.ts";
import type { Host } from "../../../../platform/host.ts";
import { resolvePackagePath } from "../../../../platform/package.ts";
import {
  type BuiltImageSource,
  IMAGE_ID_PATTERN,
  type Image,
  type ImageSource,
  type PulledImageSource,
} from "../../../backend.ts";
import {
  type ArchiveEntry,
  digestEntries,
  excludeIgnoredEntries,
  listDirectoryEntries,
  packArchive,
} from "../../../files/archive.ts";
import { getProxyBuildArguments } from "../client-config.ts";
import { createOwnerLabels, removeContainer } from "../container.ts";
import { type Engine, getEngineCapacity, getHttpStatus } from "../engine.ts";
import { BUILDKIT_TRACE, decodeTraceLines } from "./buildkit.ts";
import { findRegistryCredentials } from "./credentials.ts";
import { listBaseImages, needsBuildKit } from "./dockerfile.ts";
import type { ImageBudget } from "./image-budget.ts";

const PROGRESS_INTERVAL_MS = 5000;
const DOCKERFILE = "Dockerfile";
const IGNORE_FILE = ".dockerignore";
const MIN_FREE_BYTES = 2 ** 29;
const DISK_CHECK_INTERVAL_MS = 1000;

export interface ImageContext {
  engine: Engine;
  host: Host;
  /** The timeout of one pull or build. */
  timeoutMs: number;
  /** The setting that supplied `timeoutMs`, for error messages. Default: --image-timeout. */
  timeoutSetting?: string;
  /** Counts the image if it has to be fetched. */
  budget?: ImageBudget;
}

interface ProgressEvent {
  id?: string;
  aux?: unknown;
  stream?: string;
  status?: string;
  error?: string;
  errorDetail?: { message?: string };
  progressDetail?: { current?: number; total?: number };
}

export async function inspectImage({ docker }: Engine, name: string): Promise<Image | undefined> {
  try {
    const { Id, Config } = await docker.getImage(name).inspect();
    const pairs = (Config?.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2));
    const entrypoint = Config?.Entrypoint?.length ? [Config.Entrypoint].flat() : undefined;
    const workdir = Config?.WorkingDir || undefined;
    return { name, id: Id, env: Object.fromEntries(pairs), user: Config?.User ?? "", workdir, entrypoint };
  } catch (error) {
    if (getHttpStatus(error) === 404) return undefined;
    throw error;
  }
}

async function followProgress(events: Readable, label: string, host: Host): Promise<void> {
  // Several images may be built at once.
  const shortLabel = label.replace(/(:[\da-f]{6})[\da-f]+$/, "$1");
  const downloaded = new Map<string, number>();
  let lastReportedAt = performance.now();
  for await (const line of createInterface({ input: events })) {
    if (!line.trim()) continue;
    const event: ProgressEvent = JSON.parse(line);
    // The engine reports failures inside the stream, after responding with status 200.
    const failure = event.errorDetail?.message ?? event.error;
    if (failure) throw new Error(failure);
    if (event.stream?.trim()) host.notify(`  ${shortLabel}: ${event.stream.trim()}`);
    if (event.id === BUILDKIT_TRACE)
      for (const outputText of await decodeTraceLines(String(event.aux))) host.notify(`  ${shortLabel}: ${outputText}`);
    if (event.status === "Downloading") downloaded.set(event.id ?? "", event.progressDetail?.current ?? 0);
    if (event.status && performance.now() - lastReportedAt > PROGRESS_INTERVAL_MS) {
      lastReportedAt = performance.now();
      const megabytes = Math.round([...downloaded.values()].reduce((sum, bytes) => sum + bytes, 0) / 1e6);
      host.notify(`  ${label}: ${megabytes} MB downloaded (${event.status.toLowerCase()})`);
    }
  }
}

async function assertFreeDiskSpace(engine: Engine): Promise<void> {
  const freeBytes = (await getEngineCapacity(engine).catch(() => undefined))?.freeDiskBytes;
  if (freeBytes === undefined || freeBytes >= MIN_FREE_BYTES) return;
  throw new Error(`the engine's disk has only ${Math.floor(freeBytes / 2 ** 20)} MiB free (see \`docker system df\`)`);
}

/** Returns the image `name`, first calling `createImage` to pull or build it if it is missing. */
async function ensureImage(
  context: ImageContext & { alternative?: string },
  name: string,
  verb: "pull" | "build",
  createImage: (
    abortSignal: AbortSignal,
    followEvents: (events: NodeJS.ReadableStream) => Promise<void>,
  ) => Promise<void>,
): Promise<Image> {
  const { engine, host, timeoutMs, timeoutSetting = "--image-timeout", alternative, budget } = context;
  const lowDiskSpace = new AbortController();
  using deadline = new Deadline(timeoutMs, host.signal, lowDiskSpace.signal);
  const { signal } = deadline;
  let diskCheckTimer: NodeJS.Timeout | undefined;
  const fetchImage = async (): Promise<Image> => {
    await assertFreeDiskSpace(engine);
    diskCheckTimer = setInterval(
      () => assertFreeDiskSpace(engine).catch((error) => lowDiskSpace.abort(error)),
      DISK_CHECK_INTERVAL_MS,
    );
    host.notify(`The engine lacks the image ${name}; ${verb}ing it`);
    await createImage(signal, (events) => followProgress(addAbortSignal(signal, events as Readable), name, host));
    const image = await inspectImage(engine, name);
    if (!image) throw new Error("the engine reported success, but the image is missing");
    return image;
  };
  try {
    const existingImage = await inspectImage(engine, name);
    if (existingImage) return existingImage;
    if (IMAGE_ID_PATTERN.test(name)) throw new Error("the engine has no image with this id");
    return await (budget ? budget.fetchWithinBudget(fetchImage) : fetchImage());
  } catch (error) {
    host.signal.throwIfAborted();
    const reason = deadline.hasExpired
      ? `it took more than ${timeoutMs / 1000} s (see ${timeoutSetting})`
      : getErrorMessage(lowDiskSpace.signal.reason ?? error).trim();
    const loginHint = verb === "pull" ? "If it needs a login, run `docker login` first. " : "";
    throw new InputError(
      `Cannot ${verb} the image ${name}: ${reason}\n${loginHint}--image chooses another image.${alternative ? `\n${alternative}` : ""}`,
    );
  } finally {
    clearInterval(diskCheckTimer);
  }
}

function getPlatformOption({ env }: Host): { platform?: string } {
  return env.DOCKER_DEFAULT_PLATFORM ? { platform: env.DOCKER_DEFAULT_PLATFORM } : {};
}

export function pullImage(context: ImageContext, { name, alternative }: PulledImageSource): Promise<Image> {
  // A name without a tag would pull every tag.
  const tagged = /[:@]/.test(basename(name)) ? name : `${name}:latest`;
  const { engine, host } = context;
  return ensureImage({ ...context, alternative }, name, "pull", async (abortSignal, followEvents) => {
    const authconfig = await findRegistryCredentials(name, host);
    await followEvents(await engine.docker.pull(tagged, { ...getPlatformOption(host), authconfig, abortSignal }));
  });
}

/** Returns the entries of `directory` that `docker build` would send as the build context. */
async function readBuildContext(directory: string, dockerfile = DOCKERFILE): Promise<ArchiveEntry[]> {
  const entries = await listDirectoryEntries(directory);
  if (!entries.some(({ path, type }) => path === IGNORE_FILE && type === "file")) return entries;
  const patterns = (await readText(join(directory, IGNORE_FILE))).split(/\r?\n/);
  return excludeIgnoredEntries(entries, [...patterns, `!${dockerfile}`]);
}

async function createBuildSpec(context: ImageContext, source: BuiltImageSource) {
  const { buildDirectory: directory, dockerfile, target, buildArguments, label = basename(directory) } = source;
  const entries = await readBuildContext(directory, dockerfile);
  const selection = { ...(dockerfile && { dockerfile }), ...(target && { target }) };
  const isBundledImage = ["sandbox-images", "examples"].some((name) =>
    directory.startsWith(resolvePackagePath(name) + sep),
  );
  const base = isBundledImage && context.host.env.PROCTOR_BASE_IMAGE;
  const buildargs: Record<string, string> = { ...buildArguments, ...(base && { BASE: base }) };
  const tag = computeDigest([
    await digestEntries(entries),
    buildargs,
    ...Object.values(getPlatformOption(context.host)),
    ...Object.entries(selection),
  ]).slice(0, 16);
  const name = `proctor-${sanitizeFileName(label).toLowerCase()}:${tag}`;
  return { entries, buildargs, selection, name };
}

/** The name of a built image depends on its build context. */
export async function getImageName(context: ImageContext, source: ImageSource): Promise<string> {
  return "name" in source ? source.name : (await createBuildSpec(context, source)).name;
}

/** A build gets no credentials, because its Dockerfile could direct them to any registry. */
async function pullPrivateBaseImages(context: ImageContext, names: string[]): Promise<void> {
  for (const name of names) {
    if (
      (await inspectImage(context.engine, name).catch(() => true)) ||
      !(await findRegistryCredentials(name, context.host))
    )
      continue;
    // The build reports an image that is still missing.
    await pullImage({ ...context, budget: undefined }, { name }).catch(() => context.host.signal.throwIfAborted());
  }
}

/**
 * Retags `temporaryTag` as `name`, unless another process built the image concurrently. A run resumes only on its
 * original image, so a tag must never move. The engine overwrites tags but enforces unique container names, so a
 * container serves as the lock: the image whose container gets the name is tagged.
 */
async function publishImage(engine: Engine, temporaryTag: string, name: string): Promise<void> {
  const { docker } = engine;
  const lockContainer = docker.getContainer(name.replace(":", "-"));
  try {
    const options = { name: lockContainer.id, Image: temporaryTag, Entrypoint: ["true"], Labels: createOwnerLabels() };
    await docker.createContainer(options).catch(() => undefined);
    const selectedImage = (await lockContainer.inspect().catch(() => undefined))?.Image ?? temporaryTag;
    const [repo = name, tag] = name.split(":");
    if (!(await inspectImage(engine, name))) await docker.getImage(selectedImage).tag({ repo, tag });
  } finally {
    await removeContainer(lockContainer);
    // Another build may be using the temporary image's layers.
    await docker
      .getImage(temporaryTag)
      .remove({ noprune: true })
      .catch(() => undefined);
  }
}

/**
 * Builds the Dockerfile in `directory`, once per content hash. For bundled images, `PROCTOR_BASE_IMAGE` sets the `BASE`
 * argument.
 */
export async function buildImage(context: ImageContext, source: BuiltImageSource): Promise<Image> {
  const { buildDirectory: directory, timeoutMs = context.timeoutMs } = source;
  const { engine, host } = context;
  const { entries, buildargs, selection, name } = await createBuildSpec(context, source);
  const timeoutOverride = timeoutMs < context.timeoutMs ? { timeoutMs, timeoutSetting: "build_timeout_sec" } : {};
  const temporaryTag = `${name}-${randomUUID()}`;
  return ensureImage({ ...context, ...timeoutOverride }, name, "build", async (abortSignal, followEvents) => {
    const dockerfile = await readText(join(directory, selection.dockerfile ?? DOCKERFILE)).catch(() => "");
    await pullPrivateBaseImages(context, listBaseImages(dockerfile, buildargs));
    const options = {
      t: temporaryTag,
      buildargs: { ...getProxyBuildArguments(engine.address, host.env), ...buildargs },
      forcerm: true,
      ...selection,
      ...getPlatformOption(host),
      ...(!engine.podman && needsBuildKit(dockerfile) && ({ version: "2" } as const)),
    };
    try {
      await followEvents(await engine.docker.buildImage(await packArchive(entries), { ...options, abortSignal }));
      await publishImage(engine, temporaryTag, name);
    } catch (error) {
      // A build can fail by reusing a cached layer of a concurrent build's temporary image while that is being removed.
      if (abortSignal.aborted || !(await inspectImage(engine, name))) throw error;
    }
  });
}
