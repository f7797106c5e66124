import { createHash } from "node:crypto";
import { closeSync, existsSync, openSync, readFileSync, readSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { computeReferenceResults, type ReferenceCases } from "../../grading/cases.ts";
import { recordCalls } from "../../grading/check-test.ts";
import { buildWorkerCommand, readRuntimeSource } from "../../grading/runner/grader-worker.ts";
import { type FunctionRunner, TrustedCodeError } from "../../grading/runner/runner.ts";
import { decodeValue, encodeValue, MalformedValueError } from "../../grading/values/marshal.ts";
import { hasOpaqueObject } from "../../grading/values/value.ts";
import { InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import { createComparator } from "./comparison-rules.ts";
import type { HumanEvalProblem } from "./dataset.ts";

const INPUTS_SOURCE = readRuntimeSource("inputs");
const RUNTIME_HASH = createHash("sha256").update(
  JSON.stringify([buildWorkerCommand(), INPUTS_SOURCE, readRuntimeSource("check_test")]),
);
/** A cache file starts with the reference solution's duration in seconds, as a double. */
const HEADER_BYTES = 8;

async function computeExpectedResults(runner: FunctionRunner, problem: HumanEvalProblem): Promise<ReferenceCases[]> {
  const { tests } = problem;
  const comparator = createComparator(problem);
  if ("check" in tests)
    return [{ inputs: await recordCalls(runner, { ...comparator, test: tests.check }), outputs: [], seconds: [] }];
  const suites = (await runner.callTrustedFunction(INPUTS_SOURCE, "read_inputs", [
    tests.row.toString(),
    tests.shape,
  ])) as Buffer[][];
  const testSuites: ReferenceCases[] = [];
  for (const inputs of suites) {
    const results = await computeReferenceResults(runner, comparator, inputs);
    // An encoded object starts with an `Ellipsis` marker, so only results that contain it need decoding.
    const possibleObjects = comparator.comparesValues
      ? results.filter(({ bytes }) => bytes.includes("(\x03\0\0\0."))
      : [];
    if (possibleObjects.some(({ bytes }) => hasOpaqueObject(decodeValue(bytes))))
      throw new TrustedCodeError("it returns an object that is not plain data, so results cannot be compared");
    testSuites.push({
      inputs,
      outputs: results.map(({ bytes }) => bytes),
      seconds: results.map(({ seconds }) => seconds),
    });
  }
  return testSuites;
}

/**
 * Caches a problem's inputs and expected results per interpreter. The cache directory is not visible to any sandbox.
 */
export class ExpectedResultsCache {
  readonly #runner: FunctionRunner;
  readonly #problem: HumanEvalProblem;
  readonly #path: string;

  constructor(runner: FunctionRunner, problem: HumanEvalProblem, cacheDirectory: string) {
    const { tests, prompt, solution, entryPoint, rule } = problem;
    const hash = RUNTIME_HASH.copy().update(JSON.stringify([runner.versions, prompt, solution, entryPoint, rule]));
    if ("check" in tests) hash.update(tests.check);
    else hash.update(JSON.stringify(tests.shape)).update(tests.row);
    this.#runner = runner;
    this.#problem = problem;
    this.#path = join(cacheDirectory, "expected", hash.digest("hex"));
  }

  get isCached(): boolean {
    return existsSync(this.#path);
  }

  /**
   * Populates the cache and returns the reference solution's duration in seconds. Throws `InputError` if the solution
   * fails.
   */
  async ensureCachedResults(): Promise<number> {
    if (!this.isCached) await this.#populateCache();
    const header = Buffer.alloc(HEADER_BYTES);
    const file = openSync(this.#path, "r");
    readSync(file, header);
    closeSync(file);
    return header.readDoubleLE();
  }

  /** Returns the base suite and, if present, the plus suite. A missing or corrupt cache file is regenerated. */
  async readSuites(): Promise<ReferenceCases[]> {
    try {
      if (!this.isCached) return await this.#populateCache();
      const suites = decodeValue(readFileSync(this.#path).subarray(HEADER_BYTES)) as [Buffer[], Buffer[], number[]][];
      return suites.map(([inputs, outputs, seconds]) => ({ inputs, outputs, seconds }));
    } catch (error) {
      if (error instanceof MalformedValueError) return this.#populateCache();
      throw error;
    }
  }

  async #populateCache(): Promise<ReferenceCases[]> {
    const { id, where } = this.#problem;
    const suites = await computeExpectedResults(this.#runner, this.#problem).catch((error) => {
      if (!(error instanceof TrustedCodeError)) throw error;
      throw new InputError(`${where}: the reference solution of ${id} fails: ${error.message}`);
    });
    if (suites[0]?.inputs.length === 0) throw new InputError(`${where}: ${id} has no test that calls its function.`);
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeDoubleLE(suites.flatMap(({ seconds }) => seconds).reduce((sum, seconds) => sum + seconds, 0));
    const body = encodeValue(suites.map(({ inputs, outputs, seconds }) => [inputs, outputs, seconds]));
    await writeAtomically(this.#path, (temporaryPath) => writeFile(temporaryPath, [header, body]));
    return suites;
  }
}
