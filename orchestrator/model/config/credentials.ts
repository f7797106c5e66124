import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import {
  HEADER_FIELDS,
  isPlaceholderKey,
  listSecretValues,
  redactSecrets,
  splitCredentials,
} from "../../platform/secrets.ts";
import type { ModelConfig } from "./model-entry.ts";

/** The headers and query parameters whose values are redacted from replies. Others, such as a title, may be plain text. */
const CREDENTIAL_NAME = /auth|key|token|secret|pass|credential|cookie|^(sig|code)/i;

const headersSchema = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
  z
    .union([z.string(), z.number(), z.boolean()])
    .transform((value) => String(value).trim())
    .refine((value) => /^[ -~]*$/.test(value), "a header value must be printable ASCII"),
);
const headerFieldsSchema = z.object(Object.fromEntries(HEADER_FIELDS.map((name) => [name, headersSchema.optional()])));

/**
 * Separates the HTTP headers that LiteLLM-style settings list among the request fields. With `keepCredentials` false,
 * as for another server than the entry's own, headers and credential fields are dropped. Throws `InputError`.
 */
export function extractHeaders(
  extraBody: ModelConfig["extra_body"],
  keepCredentials: boolean,
  where: string,
): Pick<ModelConfig, "extra_body" | "headers"> {
  if (!extraBody) return {};
  if (!keepCredentials) return { extra_body: splitCredentials(extraBody).fields };
  const headers = Object.values(parseInput(headerFieldsSchema, extraBody, where))
    .flatMap((table) => Object.entries(table ?? {}))
    .map(([name, value]) => [name.toLowerCase(), value]);
  const fields = Object.entries(extraBody).filter(([name]) => !HEADER_FIELDS.includes(name));
  if (fields.length === Object.keys(extraBody).length) return {};
  return {
    extra_body: fields.length > 0 ? Object.fromEntries(fields) : undefined,
    headers: Object.fromEntries(headers),
  };
}

export interface Redactor {
  /** Removes every credential, header value and query value that a server's error may quote. */
  redactError(text: string): string;
  /** Removes only the credentials that a model could not have written by chance. */
  redactReply(text: string): string;
}

export function createRedactor({ apiKey, base_url, headers = {}, extra_body }: ModelConfig): Redactor {
  const query = [...new URL(base_url).searchParams].filter(([name]) => name !== "api-version");
  const parameters = [...query, ...Object.entries(headers)];
  // A server may quote `Bearer TOKEN` without its scheme, and a cookie without its name.
  const splitValue = ([, value]: [string, string]): string[] => [
    value,
    ...value.split(/;\s*/).map((part) => part.replace(/^\w+ |^[\w.-]+=(?=[^=])/, "")),
  ];
  const keys = [apiKey ?? "", ...splitCredentials(extra_body).credentials];
  const errorSecrets = [...keys, ...parameters.flatMap(splitValue)].flatMap(listSecretValues);
  const replySecrets = [...keys, ...parameters.filter(([name]) => CREDENTIAL_NAME.test(name)).flatMap(splitValue)]
    .filter((value) => !isPlaceholderKey(value))
    .flatMap(listSecretValues);
  // In a quoted URL a value is redacted whatever its length and encoding.
  const redactQuery = (text: string): string =>
    text.replace(/(?<=[?&;])([^\s?&;=]+)=[^\s&"'<>\\]+/g, (pair, name) =>
      query.some(([queryName]) => queryName === name) ? `${name}=[redacted]` : pair,
    );
  return {
    redactError: (text) => redactQuery(redactSecrets(text, errorSecrets)),
    redactReply: (text) => redactSecrets(text, replySecrets),
  };
}
