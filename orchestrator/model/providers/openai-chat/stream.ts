import { isJsonObject } from "../../../input/schema.ts";
import type { StreamAssembler } from "../provider.ts";
import { sanitizeToolArguments } from "../request-parts.ts";

type JsonObject = Record<string, unknown>;

interface PartialToolCall {
  index: unknown;
  id?: unknown;
  function: { name?: unknown; arguments: string };
  extra_content?: unknown;
}

const TEXT_FIELDS = ["refusal", "reasoning_content", "reasoning"];

function listObjects(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isJsonObject) : [];
}

/** Whether a delta with a function name starts another call. Some servers omit `index`, or always send 0. */
function startsNewCall(delta: JsonObject, previous: PartialToolCall): boolean {
  if (delta.id) return delta.id !== previous.id;
  const previousArguments = previous.function.arguments;
  return delta.index === undefined || sanitizeToolArguments(previousArguments) === previousArguments;
}

/** Assembles the chunks of the chat or the completions API. Values are validated when the body is parsed. */
export class ChatStreamAssembler implements StreamAssembler {
  readonly #body: JsonObject = {};
  readonly #choice: JsonObject = {};
  readonly #texts: Record<string, string> = {};
  readonly #parts: JsonObject[] = [];
  readonly #toolCalls: PartialToolCall[] = [];
  readonly #reasoningDetails: JsonObject[] = [];

  addEvent(event: unknown): void {
    if (!isJsonObject(event)) return;
    const [choice = {}] = listObjects(event.choices);
    const usage = event.usage ?? choice.usage ?? (isJsonObject(event.x_groq) ? event.x_groq.usage : undefined);
    if (usage) this.#body.usage = usage;
    this.#body.system_fingerprint ??= event.system_fingerprint;
    this.#body.error ??= event.error ?? choice.error;
    // A filter may end a stream after the model has.
    if (choice.finish_reason) this.#choice.finish_reason = choice.finish_reason;
    if (choice.native_finish_reason) this.#choice.native_finish_reason = choice.native_finish_reason;
    const delta = [choice.delta, choice.message].find(isJsonObject) ?? {};
    this.#addContent(delta.content ?? choice.text);
    for (const field of TEXT_FIELDS) {
      if (typeof delta[field] === "string") this.#texts[field] = (this.#texts[field] ?? "") + delta[field];
    }
    for (const call of listObjects(delta.tool_calls)) this.#addToolCall(call);
    for (const detail of listObjects(delta.reasoning_details)) this.#addReasoningDetail(detail);
  }

  getBody(): unknown {
    if (!this.#choice.finish_reason && !this.#body.error) return undefined;
    const message = {
      role: "assistant",
      content: this.#parts,
      ...this.#texts,
      tool_calls: this.#toolCalls,
      ...(this.#reasoningDetails.length > 0 && { reasoning_details: this.#reasoningDetails }),
    };
    return { ...this.#body, choices: [{ ...this.#choice, message }] };
  }

  #addContent(content: unknown): void {
    for (const part of typeof content === "string" ? [{ type: "text", text: content }] : listObjects(content)) {
      const last = this.#parts.at(-1);
      if (typeof last?.text === "string" && typeof part.text === "string") last.text += part.text;
      else this.#parts.push({ ...part });
    }
  }

  #addToolCall(delta: JsonObject): void {
    const fields = [delta.function, delta.custom].find(isJsonObject) ?? {};
    let call = this.#toolCalls.findLast(({ index }) => index === delta.index || delta.index === undefined);
    if (!call || (fields.name && call.function.name && startsNewCall(delta, call))) {
      call = { index: delta.index, function: { arguments: "" } };
      this.#toolCalls.push(call);
    }
    const input = fields.arguments ?? fields.input ?? "";
    call.id ||= delta.id;
    call.function.name ||= fields.name;
    call.function.arguments += typeof input === "string" ? input : JSON.stringify(input);
    call.extra_content ??= delta.extra_content;
  }

  /** OpenRouter streams one block as many details, and its signature is valid only for their joined text. */
  #addReasoningDetail(detail: JsonObject): void {
    const last = this.#reasoningDetails.at(-1);
    if (!last || last.type !== detail.type || last.index !== detail.index || "data" in detail || last.signature) {
      this.#reasoningDetails.push({ ...detail });
      return;
    }
    for (const [key, value] of Object.entries(detail)) {
      const isText = (key === "text" || key === "summary") && typeof value === "string";
      last[key] = isText ? `${last[key] ?? ""}${value}` : (value ?? last[key]);
    }
  }
}
