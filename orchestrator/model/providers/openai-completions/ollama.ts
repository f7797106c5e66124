import type OpenAI from "openai";
import type { CompletionCreateParamsBase } from "openai/resources/completions";
import { z } from "zod";
import { HaltError } from "../../../platform/errors.ts";
import { OLLAMA_FINGERPRINT } from "../../prompt-truncation.ts";

const generationSchema = z.object({
  response: z.string(),
  done_reason: z.string().default("stop"),
  prompt_eval_count: z.number().default(0),
  eval_count: z.number().default(0),
});

/**
 * Sends a completion request to Ollama's own API in raw mode, because its /v1/completions wraps the prompt in the chat
 * template. Returns the equivalent body of the completions API.
 */
export async function generateRawCompletion(
  client: OpenAI,
  { model, prompt, max_tokens, stream: _stream, stream_options: _options, ...sampling }: CompletionCreateParamsBase,
  signal: AbortSignal,
): Promise<unknown> {
  const url = `${client.baseURL.replace(/\/v1$/, "")}/api/generate`;
  const body = { model, prompt, raw: true, stream: false, options: { ...sampling, num_predict: max_tokens } };
  const responseBody = await client.post(url, { body, signal }).catch((error) => {
    if (error.status !== 404 && error.status !== 405) throw error;
    throw new HaltError(
      `Ollama's /v1/completions applies the chat template to a base model's prompt, and ${url} is not served. ` +
        "Pass Ollama's own address as --base-url, or use --api chat.",
      "input",
    );
  });
  const { data } = generationSchema.safeParse(responseBody);
  if (!data) return responseBody;
  return {
    choices: [{ text: data.response, finish_reason: data.done_reason }],
    usage: { prompt_tokens: data.prompt_eval_count, completion_tokens: data.eval_count },
    system_fingerprint: OLLAMA_FINGERPRINT,
  };
}
