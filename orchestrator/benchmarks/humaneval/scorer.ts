import { hash } from "node:crypto";
import PQueue from "p-queue";
import { type ReferenceCases, runCases } from "../../grading/cases.ts";
import { runCheckTest } from "../../grading/check-test.ts";
import type { FunctionRunner } from "../../grading/runner/runner.ts";
import { isPythonEqual } from "../../grading/values/compare.ts";
import { formatPythonJson } from "../../grading/values/format.ts";
import { decodeValue, encodeValue } from "../../grading/values/marshal.ts";
import type { TestFailure } from "../../grading/verdict.ts";
import { HaltError } from "../../platform/errors.ts";
import { createComparator } from "./comparison-rules.ts";
import type { HumanEvalProblem } from "./dataset.ts";
import { ExpectedResultsCache } from "./expected-results.ts";

/** Samples of one problem are graded consecutively, so only recent verdicts are cached. */
const MAX_CACHED_VERDICTS = 2000;

/** A suite's failure, with its arguments as JSON; `null` for a pass. */
export type SuiteOutcome = (TestFailure & { arguments?: string }) | null;

/** `plus` is absent when that suite did not run. */
export interface HumanEvalVerdict {
  base: SuiteOutcome;
  plus?: SuiteOutcome;
}

/** Throws `HaltError` unless a correct function passes and an incorrect one fails. */
async function verifyRunner(runner: FunctionRunner): Promise<void> {
  const comparator = {
    reference: "def f(x): return [x, x / 2]",
    entryPoint: "f",
    comparesValues: true,
    isAcceptable: isPythonEqual,
  };
  const cases = { inputs: [encodeValue([3n])], outputs: [encodeValue([3n, 1.5])], seconds: [0] };
  const [right, wrong] = await Promise.all(
    [comparator.reference, "def f(x): return [x, x // 2]"].map((program) =>
      runCases(runner, cases, comparator, { program }),
    ),
  );
  if (!right && wrong?.reason === "wrong_answer") return;
  throw new HaltError(`The grader failed its self-test: ${JSON.stringify({ right, wrong })}`, "service");
}

/** Grades programs for a dataset's problems. Programs that compile to the same code are graded once. */
export class HumanEvalGrader {
  readonly #runner: FunctionRunner;
  readonly #inOrder: boolean;
  readonly #expectedResults = new Map<HumanEvalProblem, ExpectedResultsCache>();
  /** Reference-counted suites of the problems currently being graded. */
  readonly #loadedSuites = new Map<HumanEvalProblem, { suites: Promise<ReferenceCases[]>; users: number }>();
  readonly #verdicts = new Map<string, Promise<HumanEvalVerdict>>();

  constructor(runner: FunctionRunner, inOrder: boolean) {
    this.#runner = runner;
    this.#inOrder = inOrder;
  }

  /** Runs the reference solutions whose results are not cached. Returns each solution's duration in seconds. */
  async prepareProblems(
    problems: HumanEvalProblem[],
    cacheDirectory: string,
    notifyCacheMisses: (count: number) => void,
  ): Promise<number[]> {
    for (const problem of problems)
      this.#expectedResults.set(problem, new ExpectedResultsCache(this.#runner, problem, cacheDirectory));
    const caches = [...this.#expectedResults.values()];
    await verifyRunner(this.#runner);
    const missCount = caches.filter(({ isCached }) => !isCached).length;
    if (missCount > 0) notifyCacheMisses(missCount);
    return new PQueue({ concurrency: 32 }).addAll(caches.map((expected) => () => expected.ensureCachedResults()));
  }

  gradeProgram(problem: HumanEvalProblem, program: string): Promise<HumanEvalVerdict> {
    const key = hash("sha256", `${problem.id}\0${program}`, "base64");
    const cachedVerdict = this.#verdicts.get(key);
    if (cachedVerdict) return cachedVerdict;
    const verdict: Promise<HumanEvalVerdict> = this.#gradeUncachedProgram(problem, program, (fingerprint) => {
      const equivalentVerdict = this.#verdicts.get(fingerprint + problem.id);
      if (!equivalentVerdict) this.#cacheVerdict(fingerprint + problem.id, verdict);
      return equivalentVerdict;
    });
    this.#cacheVerdict(key, verdict);
    return verdict;
  }

  #cacheVerdict(key: string, verdict: Promise<HumanEvalVerdict>): void {
    this.#verdicts.set(key, verdict);
    if (this.#verdicts.size > MAX_CACHED_VERDICTS) this.#verdicts.delete(this.#verdicts.keys().next().value as string);
    verdict.catch(() => this.#verdicts.delete(key));
  }

  async #gradeUncachedProgram(
    problem: HumanEvalProblem,
    program: string,
    findEquivalentVerdict: (fingerprint: string) => Promise<HumanEvalVerdict> | undefined,
  ): Promise<HumanEvalVerdict> {
    const loaded = this.#loadedSuites.getOrInsertComputed(problem, () => ({
      suites: (this.#expectedResults.get(problem) as ExpectedResultsCache).readSuites(),
      users: 0,
    }));
    loaded.users++;
    try {
      const [base, plus] = (await loaded.suites) as [ReferenceCases, ReferenceCases];
      const { tests, entryPoint } = problem;
      const comparator = createComparator(problem);
      const inOrder = this.#inOrder;
      if ("check" in tests) {
        const check = { ...comparator, test: tests.check, inputs: base.inputs };
        return {
          base: createOutcome(base, await runCheckTest(this.#runner, check, { program, entryPoints: [entryPoint] })),
        };
      }
      let equivalentVerdict: Promise<HumanEvalVerdict> | undefined;
      const handleCompiledProgram = (fingerprint: string): boolean => {
        equivalentVerdict = findEquivalentVerdict(fingerprint);
        return !equivalentVerdict;
      };
      const baseOutcome = createOutcome(
        base,
        await runCases(this.#runner, base, comparator, { program, inOrder, onCompiled: handleCompiledProgram }),
      );
      if (equivalentVerdict) return equivalentVerdict;
      if (!tests.plus || (baseOutcome && !inOrder)) return { base: baseOutcome };
      return {
        base: baseOutcome,
        plus: createOutcome(plus, await runCases(this.#runner, plus, comparator, { program, inOrder })),
      };
    } finally {
      if (--loaded.users === 0) this.#loadedSuites.delete(problem);
    }
  }
}

function createOutcome({ inputs }: ReferenceCases, failure: TestFailure | undefined): SuiteOutcome {
  const input = inputs[failure?.index ?? -1];
  return failure ? { ...failure, arguments: input && formatPythonJson(decodeValue(input)) } : null;
}
