import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { createEnvironment, dockerBackend } from "../orchestrator/index.ts";
import type { Host } from "../orchestrator/platform/host.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { commitFiles, writeJsonl } from "../tests/support/repository.ts";
import {
  type BenchContext,
  computeMedian,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
} from "./measure.ts";

const ROUNDS = 21;
const APT_BASE_IMAGE = "proctor-bench-apt";
const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
const DEBIAN_SOURCES = "/etc/apt/sources.list.d/debian.sources";

/** Imports a Debian image that has apt, and this machine's package sources and CA certificates. */
async function importAptBase(bench: BenchContext): Promise<void> {
  const tarPath = join(createBenchDirectory(bench), "base.tar");
  const copyCertificates = "--customize-hook=sync-in /usr/local/share/ca-certificates /usr/local/share/ca-certificates";
  const hooks = [copyCertificates, '--customize-hook=chroot "$1" update-ca-certificates'];
  const sources = existsSync(DEBIAN_SOURCES) ? [DEBIAN_SOURCES] : [];
  await execa("mmdebstrap", ["--variant=apt", "--include=ca-certificates", ...hooks, "bookworm", tarPath, ...sources]);
  const variables = `ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin SSL_CERT_FILE=${CA_BUNDLE} PIP_CERT=${CA_BUNDLE}`;
  await execa("docker", ["import", "--change", variables, tarPath, APT_BASE_IMAGE], { env: bench.env });
}

/** The private engine has no network, so this fills its build cache from the host's. Returns the base image. */
export async function prebuildImage(bench: BenchContext, host: Host): Promise<string> {
  const base = process.env.PROCTOR_BASE_IMAGE ?? APT_BASE_IMAGE;
  const backend = await dockerBackend(host, { imageTimeoutMs: 1000 });
  if (base === APT_BASE_IMAGE && !(await backend.findImage?.({ name: base }))) await importAptBase(bench);
  const flags = [`BASE=${base}`, "VARIANT=cpu", "FRAMEWORK=torch2", "RECIPE=pytorch-gan"].map(
    (value) => `--build-arg=${value}`,
  );
  await execa("docker", ["build", "--network=host", ...flags, resolvePackagePath("sandbox-images/ml-bench")], {
    env: { ...bench.env, DOCKER_BUILDKIT: "0" },
  });
  return base;
}

/** Writes a row on a small repository that counts as a mirror of PyTorch-GAN. */
function writeDataset(directory: string): string {
  const github = join(directory, "PyTorch-GAN");
  const commit = commitFiles(github, { "train.py": "print('trained')\n" });
  const row = { github_id: 10, id: 1, github, commit, path: "./", instruction: "Train.", arguments: {}, output: "" };
  return writeJsonl(join(directory, "tasks.jsonl"), [row]);
}

/** Times a new instance up to its first command's result, alternating between the two images. */
async function measureFirstCommand(bench: BenchContext): Promise<Measurement[]> {
  const { signal } = new AbortController();
  const host = { env: { ...bench.env }, cacheFolder: createBenchDirectory(bench), notify: () => {}, signal };
  host.env.PROCTOR_BASE_IMAGE = await prebuildImage(bench, host);
  const dataset = writeDataset(createBenchDirectory(bench));
  const rows: Measurement[] = [];
  for (const network of ["none", "public"] as const) {
    const options = { dataset, host, network, gpus: "none" as const };
    await using small = await createEnvironment("ml-bench", { ...options, image: BASE_IMAGE });
    await using built = await createEnvironment("ml-bench", { ...options, own: { environment: "repository" } });
    const candidates = [small, built].map((environment) => ({ environment, milliseconds: [] as number[] }));
    for (let round = 0; round < ROUNDS; round++) {
      for (const { environment, milliseconds } of candidates) {
        await using episode = environment.fork();
        const runFirstCommand = async (): Promise<void> => {
          await episode.reset();
          const { feedback } = await episode.step({ action: "run", args: { command: "echo hi" } });
          assert.match(JSON.stringify(feedback), /hi\\n/);
        };
        milliseconds.push(await measureMilliseconds(runFirstCommand));
      }
    }
    const [floor, ours = 0] = candidates.map(({ milliseconds }) => computeMedian(milliseconds));
    const label = `first command in a repository image, --network ${network} (floor: the small test image)`;
    rows.push({ label, unit: "ms", ours, peers: {}, floor });
  }
  return rows;
}

export const mlBenchImageSuites = { "repository-image": measureFirstCommand };
