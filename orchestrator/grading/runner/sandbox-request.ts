import { resolvePackagePath } from "../../platform/package.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";

/** The sandbox of a benchmark that grades functions. */
export const GRADER_SANDBOX: SandboxRequest = {
  image: { buildDirectory: resolvePackagePath("sandbox-images/functions") },
  isImageOptional: true,
};
