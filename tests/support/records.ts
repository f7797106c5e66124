/** Returns an agent action and its observation. */
export function createStep(action, args, content = "", extras = {}) {
  return [
    { source: "agent", action, args },
    { observation: content ? action : "null", content, extras },
  ];
}

export const createShellStep = (command, output, exit_code = 0) =>
  createStep("run", { command }, output, { exit_code });

/** Returns a record with `success: 0`, unless `fields` overrides it. `steps` follow the instruction in its history. */
export function createEpisodeRecord(fields = {}, steps = [createShellStep("ls", "train.py")]) {
  const instruction = fields.instruction ?? "Train the model.";
  const instructionStep = [
    { source: "user", action: "message", args: { content: instruction } },
    { observation: "null", content: "", extras: {} },
  ];
  return {
    ...{ format_version: 1, key: "a", sample: 0, instance_id: "a", status: "scored", stop_reason: "finished" },
    ...{ attempts: 1, error: null, steps: steps.length, seconds: 1, usage: {}, metadata: {}, instruction },
    metrics: { success: 0, accumulated_cost: 0.5 },
    history: [instructionStep, ...steps],
    ...fields,
  };
}

/** Returns the record fields of a run.sh that failed with `eval_output`. */
export const createCrashFields = (eval_output) => ({ eval_script: "python train.py", eval_exit_code: 1, eval_output });
