import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { createLayer, startImageRegistry } from "./support/image-registry.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const IMAGE_COUNT = 7;
const LAYER_BYTES = 2 ** 20;
const PATCH = "--- /dev/null\n+++ b/fix\n@@ -0,0 +1 @@\n+PASSED target\n";

test.runIf(ENGINE)("a run starts before its last image has arrived, and keeps to --image-budget", async () => {
  const cwd = createTemporaryDirectory();
  const out = join(cwd, "run");
  const docker = createDockerClient(ENGINE);
  const countImages = async () =>
    (await docker.listImages({ filters: { reference: [`${registry.address}/*`] } })).length;
  const imageCounts = [];
  using registry = await startImageRegistry({
    async onManifestRequest(repository) {
      const hasRecord = () => existsSync(join(out, "output.jsonl")) && readRunRecords(out).length > 0;
      if (repository === `image-${IMAGE_COUNT - 1}`) await vi.waitUntil(hasRecord, { timeout: 150_000 });
      imageCounts.push(await countImages());
    },
  });
  const baseLayer = registry.addLayer(readFileSync(resolvePackagePath(".cache/base.tar")));
  const rows = [];
  for (let index = 0; index < IMAGE_COUNT; index++) {
    const layer = registry.addLayer(await createLayer("testbed/data", randomBytes(LAYER_BYTES)));
    rows.push({
      instance_id: `row-${index}`,
      image: registry.addImage(`image-${index}`, [baseLayer, layer]),
      repo: "example/repository",
      base_commit: "0".repeat(40),
      problem_statement: "Add the file.",
      patch: PATCH,
      model_patch: PATCH,
      FAIL_TO_PASS: ["target"],
      PASS_TO_PASS: [],
      eval_script: "set -x\n: '>>>>> Start Test Output'\ncat fix\n: '>>>>> End Test Output'\n",
      log_parser: "parse_log_pytest",
      eval_type: "pass_and_fail",
    });
  }
  const file = writeJsonl(join(cwd, "rows.jsonl"), rows);
  const budgetBytes = (await docker.getImage(BASE_IMAGE).inspect()).Size + 3.5 * LAYER_BYTES;
  const flags = ["--workers", "1", "--network", "none", "--image-budget", String(budgetBytes / 2 ** 30)];
  const { stderr } = await runProctor(["score", "swe-bench", file, "--dataset", file, "--out", out, ...flags]);
  expect(
    readRunRecords(out).map(({ metrics }) => metrics.resolved),
    stderr,
  ).toEqual(Array(IMAGE_COUNT).fill(1));
  expect(Math.max(...imageCounts, await countImages())).toBeLessThanOrEqual(3);
  expect(stderr.match(/pulling it/g)).toHaveLength(IMAGE_COUNT);
});
