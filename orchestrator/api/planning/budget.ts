import { CostController } from "../../model/cost/cost-controller.ts";
import { formatCost } from "../../model/cost/format-cost.ts";
import { ReplyCache } from "../../model/middleware/reply-cache.ts";
import type { Host } from "../../platform/host.ts";
import type { BudgetOptions } from "../options/model-options.ts";
import type { RunConfig } from "../run-config.ts";

/** All runs of a command share one controller. Shards cannot communicate, so each gets an equal part of `maxCost`. */
export function createCostController(options: BudgetOptions & Pick<RunConfig, "shard">, host: Host): CostController {
  const { maxInstanceCost, cache, shard } = options;
  const maxCost = options.maxCost && options.maxCost / (shard?.count ?? 1);
  if (shard && maxCost) host.notify(`This shard's part of --max-cost is ${formatCost(maxCost)}.`);
  return new CostController({ maxCost, maxInstanceCost, cache: cache ? new ReplyCache(host) : undefined });
}
