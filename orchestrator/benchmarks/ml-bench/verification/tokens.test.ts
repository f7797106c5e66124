import { expect, test } from "vitest";
import { hasTokenSequence } from "./tokens.ts";

test.each([
  ["--lr=1e-4", "0.0001"],
  ["--steps 10_000", "10000"],
  ["scale 5", "5.0"],
  ["cuda:1", "1"],
  ["--gpu -1", "-1"],
  ["randn 50 49 512", "(50,49,512)"],
  ["/workspace/r/data/x.jpg", "./data/x.jpg"],
  ["infogan.py", "InfoGAN"],
])("%s contains %s", (text, value) => expect(hasTokenSequence(text, value, "whole")).toBe(true));

test.each([
  ["--size 32", "3"],
  ["0.3 3.5 run_3 -3", "3"],
  ["wgan_div.py", "wgan"],
  ["ViT-B-32-quickgelu", "ViT-B-32"],
  ["randn 50 512 49", "(50,49,512)"],
  ["anything", ""],
])("%s does not contain %s", (text, value) => expect(hasTokenSequence(text, value, "whole")).toBe(false));

test("the parts mode splits tokens only at _ and -", () => {
  expect(hasTokenSequence("pose2body_256p_g1", "g1", "parts")).toBe(true);
  expect(hasTokenSequence("pose2body_256p_g1", "256", "parts")).toBe(false);
});
