import type { Answer, Benchmark, BenchmarkOption, Instance } from "../benchmarks/benchmark.ts";
import type { loadMitigation } from "../benchmarks/bias/mitigation.ts";
import type { Agent } from "../environment/agent.ts";
import type { ModelEntry } from "../model/config/model-entry.ts";
import { InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { PromptContext } from "../report/export/export-format.ts";
import type { Backend, ImageSource } from "../sandbox/backend.ts";
import type { OwnedResource } from "../sandbox/owned-resource.ts";
import type { Listener } from "../server/listener.ts";
import type { SavedRun } from "../trajectory/open-run.ts";

type Awaitable<Value> = Value | Promise<Value>;

/** A registration is data and lazy loaders, so listing it imports no implementation. */
export interface Registration {
  name: string;
  aliases?: string[];
}

/** The text that `--help` shows as an option's default, by the option's name. */
export type DefaultDescriptions = Record<string, string | number | undefined>;

export interface BenchmarkRegistration extends Registration {
  loadBenchmark(): Awaitable<Benchmark>;
  /** `Benchmark.options`, for `--help`, which does not load the benchmark. */
  options?: BenchmarkOption[];
  readDefaults?(): Promise<DefaultDescriptions>;
  /** The images that `doctor` checks, by their purpose. */
  listImages?(): Promise<Record<string, ImageSource>>;
  /** Makes `mitigate` accept the benchmark's runs. */
  loadMitigation?: typeof loadMitigation;
}

export interface AgentFactory {
  /** Called once for each instance and sample. The agents of a run share a name and settings. */
  createAgent(job: { instance: Instance; sample: number; getReferenceAnswer(): Answer }): Agent;
  /** Adds the sockets of the agent's clients to the run's server, until the result is disposed. */
  serveClients?(listener: Listener, host: Host): AsyncDisposable;
}

export interface AgentRegistration extends Registration {
  /** Whether it sends requests to the run's model, which makes `--model` required. */
  usesModel: boolean;
  /** The only kind of dataset that it supports. By default it supports both. */
  interaction?: "sandbox" | "text";
  /** It runs without `--agent` on datasets of its `interaction`. */
  isDefault?: boolean;
  /** It runs the user's code or client: it has a step limit and an evaluator without a model too, and no dry run. */
  isCustom?: boolean;
  /** Its actions are the reference answers. */
  isOracle?: boolean;
  /** It builds its own requests: a dataset's sampling defaults do not apply, and it has no dry run. */
  isInstalled?: boolean;
  /** Returns the registration that `--agent NAME@VERSION` selects. */
  selectVersion?(version: string): AgentRegistration;
  createAgentFactory(options: { remoteTimeout: number }, host: Host, model?: ModelEntry): Awaitable<AgentFactory>;
  /** Returns the system message and tools of a saved run, for exports. */
  loadPromptContext?(run: SavedRun): Promise<PromptContext>;
}

export interface BackendOptions {
  imageTimeoutMs: number;
  /** The disk space for the instance images that the backend fetches. */
  imageBudgetBytes?: number;
  /** Host paths that no sandbox may see. */
  hidden: string[];
  kubernetesFile?: string;
}

export interface BackendRegistration extends Registration {
  /** `Backend.runsImages`, for selecting a backend without opening it. */
  runsImages: boolean;
  /** Its sandboxes run on other machines, so this machine's memory does not limit them. */
  isRemote?: boolean;
  /** `--sandbox auto` tries the backends with this flag, in the order of registration. */
  isAutomatic?: boolean;
  /** An option that selects this backend when `--sandbox` is `auto`. */
  impliedBy?: string;
  /** Throws `InputError` when the backend is unavailable. */
  openBackend(host: Host, options: BackendOptions): Awaitable<Backend>;
  /** Lists the sandboxes of every Proctor process, for `clean`. */
  listSandboxes?(options: { kubernetes?: string }, host: Host): Promise<OwnedResource[]>;
}

/** The implementations that names select. */
export interface Registry {
  readonly benchmarks: readonly BenchmarkRegistration[];
  readonly agents: readonly AgentRegistration[];
  readonly backends: readonly BackendRegistration[];
}

export function listNames(registrations: readonly Registration[]): string[] {
  return registrations.flatMap(({ name, aliases = [] }) => [name, ...aliases]);
}

export function findRegistration<Entry extends Registration>(
  registrations: readonly Entry[],
  name: string,
): Entry | undefined {
  return registrations.find((registration) => registration.name === name || registration.aliases?.includes(name));
}

/** Throws `InputError`, with the valid names, if `name` is not registered. */
export function getRegistration<Entry extends Registration>(
  kind: "benchmark" | "agent" | "backend",
  registrations: readonly Entry[],
  name: string,
): Entry {
  const registration = findRegistration(registrations, name);
  if (registration) return registration;
  throw new InputError(`Unknown ${kind} "${name}". Choose one of: ${listNames(registrations).join(", ")}.`);
}
