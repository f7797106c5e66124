import { z } from "zod";
import type { Feedback } from "../../orchestrator/environment/agent.ts";
import { parseInput } from "../../orchestrator/input/schema.ts";
import type { PromptContext } from "../../orchestrator/report/export/export-format.ts";
import type { SavedRun } from "../../orchestrator/trajectory/open-run.ts";
import { toJsonObject } from "../../orchestrator/trajectory/saved-run.ts";
import type { Toolset } from "../../orchestrator/trajectory/toolset.ts";
import { ConversationHistory } from "./conversation.ts";
import { readPrompts } from "./prompts.ts";
import { describeTools } from "./tools.ts";
import { createToolset, readToolsetPrompts, toolsetPromptsSchema } from "./toolset.ts";

const stringMapSchema = z.record(z.string(), z.string());
const storedPromptsSchema = z.object({
  system: z.string(),
  native_protocol: z.string(),
  text_protocol: z.string(),
  tools: z.record(z.string(), z.object({ description: z.string(), parameters: stringMapSchema })),
  notes: stringMapSchema,
});

/** Rebuilds what the model saw and the records omit, from the prompts in the run's manifest. */
export async function loadPromptContext({ manifest, path }: SavedRun): Promise<PromptContext> {
  const currentPrompts = await readPrompts();
  const storedPrompts = parseInput(
    storedPromptsSchema,
    toJsonObject(manifest?.settings.agent).prompts,
    `${path}, the agent's prompts`,
  );
  const prompts = { ...currentPrompts, ...storedPrompts, notes: { ...currentPrompts.notes, ...storedPrompts.notes } };
  const conversation = new ConversationHistory("", prompts);
  const toolsetPrompts =
    toolsetPromptsSchema.safeParse(toJsonObject(manifest?.settings.agent).toolset).data ?? (await readToolsetPrompts());
  const standardTools = describeTools(prompts, toJsonObject(manifest?.settings.model));
  const describePrompt = (taskToolset?: Toolset): Pick<PromptContext, "getSystemPrompt" | "tools"> => {
    const toolset = createToolset(toolsetPrompts, taskToolset);
    return {
      getSystemPrompt: (native) => new ConversationHistory("", prompts, toolset).getSystemPrompt(native),
      tools: [...standardTools, ...toolset.addedTools].map((tool) => ({ type: "function", function: tool })),
    };
  };
  return {
    ...describePrompt(),
    applyToolset: describePrompt,
    formatObservation(observation, native) {
      const call = native ? { id: "", name: "", arguments: "" } : undefined;
      return conversation.formatResult({ call, feedback: observation as Feedback }).content;
    },
  };
}
