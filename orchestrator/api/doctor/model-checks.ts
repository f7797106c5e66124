import { formatCost } from "../../model/cost/format-cost.ts";
import type { Model, ModelReply } from "../../model/model.ts";
import { HaltError, ToolsUnsupportedError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { SingleModelOptions } from "../options/model-options.ts";
import { createModelChoice, isDemoModel, resolveModelChoice } from "../planning/models.ts";
import { type Check, createFailedCheck } from "./check.ts";

const TIMEOUT_SECONDS = 60;
const MAX_RESPONSE_TOKENS = 64;
const PROBE_TOOL = { name: "finish", description: "Ends the task.", parameters: { type: "object", properties: {} } };

/** Includes a tool if an agent would, because many servers reject tools. */
async function sendProbeRequest(model: Model, signal: AbortSignal): Promise<ModelReply> {
  const messages = [{ role: "user" as const, content: "Say OK." }];
  try {
    return await model.generate({ messages, tools: model.nativeTools ? [PROBE_TOOL] : undefined }, signal);
  } catch (error) {
    if (!(error instanceof ToolsUnsupportedError)) throw error;
    return model.generate({ messages }, signal);
  }
}

async function checkPrice(model: Model): Promise<Check> {
  const computeCost = await model.getPriceFunction?.();
  if (!computeCost) {
    const fix = "Add a price to its entry, or pass --price to a run. A free model has 0,0.";
    return { name: "price", status: "warning", detail: "unknown, so --max-cost is rejected", fix };
  }
  // Scaled from 1000 tokens, because a long request may be in another price tier.
  const inputPrice = formatCost(1000 * computeCost({ prompt: 1000, completion: 0, cached: 0 }));
  const outputPrice = formatCost(1000 * computeCost({ prompt: 0, completion: 1000, cached: 0 }));
  return { name: "price", status: "ok", detail: `${inputPrice} in and ${outputPrice} out, per million tokens` };
}

async function* checkResponse(model: Model, response: ModelReply): AsyncGenerator<Check> {
  const { base_url, refused } = model.getEffectiveSettings();
  yield { name: "model", status: "ok", detail: `${model.name} responds at ${base_url}` };
  for (const parameter of [refused ?? []].flat().filter((name) => !/^max_\w*tokens$/.test(String(name)))) {
    const fix =
      parameter === "tools"
        ? "Set tool_calls: text, or enable tool calls in the server."
        : "Remove it from the model's entry.";
    yield { name: "model", status: "warning", detail: `the server rejects "${parameter}", so runs omit it`, fix };
  }
  if (response.promptTokens === null) {
    const detail = "the server reports no token counts, so costs are unknown and a limit uses estimates";
    yield { name: "usage", status: "warning", detail, fix: "Have the server send `usage` with each response." };
  }
  yield checkPrice(model);
}

export async function* checkModel(options: SingleModelOptions, host: Host): AsyncGenerator<Check> {
  const { model: name } = options;
  if (!name || isDemoModel(name, options)) {
    yield { name: "model", status: "skipped", detail: name ? "demo is a script" : "--model NAME checks one" };
    return;
  }
  const timeoutSignal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    const choice = createModelChoice(name, options, { max_tokens: MAX_RESPONSE_TOKENS, retries: 0 });
    const model = (await resolveModelChoice(choice, host)).createModel({});
    yield* checkResponse(model, await sendProbeRequest(model, AbortSignal.any([host.signal, timeoutSignal])));
  } catch (error) {
    host.signal.throwIfAborted();
    const cause = timeoutSignal.aborted ? new Error(`no response within ${TIMEOUT_SECONDS} s`) : error;
    const isAccountError = cause instanceof HaltError && cause.blame === "service";
    const fix = isAccountError
      ? "Check the account's balance and limits."
      : "Check the model's entry, its address, and the server's log.";
    yield createFailedCheck("model", cause, fix);
  }
}
