import { unescape as decodePercent, escape as encodePercent } from "node:querystring";

/**
 * Removes the user name, password and query from an HTTP URL, since each may contain a token. Other text is unchanged.
 */
export function stripUrlCredentials(url: string): string {
  return url.replace(/^(https?:\/\/)(?:[^/]*@)?([^?]*).*$/is, "$1$2");
}

/** Shorter keys are placeholders such as `EMPTY`; redacting them would corrupt ordinary text. */
const MIN_SECRET_LENGTH = 8;
const REDACTION = "[redacted]";

function redactSecret(text: string, secret: string | undefined): string {
  return secret && secret.length >= MIN_SECRET_LENGTH ? text.replaceAll(secret, REDACTION) : text;
}

/** Longer secrets are replaced first, so that one containing another leaves no remainder. */
export function redactSecrets(text: string, secrets: string[]): string {
  return secrets.toSorted((a, b) => b.length - a.length).reduce(redactSecret, text);
}

async function* redactStreamSecret(chunks: AsyncIterable<Buffer>, secret: string): AsyncGenerator<Buffer> {
  const pattern = Buffer.from(secret);
  let pending = Buffer.alloc(0);
  for await (const chunk of chunks) {
    pending = Buffer.concat([pending, chunk]);
    for (let index = pending.indexOf(pattern); index >= 0; index = pending.indexOf(pattern)) {
      yield Buffer.concat([pending.subarray(0, index), Buffer.from(REDACTION)]);
      pending = pending.subarray(index + pattern.length);
    }
    // The tail may be the start of a secret that the next chunk completes.
    const safeLength = Math.max(0, pending.length - pattern.length + 1);
    yield pending.subarray(0, safeLength);
    pending = pending.subarray(safeLength);
  }
  yield pending;
}

/** `redactSecrets` for a byte stream of any length. All other bytes are preserved. */
export function redactStream(chunks: AsyncIterable<Buffer>, secrets: string[]): AsyncIterable<Buffer> {
  return secrets
    .filter(({ length }) => length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.length - a.length)
    .reduce<AsyncIterable<Buffer>>(redactStreamSecret, chunks);
}

/** The strings to redact for one secret: the value, its JSON and URL encodings, and the password if it is a URL. */
export function listSecretValues(secret: string): string[] {
  const password = URL.canParse(secret) ? new URL(secret).password : "";
  const values = [secret, secret.trim(), password, decodePercent(password)]
    .filter((value) => value.length >= MIN_SECRET_LENGTH)
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1), encodePercent(value)]);
  return [...new Set(values)];
}

/** Whether `key` could occur in model output by coincidence. Local servers accept keys such as `anything`. */
export function isPlaceholderKey(key: string | undefined): boolean {
  return /^([A-Z]?[a-z_]{1,15}|[A-Z_]{1,16}|1?2?3?4?5?6?7?8?9?0?)$/.test(key ?? "");
}

/** The request fields under which LiteLLM and the OpenAI SDK take HTTP headers. */
export const HEADER_FIELDS = ["default_headers", "headers", "extra_headers"];

/** Matches `api_key` and `aws_session_token`, but not `eos_token` or `prompt_cache_key`. */
const CREDENTIAL_FIELD =
  /^(key|token)$|(secret|password|credentials?|authorization|(api|access|secret|private|subscription)[_-]?key(_id)?|(api|auth|access|session|bearer|identity|_ad|hf)[_-]?token)$/i;

/**
 * Splits request fields, at any depth, into those that may be stored and the values of credentials and headers.
 * A table that holds nothing but credentials is omitted.
 */
export function splitCredentials(table: Record<string, unknown> | undefined): {
  fields: Record<string, unknown> | undefined;
  credentials: string[];
} {
  const credentials: string[] = [];
  const filterValue = (value: unknown, name: string, inHeaders: boolean): unknown => {
    if (Array.isArray(value)) return value.map((item) => filterValue(item, "", inHeaders));
    if (typeof value === "object" && value !== null && !(value instanceof Date)) {
      const entries = Object.entries(value).filter(([, item]) => item !== undefined);
      const isHeaderTable = HEADER_FIELDS.includes(name) && entries.every(([, item]) => typeof item !== "object");
      const filtered = entries
        .map(([key, item]) => [key, filterValue(item, key, isHeaderTable)])
        .filter(([, item]) => item !== undefined);
      return filtered.length === 0 && (isHeaderTable || entries.length > 0) ? undefined : Object.fromEntries(filtered);
    }
    const isCredential = typeof value === "string" && CREDENTIAL_FIELD.test(name);
    if (isCredential) credentials.push(value);
    return isCredential || inHeaders ? undefined : value;
  };
  return { fields: filterValue(table, "", false) as Record<string, unknown> | undefined, credentials };
}
