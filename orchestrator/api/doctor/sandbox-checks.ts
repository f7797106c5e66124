import { GRADER_SANDBOX } from "../../grading/runner/sandbox-request.ts";
import type { Host } from "../../platform/host.ts";
import type { Backend, Image, ImageSource, SandboxSpec } from "../../sandbox/backend.ts";
import { probeGpus } from "../../sandbox/gpu/gpu-probe.ts";
import { restrictToVisibleGpus } from "../../sandbox/gpu/gpu-visibility.ts";
import { findGpuDevices } from "../../sandbox/gpu/gpus.ts";
import { formatGib } from "../../sandbox/provisioning/preflight.ts";
import { createDefaultSpec } from "../../sandbox/provisioning/spec.ts";
import { Sandbox } from "../../sandbox/sandbox.ts";
import type { Context } from "../context.ts";
import { listBackendCandidates } from "../planning/backend.ts";
import type { Registry } from "../registry.ts";
import { type Check, createFailedCheck, type DoctorConfig } from "./check.ts";
import { checkFreeSpace } from "./host-checks.ts";

/** A cluster has to pull an image to inspect it. */
const IMAGE_TIMEOUT_MS = 120_000;
const PYTHON_VERSION_COMMAND = `python3 -V && python3 -c 'import numpy; print("NumPy", numpy.__version__)'`;

/** Returns the backend that a run would select. If a later candidate is available, earlier failures are warnings. */
async function* checkBackend(
  config: DoctorConfig,
  { host, registry }: Context,
): AsyncGenerator<Check, Backend | undefined> {
  const options = { imageTimeoutMs: IMAGE_TIMEOUT_MS, hidden: [], kubernetesFile: config.kubernetes };
  const failures: Check[] = [];
  for (const candidate of listBackendCandidates(config.sandbox, Boolean(config.image), registry)) {
    const { name } = candidate;
    try {
      const backend = await candidate.openBackend(host, options);
      for (const failure of failures)
        yield { ...failure, status: "warning", fix: `${failure.fix} Only tasks that require an image need it.` };
      yield { name, status: "ok", detail: backend.description };
      return backend;
    } catch (error) {
      failures.push(createFailedCheck(name, error, "Fix that error, or choose another backend with --sandbox."));
    }
  }
  yield* failures;
  return undefined;
}

async function listKnownImages({ benchmarks }: Registry): Promise<Record<string, ImageSource>> {
  const benchmarkImages = await Promise.all(benchmarks.map((benchmark) => benchmark.listImages?.()));
  return Object.assign({ "graded functions": GRADER_SANDBOX.image }, ...benchmarkImages);
}

/** Returns the first available image, for starting a sandbox. */
async function* checkImages(
  backend: Backend,
  imageName: string | undefined,
  registry: Registry,
): AsyncGenerator<Check, Image | undefined> {
  const name = "image";
  if (!backend.runsImages) {
    if (!imageName) return backend.ensureImage(GRADER_SANDBOX.image);
    yield { name, status: "problem", detail: `${backend.name} runs no images`, fix: "Use --sandbox docker." };
    return undefined;
  }
  if (!backend.findImage && !imageName) return undefined;
  const sources = imageName ? { [imageName]: { name: imageName } } : await listKnownImages(registry);
  let firstImage: Image | undefined;
  for (const [purpose, source] of Object.entries(sources)) {
    try {
      const image = await (backend.findImage ? backend.findImage(source) : backend.ensureImage(source));
      firstImage ??= image;
      if (image) yield { name, status: "ok", detail: imageName ? image.name : `${image.name}, for ${purpose}` };
      else if ("buildDirectory" in source)
        yield { name, status: "skipped", detail: `the first run builds the image for ${purpose}` };
      else {
        const fix = `A run pulls it. To do that now: docker pull ${source.name}`;
        yield { name, status: "warning", detail: `the engine lacks ${imageName ?? `the image for ${purpose}`}`, fix };
      }
    } catch (error) {
      yield createFailedCheck(name, error, "Check the image's name.");
    }
  }
  return firstImage;
}

async function checkSandboxStart(backend: Backend, spec: SandboxSpec, host: Host): Promise<Check> {
  const name = "sandbox";
  try {
    await using sandbox = await Sandbox.start(backend, spec, host.signal);
    const { output, exitCode } = await sandbox.runClean(PYTHON_VERSION_COMMAND);
    const versions = output.match(/^(Python|NumPy) \S+/gm) ?? [];
    const detail = `starts${versions.length > 0 ? `, with ${versions.join(" and ")}` : ""}`;
    if (exitCode === 0 || backend.runsImages) return { name, status: "ok", detail };
    const fix = "Run: sudo apt-get install python3 python3-numpy";
    return { name, status: "warning", detail: `${detail}; grading functions needs Python with NumPy`, fix };
  } catch (error) {
    host.signal.throwIfAborted();
    return createFailedCheck(name, error, "An image needs bash, coreutils and tar. Choose another with --image.");
  }
}

async function checkGpus(
  backend: Backend,
  spec: SandboxSpec | undefined,
  { gpus }: DoctorConfig,
  host: Host,
): Promise<Check> {
  const name = "gpus";
  if (gpus === "none") return { name, status: "skipped", detail: "--gpus none" };
  if (!gpus && findGpuDevices("all").length === 0) {
    const detail = "this machine has no NVIDIA GPU with a driver; --gpus all queries the engine";
    return { name, status: "skipped", detail };
  }
  if (!spec) {
    const fix = "Name an image that the engine has with --image.";
    return { name, status: "warning", detail: "no sandbox to check them in", fix };
  }
  try {
    const request = await restrictToVisibleGpus(gpus ?? "all", backend, host);
    const { count, methodName: mechanism } = await probeGpus(backend, spec, request, host.signal);
    return { name, status: "ok", detail: `${count}, through ${mechanism}` };
  } catch (error) {
    host.signal.throwIfAborted();
    return { ...createFailedCheck(name, error, "Check that nvidia-smi works."), status: gpus ? "problem" : "warning" };
  }
}

export async function* checkSandboxes(config: DoctorConfig, context: Context): AsyncGenerator<Check> {
  const { host, registry } = context;
  const backend = yield* checkBackend(config, context);
  if (!backend) return;
  const capacity = await backend.getCapacity?.();
  if (capacity) {
    const detail = `${capacity.cpus} cores, ${formatGib(capacity.memoryBytes)} of memory`;
    yield { name: "capacity", status: "ok", detail };
  }
  if (capacity?.freeDiskBytes !== undefined)
    yield checkFreeSpace(
      "the engine's images",
      capacity.freeDiskBytes,
      "Free some disk space; see `docker system df`.",
    );
  const image = yield* checkImages(backend, config.image, registry);
  const spec = image && createDefaultSpec(backend, image);
  const startCheck = spec && (await checkSandboxStart(backend, spec, host));
  yield startCheck ?? { name: "sandbox", status: "skipped", detail: "no image is available yet; --image names one" };
  yield await checkGpus(backend, startCheck?.status === "problem" ? undefined : spec, config, host);
}
