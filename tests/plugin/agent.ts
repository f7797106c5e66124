import { quote } from "../../orchestrator/index.ts";

/** Writes its instruction to a file. */
export const writerAgent = {
  name: "writer",
  settings: {},
  async *act({ task }) {
    yield { action: "run", args: { command: `echo ${quote(task.instruction)} >/tmp/word` } };
  },
};
