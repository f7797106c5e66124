import type { ArchiveEntry } from "../../sandbox/files/archive.ts";
import { findErrorInOutput } from "../../trajectory/failures/error-output.ts";
import { getTestDependencies } from "./test-files.ts";

/** A request to the sandbox itself fails because of the agent's server, and not because of an outage. */
const LOOPBACK_PATTERN = /\b(localhost|127\.0\.0\.1)\b/;
const DOWNLOAD_COMMAND_PATTERN =
  /^[^#\n]*(\b(apt(-get)?|apk|dnf|yum|pip3?|uv|npm|conda)\b.* (install|add|ci|sync)\b|\b(uvx|npx)\b)/m;

/** Returns the line of `output` that shows that a failed request to another host ended the tests. */
export function findNetworkError(output: string): string | undefined {
  const failure = findErrorInOutput(output);
  return failure?.kind === "no_network" && !LOOPBACK_PATTERN.test(output) ? failure.evidence : undefined;
}

/** Whether the scripts among `tests` install packages. */
export function hasPackageInstallation(tests: ArchiveEntry[]): boolean {
  return DOWNLOAD_COMMAND_PATTERN.test(getTestDependencies(tests).script);
}
