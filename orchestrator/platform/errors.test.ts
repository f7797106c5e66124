import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { getErrorCode, getStableErrorCode, HaltError, SandboxLostError } from "./errors.ts";

test("a wrapped error has the code of its cause", () => {
  const error = new Error("wrapper", { cause: new SandboxLostError("killed", "outside") });
  expect(getStableErrorCode(error)).toBe("sandbox_lost");
});

test("a system error has a stable code, and keeps its errno code", async () => {
  const error = await readFile(import.meta.dirname).catch((error) => error);
  expect(getStableErrorCode(error)).toBe("system_error");
  expect(getErrorCode(error)).toBe("EISDIR");
});

test("a stable code is not taken for an errno code", () => {
  expect(getErrorCode(new HaltError("limit", "budget"))).toBeUndefined();
});

test("an error that is its own cause has the code unknown", () => {
  const error = new Error("loop");
  error.cause = error;
  expect(getStableErrorCode(error)).toBe("unknown");
});
