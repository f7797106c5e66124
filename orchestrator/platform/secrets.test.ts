import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { getSecretValues, parseAllowedVariables } from "../benchmarks/tasks/variables.ts";
import { redactSecrets, redactStream } from "./secrets.ts";

const redactAllowedValues = (env, text) =>
  redactSecrets(text, getSecretValues(parseAllowedVariables(Object.keys(env).join(), { env })));

test.each(["GITHUB_PAT", "DB_PASS", "DATABASE_URL"])("the value of --allow-env %s is redacted", (name) => {
  expect(redactAllowedValues({ [name]: "12345678" }, "got 12345678")).toBe("got [redacted]");
});

test("a value of fewer than 8 characters is not a secret", () => {
  expect(getSecretValues(new Map([["API_KEY", "1234567"]]))).toEqual([]);
});

test("a value that contains another is redacted whole", () => {
  expect(redactAllowedValues({ A: "made-up-a", B: "made-up-a-suffix" }, "made-up-a-suffix")).toBe("[redacted]");
});

test.each(["made%40up%22pass", 'made@up"pass', 'made@up\\"pass'])("a URL's password is redacted as %s", (text) => {
  expect(redactAllowedValues({ DATABASE_URL: "postgres://app:made%40up%22pass@db/app" }, text)).toBe("[redacted]");
});

test.each([1, 2, 7, 100])("a stream is redacted across chunks of %i bytes", async (chunkBytes) => {
  const bytes = Buffer.from("a sécret-key b sécret-key-longer short sécret-ke");
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, index) =>
    bytes.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
  const redacted = redactStream(Readable.from(chunks), ["sécret-key", "sécret-key-longer", "short"]);
  expect(await text(redacted)).toBe("a [redacted] b [redacted] short sécret-ke");
});
