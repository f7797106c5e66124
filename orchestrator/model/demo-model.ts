import { z } from "zod";
import { readYaml } from "../input/yaml.ts";
import { HaltError } from "../platform/errors.ts";
import { resolvePackagePath } from "../platform/package.ts";
import type { Model } from "./model.ts";

const turnSchema = z.strictObject({
  say: z.string().default(""),
  tool: z.string(),
  with: z.record(z.string(), z.unknown()),
});
const scriptSchema = z.array(z.strictObject({ when: z.string(), turns: z.array(turnSchema) }));

/** Creates a scripted model that replays fixed turns for each demo task, selected by a phrase in the instruction. */
export async function createDemoModel(): Promise<Model> {
  const script = await readYaml(resolvePackagePath("examples/demo/replies.yaml"), scriptSchema);
  return {
    name: "demo",
    settings: { script },
    nativeTools: true,
    getEffectiveSettings: () => ({ scripted: true }),
    getPriceFunction: async () => () => 0,
    generate: async (request) => {
      const messages = "messages" in request ? request.messages : [];
      const index = messages.filter(({ role }) => role === "assistant").length;
      const turn = script.find(({ when }) => messages[1]?.content.includes(when))?.turns[index];
      if (!turn)
        throw new HaltError('The model "demo" is a script that knows only the tasks of --split demo.', "input");
      const call = { id: `call_${index}`, name: turn.tool, arguments: JSON.stringify(turn.with) };
      return {
        text: turn.say,
        toolCalls: [call],
        truncated: false,
        promptTokens: 0,
        completionTokens: 0,
        cost: 0,
        waitedMs: 0,
      };
    },
  };
}
