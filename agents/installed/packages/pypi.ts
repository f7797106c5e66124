import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { downloadBytes } from "../../../orchestrator/benchmarks/datasets/download.ts";
import type { Host } from "../../../orchestrator/platform/host.ts";
import { getMachineName, type PackageInstaller } from "./package.ts";

const DEFAULT_INDEX = "https://pypi.org/simple";
const CONDA_FORGE_URL = "https://conda.anaconda.org/conda-forge";
const MICROMAMBA_ARCHIVE = "micromamba-2.9.0-0.tar.bz2";

function getCondaPlatform(system: string, isArm: boolean): string {
  if (system === "darwin") return isArm ? "osx-arm64" : "osx-64";
  return isArm ? "linux-aarch64" : "linux-64";
}

const HOST_PLATFORM = getCondaPlatform(process.platform, process.arch === "arm64");

function getIndexUrl({ env }: Host): string {
  return (env.PIP_INDEX_URL || DEFAULT_INDEX).replace(/\/$/, "");
}

async function runInstaller(program: string, args: string[], host: Host, input?: Buffer): Promise<void> {
  await execa(program, args, { env: host.env, extendEnv: false, cancelSignal: host.signal, input });
}

/** Returns the path of micromamba, which is downloaded to `directory` unless it is installed. */
async function ensureMicromamba(directory: string, host: Host): Promise<string> {
  try {
    await runInstaller("micromamba", ["--version"], host);
    return "micromamba";
  } catch {
    const archive = await downloadBytes(`${CONDA_FORGE_URL}/${HOST_PLATFORM}/${MICROMAMBA_ARCHIVE}`, host);
    await runInstaller("tar", ["-xjf", "-", "-C", directory, "bin/micromamba"], host, archive);
    return join(directory, "bin/micromamba");
  }
}

/** Installs conda-forge's Python, which runs from any path, and the package's wheels in it. No wheel is built. */
export function createPypiInstaller(requirement: string, pythonVersion: string, host: Host): PackageInstaller {
  const [name = "", version = ""] = requirement.split("==");
  return {
    label: requirement,
    async fetchHashes() {
      const url = `${getIndexUrl(host)}/${name.toLowerCase().replace(/[_.-]+/g, "-")}/`;
      const page = (await downloadBytes(url, host, { accept: "text/html" })).toString();
      const wheels = page
        .matchAll(new RegExp(`-${RegExp.escape(version)}-([\\w.-]+)\\.whl#sha256=(\\w+)`, "g"))
        .toArray();
      const hashes = (["linux-x64", "linux-arm64"] as const).flatMap((platform) => {
        const tagPattern = new RegExp(`-any$|manylinux.*${getMachineName(platform)}`);
        const wheel = wheels.find(([, tags = ""]) => tagPattern.test(tags));
        return wheel ? [[platform, `sha256:${wheel[2]}`]] : [];
      });
      return Object.fromEntries(hashes);
    },
    async installPackage(directory, platform) {
      const workDirectory = join(directory, ".installer");
      const prefix = join(directory, "python");
      const toolsPrefix = join(workDirectory, "tools");
      await mkdir(workDirectory, { recursive: true });
      const micromamba = await ensureMicromamba(workDirectory, host);
      const createPrefix = (path: string, condaPlatform: string, ...packages: string[]): Promise<void> => {
        const options = ["--yes", "--quiet", "--no-rc", "--no-pyc", "--root-prefix", join(workDirectory, "root")];
        const target = ["--prefix", path, "--platform", condaPlatform, "--override-channels", "-c", "conda-forge"];
        return runInstaller(
          micromamba,
          ["create", ...options, ...target, `python=${pythonVersion}`, ...packages],
          host,
        );
      };
      // The image's platform may differ from this machine's, on which the installer and the bytecode compiler run.
      await createPrefix(toolsPrefix, HOST_PLATFORM, "uv");
      await createPrefix(prefix, getCondaPlatform("linux", platform.includes("arm64")));
      const python = join(toolsPrefix, "bin/python");
      const libraryDirectory = join(prefix, `lib/python${pythonVersion}`);
      const uvArguments = [
        ...["pip", "install", "--quiet", "--no-config", "--cache-dir", join(workDirectory, "cache")],
        ...["--python", python, "--python-platform", `${getMachineName(platform)}-manylinux_2_28`],
        ...["--default-index", getIndexUrl(host), "--only-binary", ":all:"],
        ...["--target", join(libraryDirectory, "site-packages"), requirement],
      ];
      await runInstaller(join(toolsPrefix, "bin/uv"), uvArguments, host);
      // The mount is read-only, so Python cannot cache bytecode later. A file that does not compile is skipped.
      const compileArguments = ["-I", "-m", "compileall", "-qq", "-j0", "--invalidation-mode=unchecked-hash"];
      await runInstaller(python, [...compileArguments, "-x", "/tests?/", libraryDirectory], host).catch(() =>
        host.signal.throwIfAborted(),
      );
      await rm(workDirectory, { recursive: true });
    },
  };
}
