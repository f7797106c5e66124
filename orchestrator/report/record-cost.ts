import { createReportedCost, type ReportedCost } from "../model/cost/format-cost.ts";
import { hasLostRequests, type SavedRecordHeader, sumNumbers, sumRecordUsage } from "../trajectory/saved-run.ts";

/** Returns the cost of all of a record's roles, excluding abandoned replies. */
export function getRecordCost(header: SavedRecordHeader): ReportedCost {
  return createReportedCost(sumRecordUsage(header, "cost"), hasLostRequests(header));
}

export function sumReportedCosts(costs: ReportedCost[]): ReportedCost {
  const isLowerBound = costs.some(({ cost_at_least }) => cost_at_least !== undefined);
  const knownCosts = costs.map(({ cost, cost_at_least }) => (isLowerBound ? (cost_at_least ?? cost ?? 0) : cost));
  return createReportedCost(sumNumbers(knownCosts), isLowerBound);
}
