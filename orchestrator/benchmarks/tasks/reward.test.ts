import { expect, test } from "vitest";
import { createFileEntry } from "../../sandbox/files/archive.ts";
import { computeRewardMetrics, REWARD_JSON_PATH, REWARD_TEXT_PATH, readRewards } from "./reward.ts";

const [createTextReward, createJsonReward] = [REWARD_TEXT_PATH, REWARD_JSON_PATH].map(
  (path) => (content) => createFileEntry(path, content),
);

test.each([
  [[createTextReward("1\n")], 1, 1],
  [[createTextReward("\uFEFF 1.0\r\n")], 1, 1],
  [[createTextReward(".5")], 0, 0.5],
  [[createTextReward("0.999")], 0, 0.999],
  [[createTextReward("1"), createJsonReward('{"reward": 0.25, "style": 1}')], 0, 0.25],
  [[createJsonReward('{"accuracy": 1}')], 1, 1],
  [[createJsonReward('{"built": true, "tested": false}')], 0, 0.5],
  [[createJsonReward('{"accuracy": 0.5, "speed": 1.5}')], 0, 1],
])("parses the valid reward of case %#", (files, success, reward) => {
  expect(computeRewardMetrics(readRewards(files).rewards)).toEqual({ success, reward });
});

test.each([
  [[], "wrote neither"],
  [[createTextReward("\n")], "is empty"],
  ...["passed", "nan", "1e999", "0x1", "1\n0"].map((content) => [[createTextReward(content)], "not a number"]),
  ...["1", "{}", '{"reward": "1"}', "{"].map((content) => [
    [createJsonReward(content), createTextReward("1")],
    "not an object of numbers",
  ]),
  [[{ path: REWARD_TEXT_PATH, type: "symlink", target: "/app/one" }], "no regular file"],
])("reports a problem for the invalid reward of case %#", (files, problem) => {
  expect(readRewards(files)).toEqual({ problem: expect.stringContaining(problem) });
});
