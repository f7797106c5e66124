import { expect, test } from "vitest";
import { z } from "zod";
import { InputError } from "../platform/errors.ts";
import { BUILTIN_REGISTRY } from "./builtin-registry.ts";
import { parseBenchmarkOptions } from "./options/benchmark-options.ts";
import { findRegistration } from "./registry.ts";
import { parseRunConfig, runConfigSchema } from "./run-config.ts";

const parseConfig = (options) => parseRunConfig({ benchmark: "tasks", ...options }, BUILTIN_REGISTRY);

function parseValues(benchmark, values) {
  return parseBenchmarkOptions(
    values,
    findRegistration(BUILTIN_REGISTRY.benchmarks, benchmark).options,
    BUILTIN_REGISTRY,
  );
}

test.for([
  ["limit", "5", 5],
  ["ids", " 1, b,", ["1", "b"]],
  ["ids", [1, "b"], ["1", "b"]],
  ["model", "a,b", ["a", "b"]],
  ["mount", "/a,b", ["/a,b"]],
  ["note", 7, "7"],
  ["gpus", "1,0,1", [1, 0]],
  ["gpus", 0, [0]],
  ["gpus", "none", "none"],
  ["range", "0-0", { first: 0, last: 0 }],
  ["range", "3-", { first: 3 }],
  ["range", 4, { first: 4, last: 4 }],
  ["shard", "1/4", { index: 1, count: 4 }],
  ["price", "2.5,10", { input: 2.5, output: 10 }],
  ["price", "0,0,0", { input: 0, output: 0, cached: 0 }],
])("%s accepts %j, and parsing the result again changes nothing", ([name, input, expected]) => {
  const config = parseConfig({ [name]: input });
  expect(config[name]).toEqual(expected);
  expect(parseConfig(config)).toEqual(config);
});

test.for([
  ["limit", 0],
  ["limit", ""],
  ["limit", 1.5],
  ["maxCost", "Infinity"],
  ["maxCost", null],
  ["gpusPerTask", 0.7],
  ["gpus", []],
  ["range", "5-2"],
  ["range", "-2"],
  ["shard", "4/4"],
  ["price", "1,"],
  ["price", "1,2,3,4,5"],
  ["raw", "false"],
  ["network", "host"],
  ["out", " "],
  ["agent", 5],
])("%s rejects %j, and the error names the option", ([name, value]) => {
  expect(() => parseConfig({ [name]: value })).toThrow(InputError);
  expect(() => parseConfig({ [name]: value })).toThrow(`option "${name}". Expected`);
});

test("an unknown option gets the nearest name", () => {
  expect(() => parseConfig({ max_cost: 1 })).toThrow('Did you mean "maxCost"?');
});

test("a backend's option selects that backend, unless another is named", () => {
  expect(parseConfig({}).sandbox).toBe("auto");
  expect(parseConfig({ kubernetes: "cluster.yaml" }).sandbox).toBe("kubernetes");
  expect(parseConfig({ kubernetes: "cluster.yaml", sandbox: "docker" }).sandbox).toBe("docker");
});

test("until conflicts with score: false", () => {
  expect(() => parseConfig({ until: "generation", score: false })).toThrow(/--until.*--no-score/);
});

test("benchmark options are accepted at the top level and in own", () => {
  expect(parseConfig({ keepProcesses: true, own: { allowEnv: "A" } }).own).toEqual({
    keepProcesses: true,
    allowEnv: "A",
  });
});

test("a benchmark gets its options as command-line strings, without the unset ones", () => {
  expect(parseValues("tasks", { allowEnv: ["A", "B"], keepProcesses: false })).toEqual({ allowEnv: "A,B" });
  expect(parseValues("bias", { testSeed: 0, labels: undefined })).toEqual({ testSeed: "0" });
});

test.for([
  [{ inOrder: true }, "--in-order is only for humaneval, mbpp"],
  [{ contxt: "bm25" }, 'Did you mean "context"?'],
  [{ context: "grep" }, "Expected one of none, bm25"],
])("the benchmark options %j are rejected", ([values, message]) => {
  expect(() => parseValues("crosscode", values)).toThrow(message);
});

test("the schema converts to a JSON Schema with descriptions, bounds and defaults", () => {
  const { properties, required } = z.toJSONSchema(runConfigSchema, { io: "input", unrepresentable: "any" });
  expect(required).toEqual(["benchmark"]);
  expect(properties.maxAttempts).toMatchObject({ type: "integer", minimum: 1, description: expect.any(String) });
  expect(properties.sandbox.default).toBe("auto");
  expect(properties.network.enum).toEqual(["none", "public", "open"]);
});
