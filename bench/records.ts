import { closeSync, fsyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { EventHistory } from "../orchestrator/trajectory/history.ts";
import { FORMAT_VERSION, type RunRecord } from "../orchestrator/trajectory/record.ts";

/** Real source code, with quotes and newlines, serves as command output. */
const TEXT = readFileSync(resolvePackagePath("sandbox-images/runtime/tracer.py"), "utf8");

function createEpisode(steps: number, outputLength: number): { instruction: string; history: EventHistory["pairs"] } {
  const history = new EventHistory(() => {});
  const instruction = TEXT.slice(0, 1000);
  history.recordAction("user", { action: "message", args: { content: instruction, wait_for_response: false } });
  for (let step = 0; step < steps; step++) {
    const command = `sed -n '${step},+80p' tracer.py`;
    history.recordAction("agent", { action: "run", args: { command, thought: TEXT.slice(0, 200) } });
    const content = TEXT.slice(step * 100, step * 100 + outputLength);
    history.recordObservation({ observation: "run", content, extras: { command, exit_code: 0 } });
  }
  return { instruction, history: history.pairs };
}

export function createProctorRecordFactory(steps: number, outputLength: number): (id: number) => RunRecord {
  const agent = { calls: steps, reused_calls: 0, prompt_tokens: 9e4, completion_tokens: 900, cost: 0.1 };
  const usage = { agent: { ...agent, abandoned_cost: 0 } };
  const episodeFields = createEpisode(steps, outputLength);
  return (id) => ({
    ...{ format_version: FORMAT_VERSION, key: `task-${id}`, sample: 0, instance_id: id, repo: `r${id % 14}` },
    ...{ status: "scored", stop_reason: "finished", attempts: 1, error: null, metrics: { success: id % 2 } },
    ...{ usage, steps, seconds: id / 1000, metadata: {}, ...episodeFields },
  });
}

export function createOpenHandsRecordFactory(steps: number, outputLength: number): (id: number) => unknown {
  const { instruction, history } = createEpisode(steps, outputLength);
  const metadata = { agent_class: "CodeActAgent", model_name: "model" };
  const events = history.flat().filter((event) => "id" in event);
  return (id) => ({
    ...{ instance_id: id, repo: `r${id % 14}`, instruction, metadata, history: events },
    metrics: { success: id % 2, accumulated_cost: 0.1 },
  });
}

/**
 * Writes records until `count` or `bytes` is reached, then syncs the file so that writeback does not affect timings.
 */
export function writeRecords(
  file: string,
  createRecord: (id: number) => unknown,
  { count = Number.POSITIVE_INFINITY, bytes = Number.POSITIVE_INFINITY }: { count?: number; bytes?: number },
): void {
  const descriptor = openSync(file, "w");
  for (let id = 0, size = 0; id < count && size < bytes; id++)
    size += writeSync(descriptor, `${JSON.stringify(createRecord(id))}\n`);
  fsyncSync(descriptor);
  closeSync(descriptor);
}
