import { existsSync } from "node:fs";
import { CostController } from "../model/cost/cost-controller.ts";
import type { Model, ModelReply } from "../model/model.ts";
import {
  EVALUATOR_JOURNAL_SUFFIX,
  getJournalPaths,
  getJournalStem,
  listReplyJournals,
} from "../trajectory/journals.ts";
import { JsonlWriter } from "../trajectory/jsonl/jsonl.ts";
import { countUnpricedRequests } from "../trajectory/lost-requests.ts";
import type { RoleUsage } from "../trajectory/record.ts";
import { listShardDirectories } from "../trajectory/shards/shards.ts";
import { getJobSampleId, type Job, type RunUpdate } from "./job.ts";
import { type JournalEntry, JournaledModel, type ReplySource, readJournal } from "./storage/response-journal.ts";
import type { RunDirectory } from "./storage/run-directory.ts";

/** The function of a model in a run. Each role has its own journal and usage. */
export type ModelRole = "agent" | "evaluator";

export function getJournalRole(journal: string): ModelRole {
  return journal.endsWith(EVALUATOR_JOURNAL_SUFFIX) ? "evaluator" : "agent";
}

export function getJournalPath(directory: string, job: Job, role: ModelRole): string {
  const { events, replies } = getJournalPaths(directory, getJobSampleId(job));
  return role === "agent" ? replies : events.replace(/\.jsonl$/, EVALUATOR_JOURNAL_SUFFIX);
}

/** Whether the run directory `path`, or one of its shards, has an evaluator journal. */
export function hasEvaluatorReplies(path: string): boolean {
  const directories = existsSync(path) ? [path, ...listShardDirectories(path)] : [];
  return directories.flatMap(listReplyJournals).some((name) => getJournalRole(name) === "evaluator");
}

export interface RoleContext {
  model?: Model;
  evaluator?: Model;
  costController?: CostController;
  /** The total time so far for which the run was suspended. */
  getSuspendedMs?(): number;
}

/** The models of one attempt. */
export interface AttemptModels extends Partial<Record<ModelRole, JournaledModel>>, Disposable {
  /** Whether the instance's cost limit was charged for a request whose response never arrived. */
  hasLostRequests(): boolean;
  /** Returns the usage of a role's model, including the sample's lost requests. */
  getUsage(role: ModelRole): RoleUsage | undefined;
}

/** Identifies one request of one sample, independently of the run. */
export function getCacheKey({ instance, sample }: Job, role: ModelRole, call: number): unknown {
  return [instance.key, sample, role, call];
}

/** Moves `suspendedMs` from the latency of `reply`, which counts against the agent's time limit, to its wait. */
function excludeSuspension(reply: ModelReply, suspendedMs: number): void {
  if (suspendedMs === 0 || reply.cached || reply.tookMs === undefined) return;
  const excludedMs = Math.min(Math.round(suspendedMs), reply.tookMs);
  reply.tookMs -= excludedMs;
  reply.waitedMs += excludedMs;
}

/** Wraps the models for one attempt, with journals in `directory` and with the cost limits enforced. */
export async function openAttemptModels(
  job: Job,
  directory: RunDirectory,
  { model, evaluator, costController = new CostController(), getSuspendedMs = () => 0 }: RoleContext,
  onUpdate: (update: RunUpdate) => void,
): Promise<AttemptModels> {
  const journals: { role: ModelRole; model: Model; earlier: JournalEntry[]; writer: JsonlWriter }[] = [];
  for (const [role, sharedModel] of [
    ["agent", model],
    ["evaluator", evaluator],
  ] as const) {
    if (!sharedModel) continue;
    const path = getJournalPath(directory.path, job, role);
    journals.push({
      role,
      model: sharedModel,
      earlier: await readJournal(path),
      writer: new JsonlWriter(path, directory.syncer),
    });
  }
  const { requests } = directory;
  const subject = getJournalStem(getJobSampleId(job));
  const budget = costController.createInstanceBudget(
    journals.map(({ model, earlier }) => ({ model, replies: earlier.map(({ reply }) => reply) })),
    requests.listLostRequests(subject),
  );
  const roles = journals.map(({ role, model, earlier, writer }) => {
    const source: ReplySource = {
      requestReply: async (request, call, signal) => {
        const initialSuspendedMs = getSuspendedMs();
        const reply = await costController.generateWithinBudget(model, request, {
          cacheKey: getCacheKey(job, role, call),
          budget,
          signal,
          journal: { requests, subject, role },
          onResponseLost: (cost) => onUpdate({ type: "cost", cost: cost ?? 0, isLost: cost === undefined }),
        });
        excludeSuspension(reply, getSuspendedMs() - initialSuspendedMs);
        return reply;
      },
      storeReply: (entry) => {
        writer.appendValue(entry);
        requests.confirmReplyStored(entry.reply);
        onUpdate({ type: "cost", cost: entry.reply.cost });
      },
    };
    return [role, new JournaledModel(model, earlier, source)] as const;
  });
  const models: Partial<Record<ModelRole, JournaledModel>> = Object.fromEntries(roles);
  return {
    ...models,
    hasLostRequests: () => requests.listLostRequests(subject).some(({ instance_cost }) => instance_cost),
    getUsage: (role) => {
      const usage = models[role]?.usage;
      const lostRequests = requests.listLostRequests(subject).filter((request) => request.role === role);
      const lost_requests = countUnpricedRequests(lostRequests);
      return usage && lost_requests > 0 ? { ...usage, lost_requests } : usage;
    },
    [Symbol.dispose]: () => {
      for (const { writer } of journals) writer[Symbol.dispose]();
    },
  };
}
