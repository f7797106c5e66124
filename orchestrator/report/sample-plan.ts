import { dirname } from "node:path";
import { type PlannedInstance, readPlannedInstances } from "../trajectory/planned-samples.ts";
import type { SavedRun } from "../trajectory/saved-run.ts";

/** One instance's samples, in the order of their indexes. */
export interface InstanceSamples<T> {
  /** `undefined` for an instance that only the manifest's counts account for. */
  key: string | undefined;
  samples: T[];
}

/** Creates the placeholder for a sample without a record. `sibling` is another sample of the same instance. */
type PlaceholderFactory<T> = (groups: PlannedInstance["groups"], sibling?: T) => T;

/** Completes a run's records with a placeholder for each planned sample that has no record. */
export class SamplePlan<T> {
  readonly #instances: InstanceSamples<T>[] = [];
  readonly #unrecorded: Map<string, PlannedInstance>;
  readonly #plannedCount: number;
  readonly #minInstanceCount: number;
  readonly #createPlaceholder: PlaceholderFactory<T>;
  #sampleCount = 0;
  #samplesPerInstance = 1;

  static async readPlan<T>(
    { file, manifest }: Pick<SavedRun, "file" | "manifest">,
    createPlaceholder: PlaceholderFactory<T>,
  ): Promise<SamplePlan<T>> {
    const planned = manifest ? await readPlannedInstances(dirname(file)) : new Map();
    // Version 0.1.0 wrote no plan, and counted only the answered instances of an answers file as planned.
    const isUnplannedScoring = planned.size === 0 && manifest?.settings.answers_hash && !manifest.parent;
    const minInstanceCount = isUnplannedScoring && !manifest.shard ? manifest.dataset_size : 0;
    return new SamplePlan(planned, manifest?.planned ?? 0, minInstanceCount, createPlaceholder);
  }

  private constructor(
    planned: Map<string, PlannedInstance>,
    plannedCount: number,
    minInstanceCount: number,
    createPlaceholder: PlaceholderFactory<T>,
  ) {
    this.#unrecorded = planned;
    this.#plannedCount = plannedCount;
    this.#minInstanceCount = minInstanceCount;
    this.#createPlaceholder = createPlaceholder;
  }

  /** Adds an instance's records. `indexes` holds their sample indexes, in ascending order. `records` is not mutated. */
  addInstance(key: string, records: T[], indexes: number[]): void {
    const { samples: plannedCount = 0, groups = {} } = this.#unrecorded.get(key) ?? {};
    this.#unrecorded.delete(key);
    let samples = records;
    for (let index = 0; samples.length < plannedCount; index++) {
      if (!indexes.includes(index)) samples = samples.toSpliced(index, 0, this.#createPlaceholder(groups, records[0]));
    }
    this.#instances.push({ key, samples });
    this.#sampleCount += samples.length;
    this.#samplesPerInstance = Math.max(this.#samplesPerInstance, samples.length);
  }

  /** Returns all planned instances. Call it after the last `addInstance`. */
  listInstances(): InstanceSamples<T>[] {
    for (const key of [...this.#unrecorded.keys()]) this.addInstance(key, [], []);
    // Without planned.json, only the total is known. A run gives each instance the same number of samples.
    for (const instance of this.#instances) this.#padInstance(instance);
    while (this.#sampleCount < this.#plannedCount) {
      const instance = { key: undefined, samples: [] };
      this.#padInstance(instance);
      this.#instances.push(instance);
    }
    while (this.#instances.length < this.#minInstanceCount) {
      const samples = Array<T>(this.#samplesPerInstance).fill(this.#createPlaceholder({}));
      this.#instances.push({ key: undefined, samples });
    }
    return this.#instances;
  }

  #padInstance(instance: InstanceSamples<T>): void {
    const { samples } = instance;
    const length = Math.min(this.#samplesPerInstance - samples.length, this.#plannedCount - this.#sampleCount);
    if (length <= 0) return;
    instance.samples = [...samples, ...Array<T>(length).fill(this.#createPlaceholder({}, samples[0]))];
    this.#sampleCount += length;
  }
}
