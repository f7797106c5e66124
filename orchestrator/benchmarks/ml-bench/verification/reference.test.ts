import { expect, test } from "vitest";
import { parseArguments } from "../arguments.ts";
import { findRequiredValues, parseReference } from "./reference.ts";

async function getRequiredValues(reference, rawArguments) {
  const row = { reference, language: "bash", arguments: await parseArguments(rawArguments) };
  return findRequiredValues(row, await parseReference(row), (name) => name === "a");
}

test.each([
  ["another number", "python a.py --k 7 --size 32"],
  ["a comment", "python a.py --k 7 # --n 3"],
  ["a setup command", "mkdir 3 && echo 3\npython a.py \\\n --k=7"],
  ["a redirection", "python a.py --k 7 > 3"],
  ["an unused variable", 'N=3\nK="7"\npython a.py --k $K'],
  ["a launcher's option", "torchrun --nproc_per_node 3 a.py --k 7"],
  ["a launching module's option", "python -m torch.distributed.run --nproc_per_node=3 a.py --k 7"],
  ["a configuration file", "cat > c.yaml <<EOF\nn: 3\nEOF\npython - <<EOF\nfit(7)\nEOF"],
  ["a Python comment", "import a\na.fit(k=7)  # 3"],
  ["a log line", "import a\nlogging.info('3')\nprint(a.fit(7))"],
  ["an unused Python variable", "import a\nn = 3\na.fit(7)"],
  ["dead code", "import a\na.fit(7)\nif False:\n  a.fit(3)\nsys.exit()\na.fit(3)"],
])("a value that the reference has only in %s is not required", async (_, reference) => {
  expect((await getRequiredValues(reference, { n: 3, k: 7 })).map(({ value }) => value)).toEqual(["7"]);
});

test("requires a value with the strictest tokenization that matches the reference", async () => {
  const values = await getRequiredValues("python a.py --name pose_256 --batch-size 4 --itr 1", {
    model: "pose",
    batch_size: 4,
    gpu: 1,
  });
  expect(values).toMatchObject([
    { value: "pose", grain: "parts" },
    { value: "4", grain: "whole", option: "batch_size" },
    { value: "1", grain: "whole", option: undefined, referenceOption: "--itr" },
  ]);
});

test("a value that is also a variable name in the reference may match part of a token", async () => {
  expect(await getRequiredValues("import a\ncaption = a.load('blip_caption')", { task: "caption" })).toMatchObject([
    { value: "caption", grain: "parts" },
  ]);
});
