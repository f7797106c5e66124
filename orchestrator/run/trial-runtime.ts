import { availableParallelism, totalmem } from "node:os";
import type { Instance, RunServices, TrialContext, TrialFactory } from "../benchmarks/benchmark.ts";
import { Environment, type EnvironmentOptions } from "../environment/environment.ts";
import type { FunctionRunner } from "../grading/runner/runner.ts";
import { InstanceChangedError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { GpuLease } from "../sandbox/gpu/gpu-pool.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import type { SandboxRequest } from "../sandbox/provisioning/request.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Manifest } from "../trajectory/manifest.ts";
import type { RunPlan } from "./planning/plan.ts";

const GRADER_WORKER_MEMORY_BYTES = 2 ** 31;

type RuntimePlan = Pick<RunPlan, "benchmark" | "dataset" | "until" | "isOracle">;

export interface RuntimeResources {
  /** Absent for a run without sandboxes, and for a dry run. */
  provisioner?: SandboxProvisioner;
  workers: number;
  host: Host;
}

/** What differs between the attempts of a run. */
export interface AttemptOptions
  extends Omit<EnvironmentOptions, "instance" | "createTrial">,
    Pick<TrialContext, "evaluator" | "answer"> {
  lease?: GpuLease;
  /** Not called for the sandbox that `openSandbox` supplies. */
  onSandboxOpened?(sandbox: Sandbox): void;
}

/** A run that may use every core gets two more grader workers, which fill the gaps between programs. */
function getGraderWorkerCount(workers: number): number {
  const cores = availableParallelism();
  return Math.min(workers < cores ? workers : cores + 2, Math.ceil(totalmem() / GRADER_WORKER_MEMORY_BYTES));
}

/** Connects a benchmark's trial factory to a run's sandboxes and function runner, and creates each attempt's environment. */
export class TrialRuntime implements AsyncDisposable {
  readonly provisioner?: SandboxProvisioner;
  /** Describes the function runner, once the benchmark has started it. */
  grader: Manifest["grader"];
  readonly #plan: RuntimePlan;
  readonly #resources: RuntimeResources;
  #factory?: TrialFactory;
  #functionRunner?: Promise<FunctionRunner>;

  constructor(plan: RuntimePlan, resources: RuntimeResources) {
    this.provisioner = resources.provisioner;
    this.#plan = plan;
    this.#resources = resources;
  }

  /** Creates the trial factory for these instances. Throws `InputError` when they cannot run. */
  async prepareTrials(instances: Instance[], { isScoring }: { isScoring: boolean }): Promise<void> {
    const { benchmark, dataset, until, isOracle = false } = this.#plan;
    const services: RunServices = {
      host: this.#resources.host,
      until,
      isOracle,
      openSandbox: (request) => this.openSandbox(request),
      getRepository: (request) => this.#getProvisioner().getRepository(request),
      getFunctionRunner: () => (this.#functionRunner ??= this.#startFunctionRunner()),
    };
    this.#factory = await benchmark.createTrialFactory(dataset, instances, services);
    if (isScoring) await this.#factory.prepareScoring?.();
  }

  async openSandbox(request: SandboxRequest, lease?: GpuLease): Promise<Sandbox> {
    return this.#getProvisioner().openSandbox(request, lease);
  }

  /** `options.openSandbox` may supply a sandbox that was started ahead. */
  createEnvironment(
    instance: Instance,
    { lease, evaluator, answer, onSandboxOpened, ...options }: AttemptOptions,
  ): Environment {
    const factory = this.#factory;
    if (!factory) throw new Error("prepareTrials() must be called before createEnvironment().");
    const openSandbox = async (request: SandboxRequest): Promise<Sandbox> => {
      const sandbox = await this.openSandbox(request, lease);
      onSandboxOpened?.(sandbox);
      return sandbox;
    };
    const request = instance.sandbox;
    return new Environment({
      ...options,
      instance,
      openSandbox: options.openSandbox ?? (request && (() => openSandbox(request))),
      createTrial: async (context) => {
        if (await instance.hasChanged?.()) throw new InstanceChangedError(instance.key);
        return factory.createTrial(instance, { ...context, openSandbox, evaluator, answer });
      },
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (await this.#functionRunner?.catch(() => undefined))?.close();
    await this.provisioner?.[Symbol.asyncDispose]();
  }

  #getProvisioner(): SandboxProvisioner {
    if (!this.provisioner) throw new Error("A sandbox was requested, but the run has provisioned none.");
    return this.provisioner;
  }

  async #startFunctionRunner(): Promise<FunctionRunner> {
    const request = this.#plan.dataset.graderSandbox;
    if (!request) throw new Error("The function runner needs the dataset's graderSandbox.");
    const provisioner = this.#getProvisioner();
    const { backend, catalog } = provisioner;
    const { workers, host } = this.#resources;
    const { FunctionRunner } = await import("../grading/runner/runner.ts");
    const runner = await FunctionRunner.startRunner(
      (argv) => provisioner.startProcess(request, argv),
      // A pod takes seconds to start, and uses none of this machine's cores.
      backend.cluster
        ? { maxWorkers: workers, maxConcurrentStarts: workers }
        : { maxWorkers: getGraderWorkerCount(workers), maxConcurrentStarts: 1 },
      host.signal,
    );
    this.grader = { backend: backend.name, image: catalog.getSpec(request).image.id, ...runner.versions };
    return runner;
  }
}
