import { z } from "zod";
import { computeMean } from "../../report/statistics.ts";
import { type ArchiveEntry, getEntryContent } from "../../sandbox/files/archive.ts";
import { VERIFIER_LOGS_DIRECTORY } from "./startup.ts";

export const REWARD_JSON_PATH = `${VERIFIER_LOGS_DIRECTORY}/reward.json`;
export const REWARD_TEXT_PATH = `${VERIFIER_LOGS_DIRECTORY}/reward.txt`;
export const MISSING_REWARD_MESSAGE = `test.sh wrote neither ${REWARD_TEXT_PATH} nor reward.json`;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const MAX_QUOTED_LENGTH = 60;

const rewardsSchema = z
  .record(z.string(), z.union([z.number(), z.boolean().transform(Number)]))
  .refine((rewards) => Object.keys(rewards).length > 0);
export type Rewards = z.infer<typeof rewardsSchema>;

/** Parses the rewards in the verifier's files, or returns why there are none. A symlink is not accepted. */
export function readRewards(files: ArchiveEntry[]): { rewards: Rewards } | { problem: string } {
  const entry =
    files.find(({ path }) => path === REWARD_JSON_PATH) ?? files.find(({ path }) => path === REWARD_TEXT_PATH);
  if (!entry) return { problem: MISSING_REWARD_MESSAGE };
  const text = new TextDecoder().decode(getEntryContent(entry)).trim();
  if (!text) return { problem: `${entry.path} is ${entry.type === "file" ? "empty" : "no regular file"}` };
  const isJson = entry.path === REWARD_JSON_PATH;
  try {
    return {
      rewards: rewardsSchema.parse(isJson ? JSON.parse(text) : { reward: NUMBER.test(text) ? Number(text) : text }),
    };
  } catch {
    const expected = isJson ? "an object of numbers" : "a number";
    return {
      problem: `${entry.path} holds ${JSON.stringify(text.slice(0, MAX_QUOTED_LENGTH))}, which is not ${expected}`,
    };
  }
}

/** Uses the value named `reward` if present, and otherwise all values. */
export function computeRewardMetrics(rewards: Rewards): { success: number; reward: number } {
  const rewardValues = rewards.reward === undefined ? Object.values(rewards) : [rewards.reward];
  return { success: Number(rewardValues.every((value) => value >= 1)), reward: computeMean(rewardValues) };
}
