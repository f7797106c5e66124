import { expect, test } from "vitest";
import { parseVerdict } from "./verdict.ts";

test.each([
  ['{"reason": "Not E4: a \\"typo\\".", "step": 2, "category": "E3"}', ["E3", 'Not E4: a "typo".', 2]],
  ['Sure!\n```json\n{"category": "e2", "reason": "No flag.", "step": "3"}\n```', ["E2", "No flag.", 3]],
  [
    '{"category": "E5", "reason": "It skipped step 1 of the task.", "step": null}',
    ["E5", "It skipped step 1 of the task.", null],
  ],
  ["**Category:** E1\n**Reason:** Wrong model.\n**Step:** 4", ["E1", "Wrong model.", 4]],
  ['<think>"category": "E1"? E2?</think>E4', ["E4", null, null]],
  ["E3. The loop in step 2 is off by one.", ["E3", "The loop in step 2 is off by one.", 2]],
])("parses the verdict in %j", (reply, [category, reason, step]) => {
  expect(parseVerdict(reply)).toEqual({ category, reason, step });
});

test.each([
  "",
  "I cannot tell.",
  "E6",
  "Either E1 or E2.",
  '{"category": "E1|E2"}',
  '{"category": "<E1 to E5>", "step": <number>}',
  '{"category": "E1", "E2", "E3", "E4" or "E5"}',
  '{"category": "unknown", "reason": "It is not E4."}',
  "<think>It looks like E2",
])("finds no category in %j", (reply) => {
  expect(parseVerdict(reply)).toBeUndefined();
});
