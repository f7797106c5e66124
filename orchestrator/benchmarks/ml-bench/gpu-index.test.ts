import { expect, test } from "vitest";
import { findMaxGpuIndex } from "./gpu-index.ts";

test.each([
  ["Train it on the fast GPU #3, with 32 dimensions.", 3],
  ["Please use gpu 1, seed 0.", 1],
  ["Run on cuda:2.", 2],
  ["Take GPU number 5 or GPU0", 5],
  ["Use GPU device 0.", 0],
  ["Use GPU id=4", 4],
  ["Train on a single GPU. 3 epochs will do.", undefined],
  ["Load at most frames per GPU 4, on 8 GPUs", undefined],
  ["The number of GPU: 2", undefined],
  ["I have CUDA 11.7 and a GPU 12 GB in size, a GPU 3090", undefined],
])("the instruction %s requests GPU index %s", (instruction, index) =>
  expect(findMaxGpuIndex({ instruction, arguments: [] })).toBe(index),
);

test.each([
  ["gpu", "3", 3],
  ["--gpu_ids", "0,2,1", 2],
  ["device", "cuda:1", 1],
  ["map_location", "cuda:4", 4],
  ["CUDA_VISIBLE_DEVICES", "[6, 7]", 7],
  ["gpu", "-1", undefined],
  ["gpu", "True", undefined],
  ["device", "cpu", undefined],
  ["max_frames_per_gpu", "4", undefined],
])("the argument %s with value %s requests GPU index %s", (name, text, index) => {
  expect(findMaxGpuIndex({ instruction: "", arguments: [{ name, text, values: [text] }] })).toBe(index);
});
