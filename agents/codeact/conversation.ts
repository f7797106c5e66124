import type { Feedback } from "../../orchestrator/environment/agent.ts";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import type {
  AssistantMessage,
  InputMessage,
  Message,
  ToolCall,
  ToolResultMessage,
} from "../../orchestrator/model/content.ts";
import { estimatePromptTokens } from "../../orchestrator/model/cost/token-estimates.ts";
import { truncateText } from "../../orchestrator/sandbox/shell/output.ts";
import type { CodeActPrompts } from "./prompts.ts";
import type { CodeActToolset } from "./toolset.ts";

/** Maximum size of one observation in the model's context. The record stores more. */
export const MAX_OBSERVATION_BYTES = 10_000;
const MIN_OBSERVATION_BYTES = 500;

export interface CodeActTurn {
  /** The count that the request for `reply` showed. */
  turnsLeft: number;
  reply: AssistantMessage;
  results: { call?: ToolCall; feedback: Feedback }[];
}

/**
 * The model's context: the instruction and previous turns, minus what was removed to fit the context window. Each
 * request extends the one before, except after `reduceContext`, so providers read it from their prompt cache.
 */
export class ConversationHistory {
  readonly turns: CodeActTurn[] = [];
  readonly #instruction: string;
  readonly #prompts: CodeActPrompts;
  readonly #toolset?: CodeActToolset;
  /** The first `#droppedTurnCount` turns are omitted, and the first `#elidedTurnCount` have their output removed. */
  #droppedTurnCount = 0;
  #elidedTurnCount = 0;
  #observationBytes = MAX_OBSERVATION_BYTES;
  /** The result of `#formatInput` for each turn that is not omitted. */
  #answeredInputs: Message[][] = [];

  constructor(instruction: string, prompts: CodeActPrompts, toolset?: CodeActToolset) {
    this.#toolset = toolset;
    this.#instruction = instruction;
    this.#prompts = prompts;
  }

  getSystemPrompt(useNativeTools: boolean): string {
    const { system, native_protocol, text_protocol } = this.#prompts;
    const prompt = renderTemplate(system, { protocol: useNativeTools ? native_protocol : text_protocol });
    return prompt + (this.#toolset?.getSystemSuffix(useNativeTools) ?? "");
  }

  buildMessages(useNativeTools: boolean, turnsLeft: number): Message[] {
    for (const [index, turn] of this.turns.entries().drop(this.#droppedTurnCount + this.#answeredInputs.length))
      this.#answeredInputs.push(this.#formatInput(index, turn.turnsLeft).map((message) => Object.freeze(message)));
    return [
      { role: "system", content: this.getSystemPrompt(useNativeTools) },
      ...this.#answeredInputs.flat(),
      ...this.#formatInput(this.turns.length, turnsLeft),
    ];
  }

  /**
   * Halves the history by removing old output and then old turns. With only the latest turn left, it halves that turn's
   * output. Each call loses the prompt cache, so the steps are large. Returns false if nothing can be removed.
   */
  reduceContext(): boolean {
    this.#answeredInputs = [];
    const initialTokens = this.#estimateHistoryTokens();
    const olderTurnCount = this.turns.length - 1;
    while (this.#droppedTurnCount < olderTurnCount && this.#estimateHistoryTokens() > initialTokens / 2) {
      if (this.#elidedTurnCount < olderTurnCount) this.#elidedTurnCount++;
      else this.#droppedTurnCount++;
    }
    const latestFeedback = this.turns.at(-1)?.results.map(({ feedback }) => feedback) ?? [];
    const hasLongOutput = latestFeedback.some(({ content }) => Buffer.byteLength(content) > MIN_OBSERVATION_BYTES);
    const isUnchanged = (): boolean => this.#estimateHistoryTokens() >= initialTokens;
    while (hasLongOutput && isUnchanged() && this.#observationBytes > MIN_OBSERVATION_BYTES)
      this.#observationBytes = Math.floor(this.#observationBytes / 2);
    if (isUnchanged() && latestFeedback.some((feedback) => "extras" in feedback && feedback.extras.image))
      this.#elidedTurnCount = this.turns.length;
    if (isUnchanged()) return false;
    // A provider's reasoning block is valid only after the messages that it followed.
    for (const turn of this.turns)
      turn.reply = { ...turn.reply, blocks: turn.reply.blocks?.filter(({ type }) => type !== "reasoning") };
    return true;
  }

  formatResult({ call, feedback }: CodeActTurn["results"][number], isElided = false): InputMessage | ToolResultMessage {
    const { notes } = this.#prompts;
    if (feedback.observation === "user") return { role: "user", content: feedback.content };
    const { exit_code: code, timed_out, image } = feedback.extras;
    const output = truncateText(feedback.content, this.#observationBytes).trimEnd() || notes.no_output;
    const lines = [isElided && (image || output.length > notes.removed_output.length) ? notes.removed_output : output];
    if (code !== undefined && !timed_out) lines.push(renderTemplate(notes.exit_code, { code }));
    const content = lines.join("\n");
    const imageFields =
      image && !isElided ? { images: [{ type: "image" as const, mediaType: image.media_type, data: image.data }] } : {};
    return call
      ? { role: "tool", content, call, ...imageFields }
      : { role: "user", content: renderTemplate(notes.observation, { content }), ...imageFields };
  }

  /** Returns the messages that the request for turn `index` adds: the instruction, or else the previous turn. */
  #formatInput(index: number, turnsLeft: number): Message[] {
    const { notes } = this.#prompts;
    const count = this.#droppedTurnCount;
    const previousTurn = index > count ? this.turns[index - 1] : undefined;
    const removalNotice = count > 0 ? `\n${renderTemplate(notes.removed_turns, { count })}` : "";
    const messages: Message[] = previousTurn
      ? this.#formatTurn(previousTurn, index - 1)
      : [{ role: "user", content: this.#instruction + removalNotice }];
    if (!Number.isFinite(turnsLeft)) return messages;
    const last = messages.pop() as Message;
    const note = `\n${renderTemplate(notes.turns_left, { count: turnsLeft })}`;
    const suffixField = index < this.turns.length && { unhashedSuffix: note };
    return [...messages, { ...last, content: last.content + note, ...suffixField }];
  }

  #formatTurn({ reply, results }: CodeActTurn, index: number): Message[] {
    return [reply, ...results.map((result) => this.formatResult(result, index < this.#elidedTurnCount))];
  }

  #estimateHistoryTokens(): number {
    const messages = this.turns.flatMap((turn, index) =>
      index < this.#droppedTurnCount ? [] : this.#formatTurn(turn, index),
    );
    return estimatePromptTokens({ messages });
  }
}
