import { assertNoValidationErrors, getErrorMessage, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Backend, SandboxSpec } from "../backend.ts";
import type { GpuDevice, GpuPool, GpuRequirement } from "../gpu/gpu-pool.ts";
import { openGpuPool } from "../gpu/gpu-probe.ts";
import type { GpuRequest } from "../gpu/gpus.ts";
import { hasNamedRequests, type SandboxDemand, type SandboxRequest } from "./request.ts";

/** The GPUs of a run's instances, by instance key. */
export interface GpuPlan {
  pool?: GpuPool;
  /** An instance without an entry leases nothing, and sees no GPU. */
  requirements: Map<string, GpuRequirement>;
  /** Why an instance lacks the GPUs that it needs. It still runs, and its record has the reason. */
  shortfalls: Map<string, string>;
}

interface GpuPlanContext {
  backend: Backend;
  demand: SandboxDemand;
  /** `SpecCatalog.checkWithWorkingImage`. */
  checkWithWorkingImage<T>(
    requests: SandboxRequest[],
    runCheck: (spec: SandboxSpec) => Promise<T>,
  ): Promise<T | undefined>;
  host: Host;
}

function formatGpuCount(count: number): string {
  return count === 1 ? "1 GPU" : `${count || "no"} GPUs`;
}

/** The GPUs that the pool should hold, or `undefined` for a run without any. */
export function getGpuRequest({ dataset, options: { gpus, gpusPerTask } }: SandboxDemand): GpuRequest | undefined {
  if (gpus === "none" && gpusPerTask) throw new InputError("--gpus-per-task cannot be used with --gpus none.");
  if (gpus === "none" || dataset.every((request) => request.gpus === 0)) return undefined;
  return gpus ?? (gpusPerTask || dataset.some((request) => request.gpus) ? "all" : undefined);
}

/** The maximum number of instances that the pool can serve concurrently. */
export function getGpuCapacity({ pool, requirements }: GpuPlan): number {
  const gpuCount = pool?.gpus.length ?? 0;
  return requirements
    .values()
    .map(({ count, share }) => Math.floor((gpuCount * Math.floor(1 / share + 1e-9)) / count))
    .reduce((maximum, capacity) => Math.max(maximum, capacity), 0);
}

function getDefaultRequirement({ backend: { cluster }, demand }: GpuPlanContext): GpuRequirement {
  const { gpus, gpusPerTask } = demand.options;
  // A cluster's scheduler selects the devices, so a list of indexes only gives their number.
  const amount = gpusPerTask ?? (cluster && Array.isArray(gpus) ? gpus.length : 1);
  if (cluster && amount < 1) throw new InputError("A cluster leases whole GPUs. Give --gpus-per-task a whole number.");
  return { count: Math.ceil(amount), share: Math.min(1, amount) };
}

/** Probes the GPUs with the first image that can use some. Each trial's sandbox checks its own. */
async function openPool(gpuRequest: GpuRequest | undefined, context: GpuPlanContext): Promise<GpuPool | undefined> {
  if (!gpuRequest) return undefined;
  const { backend, demand, checkWithWorkingImage, host } = context;
  const requests = [...demand.trials.values()].flat().filter(({ gpus }) => gpus !== 0);
  return checkWithWorkingImage(requests, (spec) => openGpuPool(backend, spec, gpuRequest, host));
}

/** An instance that names a GPU index gets enough GPUs for that index, if the pool has as many. */
async function planSharedSandboxes(gpuRequest: GpuRequest | undefined, context: GpuPlanContext): Promise<GpuPlan> {
  const { backend, demand } = context;
  const requirement = getDefaultRequirement(context);
  const pool = await openPool(gpuRequest, context);
  const poolSize = pool ? Math.max(pool.gpus.length, backend.cluster ? requirement.count : 0) : 0;
  if (pool && requirement.count > poolSize)
    throw new InputError(`--gpus-per-task is ${requirement.count}, and the pool has ${formatGpuCount(poolSize)}.`);
  const plan: GpuPlan = { pool, requirements: new Map(), shortfalls: new Map() };
  for (const [key, requests] of demand.trials) {
    const index = requests[0]?.highestGpuIndex ?? -1;
    if (index >= poolSize) plan.shortfalls.set(key, `names GPU ${index}, and the run has ${formatGpuCount(poolSize)}`);
    const count = Math.max(requirement.count, index < poolSize ? index + 1 : 0);
    if (pool) plan.requirements.set(key, { ...requirement, count });
  }
  return plan;
}

function matchesGpuTypes({ model }: GpuDevice, types: string[]): boolean {
  const normalizeName = (name: string): string => ` ${name.toLowerCase().replaceAll("-", " ")} `;
  return types.length === 0 || types.some((type) => normalizeName(model ?? "").includes(normalizeName(type)));
}

/** One lease serves all of a trial's sandboxes. GPUs of another type are used only when `--gpus` selected them. */
function getTrialRequirement(requests: SandboxRequest[], pool: GpuPool, context: GpuPlanContext): GpuRequirement {
  const { backend, demand, host } = context;
  const { count: defaultCount, share } = getDefaultRequirement(context);
  const count = Math.max(demand.options.gpusPerTask ? defaultCount : 1, ...requests.map(({ gpus = 0 }) => gpus));
  const minimumPoolSize = backend.cluster ? 1 : count;
  if (minimumPoolSize > pool.gpus.length)
    throw new InputError(`It needs ${formatGpuCount(count)}, and the pool has ${pool.gpus.length}.`);
  const matching = pool.gpus.filter((gpu) => requests.every(({ gpuTypes = [] }) => matchesGpuTypes(gpu, gpuTypes)));
  if (matching.length >= minimumPoolSize) return { count, share, eligibleGpus: matching };
  const types = [...new Set(requests.flatMap(({ gpuTypes = [] }) => gpuTypes))].join(", ");
  const models = pool.gpus.map(({ model }) => model ?? "a GPU of unknown model").join(", ");
  const mismatch = `Its gpu_types are ${types}, and the pool has ${models}.`;
  if (!demand.options.gpus) throw new InputError(`${mismatch} Pass --gpus all to run it on those.`);
  host.notify(`${requests[0]?.name}: ${mismatch}`);
  return { count, share };
}

async function planNamedSandboxes(gpuRequest: GpuRequest | undefined, context: GpuPlanContext): Promise<GpuPlan> {
  const { demand } = context;
  const plan: GpuPlan = { pool: await openPool(gpuRequest, context), requirements: new Map(), shortfalls: new Map() };
  const problems: string[] = [];
  for (const [key, allRequests] of demand.trials) {
    const requests = allRequests.filter(({ gpus }) => gpus);
    if (requests.length === 0) continue;
    if (!gpuRequest) {
      plan.shortfalls.set(key, "asks for a GPU, and the run has none");
      continue;
    }
    try {
      if (plan.pool) plan.requirements.set(key, getTrialRequirement(requests, plan.pool, context));
    } catch (error) {
      problems.push(`${key}: ${getErrorMessage(error)}`);
    }
  }
  assertNoValidationErrors(problems);
  return plan;
}

/** Opens the pool, checks that sandboxes can use it, and determines each instance's lease. Throws `InputError`. */
export async function planGpus(context: GpuPlanContext): Promise<GpuPlan> {
  const { demand, host } = context;
  const gpuRequest = getGpuRequest(demand);
  const { gpus } = demand.options;
  if (!gpuRequest && gpus && gpus !== "none") host.notify("These instances use no GPUs, so none is leased.");
  const declaringRequests = demand.dataset.filter(({ usesDefaultLease }) => !usesDefaultLease);
  const planSandboxes = hasNamedRequests(declaringRequests) ? planNamedSandboxes : planSharedSandboxes;
  const plan = await planSandboxes(gpuRequest, context);
  for (const [reason, entries] of Map.groupBy(plan.shortfalls, ([, shortfall]) => shortfall))
    host.notify(`Unable to pass here, since each ${reason}: ${entries.map(([key]) => key).join(", ")}.`);
  return plan;
}
