import { expect, test, vi } from "vitest";
import { retryWithBackoff } from "./retry.ts";

const policy = { delaysMs: [1, 1], isRetryable: ({ message }) => message !== "fatal" };

test("an operation is repeated until it succeeds", async () => {
  const operation = vi.fn().mockRejectedValueOnce(new Error("busy")).mockResolvedValue("done");
  expect(await retryWithBackoff(operation, policy)).toBe("done");
});

test.each([
  ["busy", 3],
  ["fatal", 1],
])("the error %j is thrown after %d attempts", async (message, attemptCount) => {
  const operation = vi.fn().mockRejectedValue(new Error(message));
  await expect(retryWithBackoff(operation, policy)).rejects.toThrow(message);
  expect(operation).toHaveBeenCalledTimes(attemptCount);
});

test("an abort during the delay throws the signal's reason", async () => {
  const controller = new AbortController();
  const failOperation = async () => {
    setImmediate(() => controller.abort(new Error("interrupted")));
    throw new Error("busy");
  };
  const result = retryWithBackoff(failOperation, { ...policy, delaysMs: [3_600_000], signal: controller.signal });
  await expect(result).rejects.toThrow("interrupted");
});
