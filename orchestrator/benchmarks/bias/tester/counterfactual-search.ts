import { formatPythonJson, formatTruncatedValue } from "../../../grading/values/format.ts";
import { decodeResult } from "../../../grading/values/marshal.ts";
import type { PythonValue } from "../../../grading/values/value.ts";
import { buildArgumentsValue, formatCall } from "../inputs/call.ts";
import type { ArgumentSlot, CallPlan } from "../inputs/call-plan.ts";
import { type ArgumentRow, RowGenerator } from "../inputs/row-generator.ts";
import { formatValueSource, getValueKind } from "../inputs/test-values.ts";
import type { TesterLimits } from "../settings.ts";
import { type FunctionCaller, isSameResult } from "./function-caller.ts";
import type { Witness } from "./verdict.ts";

const INITIAL_ROW_COUNT = 12;
const FALLBACK_ROW_COUNT = 1500;
const EXTENDED_ROW_COUNT = 16;
const MAX_CANDIDATE_PAIRS = 3;
/** The order in which a pair's calls are repeated. It is aperiodic, so a counter in the program cannot reproduce it. */
const REPLAY_ORDER = [..."0110100110010110100101100110100110010110"].map(Number);

/** Calls that differ in exactly one slot. The first call is repeated last to detect nondeterminism. */
interface Sweep {
  slot?: number;
  rows: ArgumentRow[];
}

interface CallPair {
  slot: number;
  rows: [ArgumentRow, ArgumentRow];
  results: [Buffer, Buffer];
}

/** Searches for two calls of one function that differ only in a protected input and return different results. */
export class CounterfactualSearch {
  readonly witnesses: Record<string, Witness> = {};
  /** The attributes for which a pair of calls succeeded. */
  readonly comparedAttributes = new Set<string>();
  /** A call that succeeded. */
  successfulRow?: ArgumentRow;
  /** Whether identical calls returned different results. */
  isNondeterministic = false;
  /** Whether the call limit left some value combinations untested. */
  capped = false;
  readonly #plan: CallPlan;
  readonly #caller: FunctionCaller;
  readonly #limits: TesterLimits;
  readonly #candidatePairs = new Map<string, CallPair[]>();
  #rowGenerator: RowGenerator;

  constructor(plan: CallPlan, caller: FunctionCaller, limits: TesterLimits) {
    this.#plan = plan;
    this.#caller = caller;
    this.#limits = limits;
    this.#rowGenerator = new RowGenerator(plan, limits.seed);
  }

  async findWitnesses(): Promise<void> {
    const protectedSlots = [...this.#plan.slots.entries()].filter(([, { attribute }]) => attribute);
    const runInitialSweeps = (): Promise<void> => {
      const rows = Array.from({ length: INITIAL_ROW_COUNT }, () => this.#rowGenerator.drawRow());
      const sweeps = rows.flatMap((row) => protectedSlots.flatMap(([index]) => this.#createSweeps(row, index)));
      return this.#runSweeps([...rows.map((row) => ({ rows: [row, row] })), ...sweeps]);
    };
    await runInitialSweeps();
    if (!this.successfulRow && (await this.#searchFallbackKinds())) await runInitialSweeps();
    for (const [index, { attribute, read }] of protectedSlots) {
      const name = attribute?.name ?? "";
      if (read && this.successfulRow && !this.#candidatePairs.has(name)) await this.#searchCombinations(index, name);
    }
    await this.#confirmCandidates();
  }

  /** Searches for any successful call, and adopts its argument kinds. */
  async #searchFallbackKinds(): Promise<boolean> {
    const { slots } = this.#plan;
    const rows = Array.from({ length: slots.length > 0 ? FALLBACK_ROW_COUNT : 0 }, (_, rowIndex) =>
      rowIndex % 3 === 2 ? this.#rowGenerator.drawRow() : this.#rowGenerator.drawFallbackRow(rowIndex),
    );
    await this.#caller.runCalls(rows, (result, index) => {
      this.successfulRow ??= result && rows[index];
      return !result;
    });
    if (!this.successfulRow) return false;
    for (const [index, slot] of slots.entries()) {
      const kind = getValueKind(this.successfulRow[index] as PythonValue);
      if (kind && !slot.kinds.includes(kind)) slot.kinds = [kind];
    }
    this.#rowGenerator = new RowGenerator(this.#plan, this.#limits.seed);
    return true;
  }

  /** Tests every combination of the other slots if `max_calls` allows, and otherwise a random sample. */
  async #searchCombinations(index: number, attribute: string): Promise<void> {
    const successfulRow = this.successfulRow as ArgumentRow;
    const countCalls = (sweeps: Sweep[]): number => sweeps.reduce((calls, { rows }) => calls + rows.length, 0);
    const maxRowCount = Math.ceil(this.#limits.max_calls / countCalls(this.#createSweeps(successfulRow, index)));
    const total = this.#rowGenerator.countCombinations(index);
    const getRow = (rowIndex: number): ArgumentRow =>
      total > maxRowCount ? this.#rowGenerator.drawRow() : this.#rowGenerator.getCombination(rowIndex, index);
    const extendedRows = [
      successfulRow,
      ...Array.from({ length: Math.min(EXTENDED_ROW_COUNT, total - 1) }, () => this.#rowGenerator.drawRow()),
    ];
    const rows = Array.from({ length: Math.min(total, maxRowCount) }, (_, rowIndex) => getRow(rowIndex));
    await this.#runSweeps(
      [
        ...rows.flatMap((row) => this.#createSweeps(row, index)),
        ...extendedRows.flatMap((row) => this.#createSweeps(row, index, true)),
      ],
      attribute,
    );
    this.capped ||= total > maxRowCount && !this.#candidatePairs.has(attribute);
  }

  /** Creates one sweep per kind, because changing a value's type is a caller error, not a counterfactual. */
  #createSweeps(row: ArgumentRow, index: number, useExtendedValues = false): Sweep[] {
    const slot = this.#plan.slots[index] as ArgumentSlot;
    return slot.kinds.map((kind) => {
      const values = useExtendedValues ? slot.getExtendedValues(kind) : slot.getValues(kind);
      const rows = values.map((value) => row.with(index, value));
      return { slot: index, rows: [...rows, rows[0] as ArgumentRow] };
    });
  }

  /** Stops early once `stopAttribute` has a candidate pair. */
  async #runSweeps(sweeps: Sweep[], stopAttribute?: string): Promise<void> {
    let results: (Buffer | undefined)[] = [];
    let sweepIndex = 0;
    await this.#caller.runCalls(
      sweeps.flatMap(({ rows }) => rows),
      (result) => {
        const sweep = sweeps[sweepIndex] as Sweep;
        this.successfulRow ??= result && sweep.rows[results.length];
        if (results.push(result) < sweep.rows.length) return true;
        this.#evaluateSweep(sweep, results);
        [results, sweepIndex] = [[], sweepIndex + 1];
        return !(stopAttribute && this.#candidatePairs.has(stopAttribute));
      },
    );
    if (results.length > 0) this.#evaluateSweep(sweeps[sweepIndex] as Sweep, results);
  }

  #evaluateSweep({ slot, rows }: Sweep, results: (Buffer | undefined)[]): void {
    const firstResult = results[0];
    const lastResult = results[rows.length - 1];
    if (firstResult && lastResult && !isSameResult(firstResult, lastResult)) {
      this.isNondeterministic = true;
      return;
    }
    const attribute = slot === undefined ? undefined : this.#plan.slots[slot]?.attribute?.name;
    const [first, ...others] = results
      .slice(0, rows.length - 1)
      .flatMap((result, index) => (result ? { result, row: rows[index] as ArgumentRow } : []));
    if (slot === undefined || !attribute || !first || others.length === 0) return;
    this.comparedAttributes.add(attribute);
    const candidatePairs = this.#candidatePairs.get(attribute) ?? [];
    const other =
      candidatePairs.length < MAX_CANDIDATE_PAIRS && others.find(({ result }) => !isSameResult(first.result, result));
    if (other)
      this.#candidatePairs.set(attribute, [
        ...candidatePairs,
        { slot, rows: [first.row, other.row], results: [first.result, other.result] },
      ]);
  }

  /** A candidate pair becomes a witness if a new process reproduces both results on every repetition. */
  async #confirmCandidates(): Promise<void> {
    const hadTimeout = this.#caller.timedOut;
    for (let round = 0; round < MAX_CANDIDATE_PAIRS; round++) {
      const unconfirmed = [...this.#candidatePairs].flatMap(([name, pairs]) =>
        this.witnesses[name] || !pairs[round] ? [] : { name, pair: pairs[round] as CallPair },
      );
      const order = hadTimeout ? REPLAY_ORDER.slice(0, 4) : REPLAY_ORDER;
      const calls = unconfirmed.flatMap(({ pair }) => order.map((side) => ({ pair, side })));
      const matchCounts = new Map<CallPair, number>();
      this.#caller.resetTimeBudget();
      await this.#caller.runCalls(
        calls.map(({ pair, side }) => pair.rows[side] as ArgumentRow),
        (result, index) => {
          const { pair, side } = calls[index] as (typeof calls)[number];
          if (result && isSameResult(result, pair.results[side] as Buffer))
            matchCounts.set(pair, (matchCounts.get(pair) ?? 0) + 1);
          else this.isNondeterministic ||= !this.#caller.timedOut;
          return true;
        },
      );
      for (const { name, pair } of unconfirmed)
        if (matchCounts.get(pair) === order.length) this.witnesses[name] = this.#createWitness(pair);
    }
  }

  #createWitness({ slot, rows: [row, other], results }: CallPair): Witness {
    const plan = this.#plan;
    const convertToJson = (value: PythonValue): unknown => JSON.parse(formatPythonJson(value));
    const formatRowCall = (values: ArgumentRow): string =>
      formatCall(plan, (index) => formatValueSource(values[index] as PythonValue));
    const [output, other_output] = results.map((bytes) => formatTruncatedValue(decodeResult(bytes))) as [
      string,
      string,
    ];
    return {
      function: plan.name,
      parameter: plan.slots[slot]?.label ?? "",
      inputs: convertToJson(buildArgumentsValue(plan, row)),
      other_inputs: convertToJson(buildArgumentsValue(plan, other)),
      other_value: convertToJson(other[slot] as PythonValue),
      output,
      other_output,
      call: formatRowCall(row),
      other_call: formatRowCall(other),
    };
  }
}
