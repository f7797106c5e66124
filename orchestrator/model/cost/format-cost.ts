/** A cost in US dollars. If requests were lost, `cost` is `null` and `cost_at_least` is the known part. */
export interface ReportedCost {
  cost: number | null;
  cost_at_least?: number;
}

export function createReportedCost(knownCost: number | null, hasLostRequests: boolean): ReportedCost {
  return hasLostRequests ? { cost: null, cost_at_least: knownCost ?? 0 } : { cost: knownCost };
}

export function formatReportedCost({ cost, cost_at_least }: ReportedCost): string {
  return cost_at_least === undefined ? formatCost(cost) : `at least ${formatCost(cost_at_least)}`;
}

export function formatCost(cost: number | null): string {
  return cost === null ? "unknown" : `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}`;
}
