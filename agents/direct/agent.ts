import type { Agent, AgentContext } from "../../orchestrator/environment/agent.ts";
import type { Message, Model, ModelReply } from "../../orchestrator/model/model.ts";
import { ContextOverflowError } from "../../orchestrator/platform/errors.ts";
import type { ActionByKind } from "../../orchestrator/trajectory/events.ts";

/** Converts a model reply to a message action. */
function createReplyAction(
  { text, truncated, echo, reasoning }: ModelReply,
  continues = false,
): ActionByKind<"message"> {
  // A journal of format 1 has the reasoning only in `echo`.
  const thought = reasoning ?? echo?.reasoning_content;
  const args = {
    content: text,
    wait_for_response: true,
    ...(continues ? { continues } : {}),
    ...(truncated ? { truncated } : {}),
    ...(typeof thought === "string" ? { thought } : {}),
  };
  return { action: "message", args };
}

/** Yields `firstReply`, the reply to `history`, and then the model's reply to each user response. */
export async function* continueChat(
  history: Message[],
  firstReply: ModelReply,
  model: Model,
  signal: AbortSignal,
): ReturnType<Agent["act"]> {
  let messages = history;
  for (let reply = firstReply; ;) {
    const { content } = yield createReplyAction(reply);
    messages = [
      ...messages,
      { role: "assistant", content: reply.text, blocks: reply.blocks },
      { role: "user", content },
    ];
    try {
      reply = await model.generate({ messages }, signal);
    } catch (error) {
      // The model's own output filled its context window. Treating that as an error would remove the instance from the
      // denominator.
      if (error instanceof ContextOverflowError) return "context_overflow";
      throw error;
    }
  }
}

async function* generateActions({ task, model, signal }: AgentContext): ReturnType<Agent["act"]> {
  if (!model) throw new Error("The direct agent needs a model.");
  if (task.stop) {
    yield createReplyAction(await model.generate({ prompt: task.instruction, stop: task.stop }, signal), true);
    return undefined;
  }
  const messages: Message[] = task.system ? [{ role: "system", content: task.system }] : [];
  messages.push({ role: "user", content: task.instruction });
  return yield* continueChat(messages, await model.generate({ messages }, signal), model, signal);
}

/** Sends the task to the model unchanged, with no added prompt, and forwards each reply. */
export const directAgent: Agent = { name: "direct", settings: {}, act: generateActions };
