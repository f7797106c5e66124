import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { dockerBackend } from "../../orchestrator/sandbox/backends/docker/backend.ts";
import { BASE_IMAGE, createDockerClient } from "../support/engine.ts";
import { resolveReferencePath } from "../support/reference-data.ts";

export const HARNESS = resolvePackagePath(".cache/swe-bench/bin/swebench");
const SITE_PACKAGES = "/opt/venv/lib/python3.11/site-packages";

/** A stand-in for an official image: a virtual environment on PATH, and a `conda` that does nothing. */
const DOCKERFILE = `FROM ${BASE_IMAGE}
RUN python3 -m venv --without-pip /opt/venv && mkdir -p /opt/miniconda3/bin && echo 'conda() { :; }' >/opt/miniconda3/bin/activate
COPY packages ${SITE_PACKAGES}
RUN printf '#!/bin/sh\\nexec python -m pytest "$@"\\n' >/opt/venv/bin/pytest && chmod +x /opt/venv/bin/pytest
ENV PATH=/opt/venv/bin:$PATH PIP_NO_INDEX=1 PIP_NO_DEPS=1 PIP_NO_BUILD_ISOLATION=0
COPY testbed /testbed
WORKDIR /testbed
`;

/**
 * Gives the engine a local image for each runnable row of the reference data, under the row's own image name, and returns
 * the rows. GIT_* variables can redirect the repositories' URLs to local mirrors.
 */
export async function prepareRealInstances(engine: string, directory: string) {
  const lines = readFileSync(resolveReferencePath("swe-bench/instances.jsonl"), "utf8").trim().split("\n");
  const rows = lines.map((line) => JSON.parse(line));
  const requirements = resolveReferencePath("swe-bench/instances-requirements.txt");
  const packages = join(directory, "packages");
  const pip = resolvePackagePath(".cache/swe-bench/bin/pip");
  await execa(pip, ["install", "--quiet", "--no-deps", "--target", packages, "-r", requirements]);
  writeFileSync(join(directory, "Dockerfile"), DOCKERFILE);
  const host = {
    env: { DOCKER_HOST: engine },
    cacheFolder: directory,
    notify() {},
    signal: new AbortController().signal,
  };
  const backend = await dockerBackend(host, { imageTimeoutMs: 600_000 });
  const cwd = join(directory, "testbed");
  for (const { repo, base_commit, image } of rows) {
    await execa("rm", ["-rf", cwd]);
    mkdirSync(cwd);
    await execa("git", ["init", "--quiet"], { cwd });
    await execa("git", ["fetch", "--quiet", "--depth=1", `https://github.com/${repo}`, base_commit], { cwd });
    await execa("git", ["checkout", "--quiet", base_commit], { cwd });
    const { id } = await backend.ensureImage({ buildDirectory: directory, label: "swe-bench" });
    const [name, tag] = image.split(":");
    await createDockerClient(engine).getImage(id).tag({ repo: name, tag });
  }
  return rows;
}
