export const BUILDKIT_TRACE = "moby.buildkit.trace";

/** The fields of BuildKit's `StatusResponse` that are needed for the build log. */
const STATUS_PROTO = `syntax = "proto3";
  message Status { repeated Step steps = 1; repeated Log logs = 3; }
  message Step { string name = 3; bytes completed = 6; }
  message Log { string text = 4; }`;

interface BuildKitStatus {
  steps: { name: string; completed: Uint8Array }[];
  logs: { text: string }[];
}

/** Returns the log output and completed step names in a BuildKit progress event. */
export async function decodeTraceLines(base64: string): Promise<string[]> {
  const { default: protobuf } = await import("protobufjs");
  const type = protobuf.parse(STATUS_PROTO).root.lookupType("Status");
  const { steps, logs } = type.decode(Buffer.from(base64, "base64")) as unknown as BuildKitStatus;
  const completedSteps = steps.filter(({ completed }) => completed.length > 0).map(({ name }) => name);
  return [...logs.map(({ text }) => text.trim()), ...completedSteps].filter(Boolean);
}
