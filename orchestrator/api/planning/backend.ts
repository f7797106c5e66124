import { homedir } from "node:os";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import type { RunPlan } from "../../run/planning/plan.ts";
import type { Backend, ImageSource } from "../../sandbox/backend.ts";
import { hasNamedRequests, type SandboxRequest } from "../../sandbox/provisioning/request.ts";
import type { Context } from "../context.ts";
import { AUTO_BACKEND } from "../options/pipeline-options.ts";
import { type BackendOptions, type BackendRegistration, findRegistration, type Registry } from "../registry.ts";
import type { RunConfig } from "../run-config.ts";
import type { ResolvedBenchmark } from "./components.ts";

/** Returns the backend that `name` selects, or for `auto` the backends to try, in order. */
export function listBackendCandidates(
  name: string,
  needsImage: boolean,
  { backends }: Registry,
): BackendRegistration[] {
  const registration = findRegistration(backends, name);
  if (registration) return [registration];
  return backends.filter(({ isAutomatic, runsImages }) => isAutomatic && (runsImages || !needsImage));
}

/** Opens the first of `candidates` that is available and can build `image`. Throws `InputError` with every cause. */
async function openFirstAvailableBackend(
  candidates: BackendRegistration[],
  image: ImageSource | undefined,
  options: BackendOptions,
  host: Host,
): Promise<Backend> {
  const errors: InputError[] = [];
  for (const [index, candidate] of candidates.entries()) {
    try {
      const backend = await candidate.openBackend(host, options);
      // A failed build falls back to the next backend. A failed pull must be fixed, so the provisioner reports it.
      if (image && "buildDirectory" in image && index < candidates.length - 1) await backend.ensureImage(image);
      const cause = errors[0]?.message.split("\n")[0]?.replace(/\.?$/, ".");
      if (cause) host.notify(`${cause} Using ${candidate.name} instead.`);
      return backend;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      errors.push(error);
    }
  }
  throw new InputError(errors.map(getErrorMessage).join("\n") || "No backend is automatic. Name one with --sandbox.");
}

/** Returns the sandbox options of `config`, and a backend that is opened only if the run needs a sandbox. */
export function planSandbox(
  config: RunConfig,
  { module }: ResolvedBenchmark,
  { host, registry }: Context,
): RunPlan["sandbox"] {
  const { image, network, gpus, gpusPerTask, mount, memory, shmSize } = config;
  const registration = findRegistration(registry.backends, config.sandbox);
  const privatePaths = [module?.path, config.dataset, config.config, config.out].filter((path) => path !== undefined);
  const backendOptions = {
    imageTimeoutMs: config.imageTimeout * 1000,
    imageBudgetBytes: config.imageBudget && config.imageBudget * 2 ** 30,
    kubernetesFile: config.kubernetes,
    hidden: [process.cwd(), homedir(), resolvePackagePath("."), ...privatePaths],
  };
  async function openBackend(requests: SandboxRequest[]): Promise<Backend> {
    const needsImage = Boolean(image) || requests.some(({ isImageOptional }) => !isImageOptional);
    const candidates = listBackendCandidates(config.sandbox, needsImage, registry);
    if (registration && !registration.runsImages && (image || hasNamedRequests(requests))) {
      const [alternative] = listBackendCandidates(AUTO_BACKEND, true, registry);
      const subject = image ? `the image ${image}` : "the tasks' images";
      throw new InputError(`${registration.name} cannot run ${subject}. Use --sandbox ${alternative?.name}.`);
    }
    return openFirstAvailableBackend(candidates, requests[0]?.image, backendOptions, host);
  }
  return {
    options: { image, network, gpus, gpusPerTask, mount, memory, shmSize },
    backend: { name: registration?.name, isRemote: registration?.isRemote, open: openBackend },
  };
}
