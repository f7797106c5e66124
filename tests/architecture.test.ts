import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { BUILTIN_AGENTS } from "../orchestrator/api/registrations/agents.ts";
import { BUILTIN_BACKENDS } from "../orchestrator/api/registrations/backends.ts";
import { BUILTIN_BENCHMARKS } from "../orchestrator/api/registrations/benchmarks.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";

const LIBRARY_ENTRY = "orchestrator/index.ts";
const LAYERS = [
  "orchestrator/cli/",
  LIBRARY_ENTRY,
  "orchestrator/api/",
  "agents/",
  ...[
    "server",
    "viewer",
    "run",
    "environment",
    "benchmarks",
    "report",
    "grading",
    "sandbox",
    "model",
    "trajectory",
    "input",
    "platform",
  ].map((name) => `orchestrator/${name}/`),
];
/** The directories of the built-in benchmarks, agents and backends. */
const IMPLEMENTATION_PATTERN =
  /^(agents\/|orchestrator\/benchmarks\/(?!datasets\/)[^/]+\/|orchestrator\/sandbox\/backends\/)/;

const readProjectFile = (file) => readFileSync(resolvePackagePath(file), "utf8");
const sourceFiles = globSync("{orchestrator,agents}/**/*.{ts,tsx}", { cwd: resolvePackagePath(".") }).filter(
  (file) => !/\.(test|d)\.tsx?$/.test(file),
);

/** Lists the modules that `file` imports or re-exports, including type-only and dynamic imports. */
function listImports(file) {
  const matches = readProjectFile(file).matchAll(/\b(?:from|import)\s*\(?\s*"(\.[^"]+\.tsx?)"/g);
  return [...matches].map(([, specifier]) => join(dirname(file), specifier));
}

const importGraph = new Map(sourceFiles.map((file) => [file, listImports(file)]));
const importEdges = [...importGraph].flatMap(([file, targets]) => targets.map((target) => [file, target]));
const getLayerIndex = (file) => LAYERS.findIndex((prefix) => file.startsWith(prefix));

/** Returns one cycle for each back edge of a depth-first search. */
function findCycles(graph) {
  const cycles = [];
  const visited = new Set();
  const visitFile = (file, ancestors) => {
    if (ancestors.includes(file)) cycles.push([...ancestors.slice(ancestors.indexOf(file)), file].join(" -> "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const target of graph.get(file) ?? []) visitFile(target, [...ancestors, file]);
  };
  for (const file of graph.keys()) visitFile(file, []);
  return cycles;
}

test("every source file belongs to a layer", () => {
  expect(sourceFiles.filter((file) => getLayerIndex(file) < 0)).toEqual([]);
});

test("source files import only source files", () => {
  expect(importEdges.filter(([, target]) => !importGraph.has(target))).toEqual([]);
});

test("imports point down the layers", () => {
  expect(importEdges.filter(([file, target]) => getLayerIndex(target) < getLayerIndex(file))).toEqual([]);
});

test("docs/architecture.md lists the layers in order", () => {
  const rows = [...readProjectFile("docs/architecture.md").matchAll(/^\| `(orchestrator\/[\w.]+\/?|agents\/)` /gm)];
  expect(rows.map(([, name]) => name)).toEqual(LAYERS);
});

test("the cycle search finds an indirect cycle", () => {
  expect(findCycles(new Map(Object.entries({ a: ["b"], b: ["c", "d"], c: ["d"], d: ["b"] })))).toEqual([
    "b -> c -> d -> b",
  ]);
});

test("the import graph has no cycle", () => {
  expect(findCycles(importGraph)).toEqual([]);
});

test("the library reaches the API and no module of the command line", () => {
  const reachedFiles = new Set([LIBRARY_ENTRY]);
  for (const file of reachedFiles) for (const target of importGraph.get(file) ?? []) reachedFiles.add(target);
  expect(reachedFiles).toContain("orchestrator/api/registrations/benchmarks.ts");
  expect([...reachedFiles].filter((file) => file.startsWith("orchestrator/cli/"))).toEqual([]);
});

test("no module below the API imports a benchmark, agent or backend", () => {
  const isCore = (file) => getLayerIndex(file) > LAYERS.indexOf("agents/") && !IMPLEMENTATION_PATTERN.test(file);
  expect(importEdges.filter(([file, target]) => isCore(file) && IMPLEMENTATION_PATTERN.test(target))).toEqual([]);
});

test("no core module compares a value with the name of a benchmark, agent or backend", () => {
  const names = [...BUILTIN_BENCHMARKS, ...BUILTIN_AGENTS, ...BUILTIN_BACKENDS].map(({ name }) => RegExp.escape(name));
  const pattern = new RegExp(`(?:[!=]==|case|includes\\(|has\\(|startsWith\\()\\s*"(?:${names.join("|")})"`);
  const coreFiles = sourceFiles.filter((file) => !IMPLEMENTATION_PATTERN.test(file));
  expect(coreFiles.filter((file) => pattern.test(readProjectFile(file)))).toEqual([]);
});

test("every function that docs/architecture.md follows is declared in the file that it names", () => {
  const rows = [...readProjectFile("docs/architecture.md").matchAll(/^\| `([\w/-]+\.ts)` +\| `(\w+)` /gm)];
  const isFunctionDeclared = ([, file, name]) =>
    new RegExp(`(function\\*?|async|^ ) ${name}[(<]`, "m").test(readProjectFile(`orchestrator/${file}`));
  expect(rows.length).toBeGreaterThan(10);
  expect(rows.filter((row) => !isFunctionDeclared(row)).map(([, file, name]) => `${file}: ${name}`)).toEqual([]);
});
