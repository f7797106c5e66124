import { inspect } from "node:util";
import type { Dataset, HashSources, Instance } from "../../benchmarks/benchmark.ts";
import { computeDigest } from "../../platform/digest.ts";
import type { InstanceHashes } from "../../trajectory/instance-versions.ts";
import { listContentSettings } from "./edited-settings.ts";

const HASH_LENGTH = 16;
/** Unlike JSON, `inspect` accepts any value of a user's benchmark, such as a `Map`, a `BigInt` or a cycle. */
const INSPECT_OPTIONS = { depth: 10, maxArrayLength: null, maxStringLength: null, sorted: true, customInspect: false };

function computeShortDigest(value: unknown): string {
  return computeDigest([value]).slice(0, HASH_LENGTH);
}

function getHashSources(instance: Instance): HashSources {
  if (instance.getHashSources) return instance.getHashSources();
  if (!instance.sandbox) return { input: instance.task };
  // A trial may prepare the sandbox from any property.
  const { excluded, estimatedDuration, ...properties } = instance;
  return { input: inspect(properties, INSPECT_OPTIONS) };
}

/** Hashes the instances of one dataset. */
export class InstanceHasher {
  /** Changes with any edit of the dataset, and with the stored answers. */
  readonly fingerprint: string;
  readonly #datasetHash: string;
  readonly #answersHash?: string;

  constructor(dataset: Dataset, answersHash?: string) {
    const contents = listContentSettings(dataset).map((name) => dataset.settings[name]);
    this.#datasetHash = computeShortDigest([contents, dataset.revision]);
    this.#answersHash = answersHash;
    this.fingerprint = computeShortDigest([this.#datasetHash, answersHash]);
  }

  /** The record keys in `fields` count as grading, because scores are grouped by them. */
  computeHashes(instance: Instance): InstanceHashes {
    const { input, grading = this.#datasetHash } = getHashSources(instance);
    return {
      input_hash: computeShortDigest(input),
      grading_hash: computeShortDigest([grading, instance.fields, this.#answersHash]),
    };
  }
}
