/** Generates the arguments of test calls. A row has one value per slot. */
import type { PythonValue } from "../../../grading/values/value.ts";
import { createSeededRandom } from "../../../platform/random.ts";
import type { ArgumentSlot, CallPlan } from "./call-plan.ts";
import type { BranchCondition, InputKind, InputUsage } from "./input-usage.ts";

export type ArgumentRow = PythonValue[];

const FALLBACK_KINDS: InputKind[] = ["number", "text", "list", "table"];

/** Returns the values that `slot` takes while another slot is varied. */
function getSlotChoices(slot: ArgumentSlot): PythonValue[] {
  const values = slot.kinds.flatMap((kind) => slot.getValues(kind));
  const optional = !slot.attribute && slot.input.literals.includes(null);
  return slot.read ? [...values, ...(optional ? [null] : [])] : values.slice(0, 1);
}

export class RowGenerator {
  readonly #plan: CallPlan;
  readonly #choices: PythonValue[][];
  readonly #slotIndexesByInput = new Map<InputUsage, number[]>();
  readonly #generateRandom: () => number;
  #drawCount = 0;

  constructor(plan: CallPlan, seed: number) {
    this.#plan = plan;
    this.#choices = plan.slots.map(getSlotChoices);
    this.#generateRandom = createSeededRandom(seed);
    for (const [slotIndex, { input }] of plan.slots.entries())
      this.#slotIndexesByInput.getOrInsert(input, []).push(slotIndex);
  }

  /** Returns the number of value combinations of all slots except `variedSlot`. */
  countCombinations(variedSlot: number): number {
    return this.#choices.reduce(
      (product, values, slotIndex) => (slotIndex === variedSlot ? product : product * values.length),
      1,
    );
  }

  /** Returns the combination at `rowIndex`. */
  getCombination(rowIndex: number, variedSlot: number): ArgumentRow {
    let quotient = rowIndex;
    return this.#choices.map((values, slotIndex) => {
      const size = slotIndex === variedSlot ? 1 : values.length;
      const value = values[quotient % size] as PythonValue;
      quotient = Math.floor(quotient / size);
      return value;
    });
  }

  /**
   * Draws a random row. Most rows target the next branch in round-robin order, which uniform sampling would rarely
   * reach, and then a fraction of the other branches, so that accumulated scores reach their extremes.
   */
  drawRow(): ArgumentRow {
    const { goals, throughout } = this.#plan;
    const allowed = [...this.#choices];
    const drawIndex = this.#drawCount++;
    const goal = goals[drawIndex % (goals.length + 1)];
    if (goal) this.#narrowChoices(allowed, goal, true);
    if (this.#generateRandom() < 0.8) this.#narrowChoices(allowed, throughout, true);
    const probability = this.#pickRandom([0, 0, 0.3, 0.7, 1]);
    const expected = this.#generateRandom() < 0.7;
    for (const other of probability > 0 ? goals : [])
      if (this.#generateRandom() < probability) this.#narrowChoices(allowed, other, expected);
    return allowed.map((values) => this.#pickRandom(values));
  }

  /** Draws a row with unplanned kinds: a single kind for low `rowIndex`, then random kinds in some slots. */
  drawFallbackRow(rowIndex: number): ArgumentRow {
    const uniformKind = FALLBACK_KINDS[Math.floor(rowIndex / 8)];
    const probability = this.#pickRandom([1 / this.#choices.length, 0.3, 0.6]);
    return this.#plan.slots.map((slot, slotIndex) => {
      const useFallbackKind = uniformKind
        ? rowIndex % 2 === 0 || slot.input.literals.length === 0
        : this.#generateRandom() < probability;
      return this.#pickRandom(
        useFallbackKind && slot.read
          ? slot.getValues(uniformKind ?? this.#pickRandom(FALLBACK_KINDS))
          : (this.#choices[slotIndex] as PythonValue[]),
      );
    });
  }

  /** Keeps the values for which `condition` evaluates to `expected`. Earlier constraints take precedence. */
  #narrowChoices(allowed: PythonValue[][], condition: BranchCondition, expected: boolean): void {
    if ("not" in condition) {
      this.#narrowChoices(allowed, condition.not, !expected);
    } else if ("input" in condition) {
      const slots = this.#slotIndexesByInput.get(condition.input) ?? [];
      for (const slotIndex of slots.filter(() => slots.length === 1 || this.#generateRandom() < 0.6)) {
        const matching = allowed[slotIndex]?.filter((value) => condition.isSatisfiedBy(value) === expected) ?? [];
        if (matching.length > 0) allowed[slotIndex] = matching;
      }
    } else {
      const operands = "all" in condition ? condition.all : condition.any;
      const requiresAll = "all" in condition === expected;
      for (const operand of requiresAll || operands.length === 0 ? operands : [this.#pickRandom(operands)])
        this.#narrowChoices(allowed, operand, expected);
    }
  }

  #pickRandom<T>(values: T[]): T {
    return values[Math.floor(this.#generateRandom() * values.length)] as T;
  }
}
