import { z } from "zod";
import type { Agent } from "../../orchestrator/environment/agent.ts";
import { dropReasoning } from "../../orchestrator/grading/reply.ts";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import { readYaml } from "../../orchestrator/input/yaml.ts";
import type { Message } from "../../orchestrator/model/model.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { continueChat } from "../direct/agent.ts";

const promptsSchema = z.strictObject({ draft: z.string(), review: z.string(), marker: z.string().min(1) });

/**
 * Creates an agent that drafts a solution, then asks in a new chat for clarifying questions. Any questions replace the
 * draft.
 */
export async function okanaganAgent(): Promise<Agent> {
  const prompts = await readYaml(resolvePackagePath("configs/okanagan.yaml"), promptsSchema);
  return {
    name: "okanagan",
    settings: { prompts },
    async *act({ task, model, signal }) {
      if (!model) throw new Error("The Okanagan agent needs a model.");
      const values = { problem: task.problem ?? task.instruction, marker: prompts.marker };
      const buildMessages = (prompt: string): Message[] => [{ role: "user", content: renderTemplate(prompt, values) }];
      const draft = await model.generate({ messages: buildMessages(prompts.draft) }, signal);
      const review = await model.generate({ messages: buildMessages(prompts.review) }, signal);
      const isProblemClear = dropReasoning(review.text).answer.toUpperCase().includes(prompts.marker.toUpperCase());
      return yield* continueChat(buildMessages(prompts.draft), isProblemClear ? draft : review, model, signal);
    },
  };
}
