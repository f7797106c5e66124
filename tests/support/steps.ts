import { isAgentStep } from "../../orchestrator/trajectory/event-pairs.ts";
import { openRun } from "../../orchestrator/trajectory/open-run.ts";

/** Returns a saved run's user messages, agent actions and observations, reduced to the fields that every format has. */
export async function readNormalizedSteps(path) {
  const records = [];
  for await (const { key, sample, history } of (await openRun(path)).records()) {
    const steps = history
      .filter(([action]) => isAgentStep(action) || action.action === "message")
      .map(([action, { content }]) => {
        const { command, code, path, content: messageText } = action.args;
        // Editor arguments differ between OpenHands events and the tool calls that produced them.
        const isEditorAction = action.action === "read" || action.action === "edit";
        return [isAgentStep(action), (isEditorAction ? path : (command ?? code ?? messageText)) ?? null, content];
      });
    records.push({ slot: `${key} ${sample}`, steps });
  }
  return records.sort((a, b) => a.slot.localeCompare(b.slot));
}
