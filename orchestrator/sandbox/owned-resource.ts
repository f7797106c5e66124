import type { OwnerState } from "../platform/process-owner.ts";

/** A container, pod or file that a Proctor process created, and that outlives a killed owner. */
export interface OwnedResource {
  kind: string;
  name: string;
  owner: OwnerState;
  /** Throws if the resource still exists afterwards. */
  removeResource(): Promise<void>;
}
