import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { checkFreeSpace } from "../orchestrator/api/doctor/host-checks.ts";
import { checkModel } from "../orchestrator/api/doctor/model-checks.ts";
import { resolveModel } from "../orchestrator/model/config/resolve-model.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import {
  BACKENDS,
  createTemporaryDirectory,
  createTestHost,
  ENGINE,
  getBackendFlags,
  runProctor,
} from "./support/proctor.ts";

const NO_ENGINE = { DOCKER_HOST: "unix:///nowhere/docker.sock" };
const KEY = "sk-made-up-0123456789";

async function runDoctor(args, env, cwd = createTemporaryDirectory()) {
  const { exitCode, stdout } = await runProctor(["doctor", ...args, "--json"], { cwd, env });
  const { ok, checks } = JSON.parse(stdout);
  for (const { status, fix } of checks) expect(Boolean(fix)).toBe(status === "warning" || status === "problem");
  expect(exitCode).toBe(ok ? 0 : 1);
  return { ok, checks, find: (checkName) => checks.find(({ name }) => name === checkName) };
}

describe("doctor", () => {
  test.for(BACKENDS)("starts a sandbox on %s, tries the model, and writes nothing", async (backend) => {
    using server = await startModelServer(() => createTextResponse("OK"));
    const cwd = createTemporaryDirectory();
    const { find } = await runDoctor([...getBackendFlags(backend), "--model", "m", "--base-url", server.url], {}, cwd);
    for (const name of [backend, "sandbox", "git", "model"]) expect(find(name).status, name).toBe("ok");
    expect([find("price").status, server.requests.length, readdirSync(cwd)]).toEqual(["warning", 1, []]);
  });

  test("a missing engine is a warning if bubblewrap works, and a problem if Docker was requested", async () => {
    const { find } = await runDoctor([], NO_ENGINE);
    expect([find("docker").status, find("bubblewrap").status]).toEqual(["warning", "ok"]);
    const { exitCode, stdout } = await runProctor(["doctor", "--sandbox", "docker"], { env: NO_ENGINE });
    expect(exitCode).toBe(1);
    expect(stdout).toMatch(/^problem +docker +No Docker engine[\s\S]*no such socket\n +Fix: Start Docker/);
  });

  test.runIf(ENGINE)("an image that is missing is named, and not pulled", async () => {
    const { find } = await runDoctor(["--image", "proctor-absent:1"]);
    expect(find("image")).toMatchObject({ status: "warning", fix: expect.stringContaining("pull proctor-absent:1") });
    expect(find("sandbox").status).toBe("skipped");
  });

  test("a missing GPU and an uncreatable directory are both reported", async () => {
    const cwd = createTemporaryDirectory();
    writeFileSync(join(cwd, "file"), "");
    const { ok, find } = await runDoctor(
      [...getBackendFlags("bubblewrap"), "--gpus", "99", "--out", "file/run"],
      {},
      cwd,
    );
    expect([ok, find("gpus").status, find("disk").status]).toEqual([false, "problem", "problem"]);
    expect(find("disk").fix).toContain("--out");
  });

  test("low disk space is a warning, and a nearly full disk is a problem", () => {
    expect([10, 2, 0.1].map((gib) => checkFreeSpace("x", gib * 2 ** 30, "").status)).toEqual([
      "ok",
      "warning",
      "problem",
    ]);
  });

  test.for([
    ["a wrong key", () => createErrorResponse(401, `Incorrect key. It was ${KEY}`), "problem", /^Check the key/],
    ["an unknown model", () => createErrorResponse(404, "No such model"), "problem", /^Check --model/],
    ["an empty account", () => createErrorResponse(429, "No.", { code: "insufficient_quota" }), "problem", /balance/],
    ["a web page", () => ({ body: "<html>Sign in. Now</html>" }), "problem", /its address/],
    [
      "refused tools",
      ({ tools }) => (tools ? createErrorResponse(400, "m does not support tools") : createTextResponse("OK")),
      "warning",
      /tool_calls/,
    ],
    ["missing token counts", () => ({ body: { choices: createTextResponse("OK").body.choices } }), "warning", /usage/],
  ])("%s is reported with a fix", async ([, handleRequest, status, fix]) => {
    using server = await startModelServer(handleRequest);
    const checks = [];
    for await (const check of checkModel(
      { model: "m", baseUrl: server.url, apiKeyEnv: "KEY" },
      createTestHost({ KEY }),
    ))
      checks.push(check);
    expect(checks.find((check) => check.status !== "ok")).toMatchObject({ status, fix: expect.stringMatching(fix) });
    expect(JSON.stringify(checks)).not.toContain(KEY);
  });
});

describe("init", () => {
  test("writes a file whose models load, and whose suggested dry run works", async () => {
    const cwd = createTemporaryDirectory();
    const { stdout } = await runProctor(["init"], { cwd });
    for (const name of ["local", "hosted", "base"])
      expect(await resolveModel({ name, configFile: join(cwd, "models.yaml") }, { OPENAI_API_KEY: KEY })).toMatchObject(
        { name },
      );
    const suggested = await runProctor(/proctor (run .*--dry-run)/.exec(stdout)[1].split(" "), { cwd });
    expect([suggested.exitCode, suggested.stdout]).toEqual([0, expect.stringMatching(/cost +\$0.00$/)]);
  });

  test("overwrites no file and follows no symlink", async () => {
    const cwd = createTemporaryDirectory();
    writeFileSync(join(cwd, "models.yaml"), "mine");
    symlinkSync("target", join(cwd, "link.yaml"));
    for (const path of [".", "link.yaml"]) {
      const { exitCode, stderr } = await runProctor(["init", path], { cwd });
      expect([exitCode, stderr]).toEqual([2, expect.stringContaining("it exists")]);
    }
    expect([readFileSync(join(cwd, "models.yaml"), "utf8"), existsSync(join(cwd, "target"))]).toEqual(["mine", false]);
  });
});
