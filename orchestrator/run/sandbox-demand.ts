import type { Instance } from "../benchmarks/benchmark.ts";
import { assertNoValidationErrors } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import { listRequests, type SandboxDemand, type SandboxRequest } from "../sandbox/provisioning/request.ts";
import type { RunPlan } from "./planning/plan.ts";

type DemandPlan = Pick<RunPlan, "dataset" | "sandbox" | "until">;

export function getInstanceRequests({ sandbox, auxiliarySandboxes = [] }: Instance): SandboxRequest[] {
  return sandbox ? [sandbox, ...auxiliarySandboxes] : auxiliarySandboxes;
}

/** Lists the sandboxes that these instances need. Throws `InputError` when one of them has a `loadError`. */
export function getSandboxDemand({ dataset, sandbox, until }: DemandPlan, instances: Instance[]): SandboxDemand {
  assertNoValidationErrors(instances.flatMap(({ loadError }) => loadError ?? []));
  const trials = instances.map((instance) => [instance.key, getInstanceRequests(instance)] as const);
  return {
    trials: new Map(trials.filter(([, requests]) => requests.length > 0)),
    grader: until ? undefined : dataset.graderSandbox,
    dataset: dataset.instances.flatMap(getInstanceRequests),
    options: sandbox.options,
  };
}

/** Returns `undefined` when these instances need no sandbox. Throws `InputError`. */
export async function createProvisioner(
  plan: DemandPlan,
  instances: Instance[],
  host: Host,
): Promise<SandboxProvisioner | undefined> {
  const demand = getSandboxDemand(plan, instances);
  if (listRequests(demand).length === 0) return undefined;
  const { SandboxProvisioner } = await import("../sandbox/provisioning/provisioner.ts");
  return SandboxProvisioner.create(demand, plan.sandbox.backend, host);
}
