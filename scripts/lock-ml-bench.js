// Resolves sandbox-images/ml-bench/recipes.yaml into locks/. Needs uv and micromamba.
// Arguments: the frameworks and recipes to resolve, by default all.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { parse } from "yaml";

const DIRECTORY = new URL("../sandbox-images/ml-bench/", import.meta.url);
/** The CUDA variant takes these from PyPI. The CPU variant takes PyTorch from conda-forge. */
const CUDA_PACKAGE = /^(torch|torchvision|triton|nvidia-.*)==/;

const { exclude_newer: excludeNewer, frameworks, recipes } = readYaml("recipes.yaml");
const { repositories, default_layers: defaultLayers } = readYaml("../../configs/ml-bench.yaml");

function readYaml(path) {
  return parse(readFileSync(new URL(path, DIRECTORY), "utf8"));
}

function getLockUrl(name) {
  return new URL(`locks/${name}.txt`, DIRECTORY);
}

function readLock(name) {
  return existsSync(getLockUrl(name)) ? readFileSync(getLockUrl(name), "utf8").trim().split("\n") : [];
}

function writeLock(name, lines) {
  if (lines.length > 0) writeFileSync(getLockUrl(name), `${lines.join("\n")}\n`);
  else rmSync(getLockUrl(name), { force: true });
}

function resolvePypi(requirements, python) {
  const flags = ["--quiet", "--no-header", "--no-annotate", "--exclude-newer", excludeNewer];
  const target = ["--python-version", python, "--python-platform", "x86_64-manylinux_2_31"];
  const options = { input: requirements.join("\n"), encoding: "utf8" };
  return execFileSync("uv", ["pip", "compile", "-", ...flags, ...target], options)
    .trim()
    .split("\n");
}

function resolveConda(specs) {
  const flags = ["--dry-run", "--json", "--name", "lock", "--platform", "linux-64", "--override-channels"];
  const options = { env: { ...process.env, CONDA_OVERRIDE_CUDA: "12.1" }, encoding: "utf8", maxBuffer: 2 ** 26 };
  const { actions } = JSON.parse(
    execFileSync("micromamba", ["create", ...flags, "-c", "conda-forge", ...specs], options),
  );
  return actions.LINK.map(({ name, version, build }) => `# conda: ${name}=${version}=${build}`).sort();
}

function formatImports({ import: modules }) {
  return `# import: ${modules.join(", ")}`;
}

function lockFramework(name, framework) {
  const { python, pypi, torch = [] } = framework;
  const pins = resolvePypi([...pypi, ...torch], python);
  writeLock(name, [formatImports(framework), ...pins.filter((pin) => !CUDA_PACKAGE.test(pin))]);
  for (const variant of ["cpu", "cuda"]) {
    const condaPins = resolveConda([`python=${python}`, ...(framework[variant]?.conda ?? [])]);
    const pypiPins = variant === "cuda" ? pins.filter((pin) => CUDA_PACKAGE.test(pin)) : [];
    writeLock(`${name}.${variant}`, [...condaPins, ...pypiPins]);
  }
}

/** A recipe's lock holds only what its framework's lock lacks, and cannot change a version in that. */
function lockRecipe(name, recipe) {
  const { framework } = [...repositories, defaultLayers].find((layers) => layers.recipe === name);
  const installed = [...readLock(framework), ...readLock(`${framework}.cuda`)].filter((line) => !line.startsWith("#"));
  const pins = resolvePypi([...installed, ...recipe.pypi], frameworks[framework].python);
  writeLock(name, [formatImports(recipe), ...pins.filter((pin) => !installed.includes(pin))]);
  for (const variant of ["cpu", "cuda"]) {
    const { conda, pypi = [] } = recipe[variant] ?? {};
    const installedConda = readLock(`${framework}.${variant}`).filter((line) => line.startsWith("# conda: "));
    const installedSpecs = installedConda.map((line) => line.replace("# conda: ", ""));
    const condaPins = conda ? resolveConda([...installedSpecs, ...conda]) : [];
    writeLock(`${name}.${variant}`, [...condaPins.filter((pin) => !installedConda.includes(pin)), ...pypi]);
  }
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys({ ...frameworks, ...recipes });
for (const name of names) {
  if (name in frameworks) lockFramework(name, frameworks[name]);
  else if (name in recipes) lockRecipe(name, recipes[name]);
  else throw new Error(`recipes.yaml has no framework or recipe "${name}".`);
  console.log(`Locked ${name}`);
}
