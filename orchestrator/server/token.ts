import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Host } from "../platform/host.ts";

/** Whether `token` authorizes access to an endpoint. A missing token is an empty string. */
export type TokenValidator = (token: string) => boolean;

export function generateToken(): string {
  return randomBytes(18).toString("base64url");
}

/** Returns a validator that accepts only `secret`, using a constant-time comparison. */
export function createTokenValidator(secret: string): TokenValidator {
  const expected = hash("sha256", secret, "buffer");
  return (token) => timingSafeEqual(hash("sha256", token, "buffer"), expected);
}

/** Returns the token for the viewer and the event stream. */
export function getViewerToken({ env }: Host): string {
  return env.PROCTOR_TOKEN || generateToken();
}
