import { renameSync } from "node:fs";
import { join } from "node:path";
import { toUniqueFileName } from "../../platform/files.ts";
import type { InstanceVersion } from "../../trajectory/instance-versions.ts";
import { EVENTS_DIRECTORY, listJournals } from "../../trajectory/journals.ts";

// An instance whose input has changed starts with no events, replies or cost. The journals of its earlier input get that
// input's hash in their names. They still count as the run's cost, and are restored if the edit is reverted.

const JOURNAL_NAME_PATTERN = /^(.+)\.(\d+)(?:\.input-(\w+))?((?:\.[a-z]+)*\.jsonl)$/;

function renameJournals(runDirectory: string, versions: InstanceVersion[], isArchiving: boolean): void {
  if (versions.length === 0) return;
  const hashesByName = new Map(versions.map(({ key, input_hash }) => [toUniqueFileName(key), input_hash]));
  const eventsDirectory = join(runDirectory, EVENTS_DIRECTORY);
  for (const file of listJournals(runDirectory, ".jsonl")) {
    const [, name = "", sample, archivedHash, suffix] = JOURNAL_NAME_PATTERN.exec(file) ?? [];
    const hash = hashesByName.get(name);
    if (hash === undefined || archivedHash !== (isArchiving ? undefined : hash)) continue;
    const newFile = `${name}.${sample}${isArchiving ? `.input-${hash}` : ""}${suffix}`;
    renameSync(join(eventsDirectory, file), join(eventsDirectory, newFile));
  }
}

/** Moves aside the journals of instances that no longer have these `versions`. */
export function archiveJournals(runDirectory: string, versions: InstanceVersion[]): void {
  renameJournals(runDirectory, versions, true);
}

/** Restores the archived journals of instances that have these `versions` again. */
export function restoreJournals(runDirectory: string, versions: InstanceVersion[]): void {
  renameJournals(runDirectory, versions, false);
}
