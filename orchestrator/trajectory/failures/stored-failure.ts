import { z } from "zod";
import type { SavedRecord, SavedRecordHeader } from "../saved-run.ts";
import { FAILURE_KINDS, type Failure, type FailureKind, type ScoreWarning } from "./failure.ts";
import { inferFailure, inferWarning } from "./migration.ts";

const warningSchema = z.object({ message: z.string(), evidence: z.string().optional() });
const failureSchema = warningSchema.extend({
  // A later version or a user's benchmark may store a kind that is not listed.
  kind: z.enum(Object.keys(FAILURE_KINDS) as FailureKind[]).catch("other"),
  inconclusive: z.boolean().optional(),
});

export function readStoredFailure(record: SavedRecordHeader): Failure | undefined {
  return failureSchema.safeParse(record.failure_cause).data;
}

/** Returns the `failure_cause` of a failed record, or infers it for a record that has none. */
export function readFailure(record: SavedRecord): Failure {
  return readStoredFailure(record) ?? inferFailure(record);
}

/** Returns the `score_warning` of a passed record, or infers it for a record that has none. */
export function readWarning(record: SavedRecordHeader): ScoreWarning | undefined {
  return (
    (record.score_warning ? warningSchema.safeParse(record.score_warning).data : undefined) ?? inferWarning(record)
  );
}
