import type { ReplyUsage } from "../../trajectory/journals.ts";
import type { LostRequest } from "../../trajectory/lost-requests.ts";
import type { Budget } from "./budget.ts";
import type { CostEstimator, RequestSize } from "./cost-estimator.ts";
import type { InstanceBudget } from "./instance-budget.ts";
import type { RequestJournal } from "./request-journal.ts";

export interface ReservationContext {
  budget?: InstanceBudget;
  /** Where the request is journaled before it is sent, and under which subject and role. */
  journal?: Pick<LostRequest, "subject" | "role"> & { requests: RequestJournal };
  /** Called for each attempt that gave no reply but may be billed, with its cost if that is known. */
  onResponseLost?(cost: number | undefined): void;
  signal: AbortSignal;
}

interface ReservationAccounts {
  isPriced: boolean;
  runBudget?: Budget;
  runEstimator: CostEstimator;
  instanceEstimator?: CostEstimator;
  onCostUnknown(maxCost: number): void;
}

/** One request's share of the cost limits, and its line in the request journal. Disposing of it charges nothing. */
export class RequestReservation implements Disposable {
  readonly #size: RequestSize;
  readonly #context: ReservationContext;
  readonly #accounts: ReservationAccounts;
  #releaseRunBudget?: (cost: number) => void;
  #releaseInstanceBudget?: (cost: number) => void;
  #journalId?: number;

  constructor(size: RequestSize, context: ReservationContext, accounts: ReservationAccounts) {
    this.#size = size;
    this.#context = context;
    this.#accounts = accounts;
  }

  get #isFree(): boolean {
    return this.#accounts.isPriced && this.#accounts.runEstimator.isFree;
  }

  /** Reserves and journals the next attempt. A retry after `settleLostAttempt` must call it again. */
  async reserveAttempt(): Promise<void> {
    if (this.#isFree) return;
    const { budget, journal, signal } = this.#context;
    const { runBudget, runEstimator, instanceEstimator } = this.#accounts;
    try {
      if (budget && instanceEstimator)
        this.#releaseInstanceBudget = await budget.reserveCost(
          () => instanceEstimator.estimateCost(this.#size, "mean"),
          signal,
        );
      if (runBudget)
        this.#releaseRunBudget = await runBudget.reserveCost(
          () => runEstimator.estimateCost(this.#size, "longest"),
          signal,
        );
      const charge = this.#estimateMaxUsage();
      this.#journalId = journal?.requests.openRequest({ subject: journal.subject, role: journal.role, charge });
    } catch (error) {
      this.#chargeBudgets(0, 0);
      throw error;
    }
  }

  /** Charges the reply. The caller journals it, then passes the same object to `RequestJournal.confirmReplyStored`. */
  settleReply(reply: ReplyUsage): void {
    const { runEstimator, instanceEstimator } = this.#accounts;
    const cost = runEstimator.getChargedCost(reply);
    runEstimator.recordUsage(reply);
    instanceEstimator?.recordUsage(reply);
    this.#chargeBudgets(cost, cost);
    const id = this.#takeJournalId();
    if (id !== undefined) this.#context.journal?.requests.markAnswered(id, reply);
  }

  /**
   * Charges an attempt that gave no reply: `billedUsage` if the provider reported it, and otherwise the upper bound to
   * the run and the expected cost to the instance. An interrupted attempt is not charged to the instance, which must
   * get the replies that it would get in an undisturbed run.
   */
  settleLostAttempt(billedUsage?: ReplyUsage): void {
    const { journal, signal, onResponseLost } = this.#context;
    const { runEstimator, instanceEstimator, onCostUnknown } = this.#accounts;
    if (this.#isFree) return;
    const charge = billedUsage ?? this.#estimateMaxUsage();
    const cost = runEstimator.getChargedCost(charge);
    const expectedCost = (instanceEstimator ?? runEstimator).estimateCost(this.#size, "mean").requiredCost;
    const instance_cost = billedUsage ? cost : signal.aborted ? undefined : expectedCost;
    if (billedUsage) runEstimator.recordUsage(billedUsage);
    else onCostUnknown(cost);
    this.#chargeBudgets(cost, instance_cost ?? 0);
    const id = this.#takeJournalId();
    if (journal && id !== undefined) {
      const { subject, role, requests } = journal;
      requests.markLost(id, { subject, role, charge, ...(billedUsage && { billed: true }), instance_cost });
    }
    onResponseLost?.(billedUsage?.cost ?? undefined);
  }

  [Symbol.dispose](): void {
    this.#chargeBudgets(0, 0);
    const id = this.#takeJournalId();
    if (id !== undefined) this.#context.journal?.requests.cancelRequest(id);
  }

  /** The token counts let a later command that has a price charge a request that had none. */
  #estimateMaxUsage(): ReplyUsage {
    const { isPriced, runEstimator } = this.#accounts;
    const cost = isPriced ? runEstimator.estimateMaxCost(this.#size) : null;
    return { cost, promptTokens: null, completionTokens: null, estimate: runEstimator.estimateMaxTokens(this.#size) };
  }

  #chargeBudgets(runCost: number, instanceCost: number): void {
    const { runBudget } = this.#accounts;
    const { budget } = this.#context;
    // A model whose price is 0 has no reservation, but its provider may report a cost.
    if (this.#releaseRunBudget) this.#releaseRunBudget(runCost);
    else if (runBudget) runBudget.spent += runCost;
    if (this.#releaseInstanceBudget) this.#releaseInstanceBudget(instanceCost);
    else if (budget) budget.spent += instanceCost;
    this.#releaseRunBudget = undefined;
    this.#releaseInstanceBudget = undefined;
  }

  #takeJournalId(): number | undefined {
    const id = this.#journalId;
    this.#journalId = undefined;
    return id;
  }
}
