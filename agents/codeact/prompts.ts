import { z } from "zod";
import { readYaml } from "../../orchestrator/input/yaml.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";

const createTextRecordSchema = <Key extends string>(...keys: Key[]) => z.record(z.enum(keys), z.string());

const promptsSchema = z.strictObject({
  system: z.string(),
  native_protocol: z.string(),
  text_protocol: z.string(),
  tools: z.record(
    z.string(),
    z.strictObject({ description: z.string(), parameters: z.record(z.string(), z.string()) }),
  ),
  notes: createTextRecordSchema(
    "observation",
    "exit_code",
    "turns_left",
    "no_output",
    "removed_output",
    "removed_turns",
  ),
  faults: createTextRecordSchema("unknown_tool", "bad_json", "bad_arguments", "unreadable_call", "truncated", "browse"),
});

export type CodeActPrompts = z.infer<typeof promptsSchema>;

export function readPrompts(): Promise<CodeActPrompts> {
  return readYaml(resolvePackagePath("configs/codeact.yaml"), promptsSchema);
}
