import type { Budget } from "./budget.ts";
import { CostController } from "./cost-controller.ts";

/** Has the instance limit and the cache of `runController`, and charges the budget of `jobController`. */
export class SharedCostController extends CostController {
  override readonly budget?: Budget;
  override readonly lostRequests: CostController["lostRequests"];

  constructor(jobController: CostController, runController: CostController | undefined) {
    super({ maxInstanceCost: runController?.maxInstanceCost, cache: runController?.cache });
    this.budget = jobController.budget;
    this.lostRequests = jobController.lostRequests;
  }
}
