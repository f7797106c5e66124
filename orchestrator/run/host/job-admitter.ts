import type { SandboxProvisioner } from "../../sandbox/provisioning/provisioner.ts";
import type { SandboxOptions } from "../../sandbox/provisioning/request.ts";
import { GIB } from "../../sandbox/provisioning/spec.ts";
import type { RunGroup } from "../group/run-group.ts";
import type { Job } from "../job.ts";
import { AdmissionQueue, getLocalCapacity, getRequestedResources } from "./admission.ts";

/** Waits until the machine has what the job's sandboxes ask for. The result releases it. */
export type JobAdmitter = (job: Job) => Promise<Disposable | undefined>;

/** Points `monitor` at the engine's disk, without delaying any job that asks for no resources. */
export function createJobAdmitter(
  { backend }: SandboxProvisioner,
  options: SandboxOptions,
  { monitor, admissionQueues }: RunGroup,
  notify: (message: string) => void,
): JobAdmitter {
  // A cluster has its own scheduler.
  if (backend.cluster) return async () => undefined;
  const createQueue = async (): Promise<AdmissionQueue> => {
    const engineCapacity = await backend.getCapacity?.().catch(() => undefined);
    if (engineCapacity?.dataDirectory) monitor.watchDisk(engineCapacity.dataDirectory);
    const capacity = engineCapacity ?? getLocalCapacity();
    const description = `${capacity.cpus} cores and ${(capacity.memoryBytes / GIB).toFixed(1)} GiB of memory`;
    return new AdmissionQueue(capacity, () =>
      notify(`Some workers wait: together, their sandboxes ask for more than the host's ${description} can serve.`),
    );
  };
  const queue = admissionQueues.getOrInsertComputed(backend.name, createQueue);
  return async ({ instance }) => {
    const request = getRequestedResources(instance, options);
    return request.cpus || request.memoryBytes ? (await queue).acquireResources(request) : undefined;
  };
}
