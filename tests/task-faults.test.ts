import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createOwnerLabel } from "../orchestrator/platform/process-owner.ts";
import { createDockerClient } from "./support/engine.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createRewardScript, createTaskConfig, REWARD_PATH, writeTaskDirectories } from "./support/task-directories.ts";

test.runIf(ENGINE)("a container killed while its tests run is an error, not a zero score", async () => {
  const tests = `#!/bin/bash\necho 0 >${REWARD_PATH}\n[[ ! -e /tmp/done ]] || sleep 987\n`;
  const dataset = writeTaskDirectories({ slow: { "tests/test.sh": tests } });
  const out = join(createTemporaryDirectory(), "run");
  const running = runProctor(["run", "tasks", "--agent", "oracle", "--dataset", dataset, "--out", out]);
  const docker = createDockerClient(ENGINE);
  const filters = { label: [`proctor.owner=${createOwnerLabel(running.pid)}`] };
  const killWhenTesting = async () => {
    for (const { Id } of await docker.listContainers({ filters })) {
      const container = docker.getContainer(Id);
      if (JSON.stringify(await container.top().catch(() => "")).includes("sleep 987")) return container.kill();
    }
    return undefined;
  };
  await expect.poll(killWhenTesting, { timeout: 100_000, interval: 200 }).toBeDefined();
  expect((await running).exitCode).toBe(1);
  expect(readRunRecords(out)).toMatchObject([{ status: "error", stop_reason: "sandbox_lost" }]);
});

/** Runs the oracle on one task. */
async function runOracle(files, flags = [], env = {}) {
  const dataset = writeTaskDirectories({ task: files });
  const out = join(createTemporaryDirectory(), "run");
  await runProctor(["run", "tasks", "--agent", "oracle", "--dataset", dataset, "--out", out, ...flags], { env });
  return { out, record: readRunRecords(out)[0] };
}

test.runIf(ENGINE)("an agent that makes an artifact unreadable still gets its score", async () => {
  const { record } = await runOracle({
    "task.toml": createTaskConfig("", 'artifacts = ["/loop/result"]'),
    "solution/solve.sh": "#!/bin/bash\nln -s /loop /loop\n",
  });
  expect(record).toMatchObject({ status: "scored", metrics: { success: 0 } });
  // Podman reports that the file does not exist.
  const podman = JSON.stringify(await createDockerClient(ENGINE).version()).includes("Podman");
  expect(record.files_left_out).toEqual(podman ? undefined : [expect.stringContaining("/loop/result")]);
});

test.runIf(ENGINE)("an artifact too large for memory reaches a separate verifier, and is saved redacted", async () => {
  const files = {
    "task.toml": createTaskConfig(`env = { KEY = "\${JUDGE_KEY}" }`, '[verifier]\nenvironment_mode = "separate"'),
    "solution/solve.sh": "#!/bin/bash\n{ head -c 6000000 /dev/zero; echo $KEY; } >/logs/artifacts/large\n",
    "tests/test.sh": createRewardScript("grep -q made-up-value /logs/artifacts/large"),
  };
  const { out, record } = await runOracle(files, ["--allow-env", "JUDGE_KEY"], { JUDGE_KEY: "made-up-value" });
  expect(record.metrics.success).toBe(1);
  expect(readFileSync(join(out, record.trial_folder, "artifacts/large"), "utf8").slice(6_000_000)).toBe("[redacted]\n");
});

test.runIf(ENGINE)("a failed health check redacts the user's secret", async () => {
  const toml = `env = { KEY = "\${JUDGE_KEY}" }\nhealthcheck = { command = "echo bad $KEY; false", retries = 1 }`;
  const env = { JUDGE_KEY: "made-up-value" };
  const { record } = await runOracle({ "task.toml": createTaskConfig(toml) }, ["--allow-env", "JUDGE_KEY"], env);
  expect(record.error).toContain("bad [redacted]");
});

test.runIf(ENGINE)(
  "a replay keeps the --agent-timeout that overrode the task's, and reports a changed image",
  async () => {
    const files = {
      "task.toml": createTaskConfig("", "[agent]\ntimeout_sec = 0.001"),
      "solution/solve.sh": "#!/bin/bash\nsleep 0.3; touch /tmp/done\n",
    };
    const { out } = await runOracle(files, ["--agent-timeout", "600"]);
    const again = join(createTemporaryDirectory(), "again");
    const manifest = JSON.parse(readFileSync(join(out, "manifest.json"), "utf8"));
    writeFileSync(join(out, "manifest.json"), JSON.stringify({ ...manifest, images: { task: "older" } }));
    const { stdout, stderr } = await runProctor(["replay", out, "--out", again, "--json"]);
    expect(JSON.parse(stdout).replay.conditions).toMatchObject([{ setting: "images.task", before: "older" }]);
    expect(stderr).toContain("can change a score");
    await runProctor(["replay", again, "--out", `${again}-too`]);
    for (const directory of [again, `${again}-too`])
      expect(readRunRecords(directory)).toMatchObject([{ stop_reason: "finished", metrics: { success: 1 } }]);
  },
);

test.runIf(ENGINE)("a separate verifier that does not start is an error that names it", async () => {
  const verifier = `[verifier.environment]\nnetwork_mode = "no-network"\nhealthcheck = { command = "false", retries = 1 }`;
  const { record } = await runOracle({ "task.toml": createTaskConfig(verifier) });
  expect(record).toMatchObject({ status: "error", error: expect.stringContaining("verifier's sandbox did not start") });
});
