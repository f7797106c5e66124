export interface SampleId {
  key: string;
  sample: number;
}

/** Returns a unique string for one sample of one instance. The last record with this id supersedes earlier ones. */
export function formatSampleId({ key, sample }: SampleId): string {
  return `${sample}:${key}`;
}
