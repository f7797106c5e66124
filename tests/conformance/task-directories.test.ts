import { expect, test } from "vitest";
import { readConfig } from "../../orchestrator/benchmarks/tasks/read-config.ts";
import { resolveReferencePath } from "../support/reference-data.ts";

const readHarborConfig = (name) => readConfig(resolveReferencePath(`agents/harbor-tasks/${name}/task.toml`));

test.each([
  ["hello-world", { cpus: 1, memory_mb: 2048, network_mode: "public" }],
  ["hello-cuda", { gpus: 1, gpu_types: ["A100", "H100"] }],
  ["hello-workdir", { workdir: "/custom-workdir" }],
])("reads Harbor's %s", async (name, environment) => {
  expect(await readHarborConfig(name)).toMatchObject({ config: { environment } });
});

test("reads the steps of Harbor's multi-step task", async () => {
  expect((await readHarborConfig("hello-multi-step-simple")).steps).toHaveLength(2);
});
