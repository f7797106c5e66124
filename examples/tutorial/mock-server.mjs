// An OpenAI-compatible server for docs/tutorial.md. Its two models are scripts that know only the tasks of `--split demo`.
// Usage: node mock-server.mjs [PORT]
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const PORT = Number(process.argv[2] ?? 8765);
const BYTES_PER_TOKEN = 4;
const TASKS = readFileSync(new URL("../demo/tasks.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

/** For each model, its wrong answers by task id. It answers every other task with the reference solution. */
const WRONG_ANSWERS = new Map([
  [
    "model-a",
    {
      1: "python train.py --model logistic --dataset moons --epochs 30 --learning-rate 0.05",
      2: "from sklearn_extra.neighbours import NearestNeighbours",
      4: "python train.py --model perceptron --dataset blobs",
    },
  ],
  ["model-b", {}],
]);

/** Returns the tool call of the model's next turn: the first turn writes and runs run.sh, and the second finishes. */
function selectToolCall({ model, messages }) {
  const prompt = JSON.stringify(messages);
  const task = TASKS.find(({ instruction }) => prompt.includes(instruction));
  if (!task || messages.some(({ role }) => role === "assistant"))
    return { name: "finish", arguments: JSON.stringify({ message: "Done." }) };
  const answer = WRONG_ANSWERS.get(model)[task.id] ?? task.output;
  const command =
    task.type === "Python Code"
      ? `cat > solution.py <<'EOF'\n${answer}\nEOF\necho 'python solution.py' > run.sh && bash run.sh`
      : `echo '${answer}' > run.sh && bash run.sh`;
  return { name: "execute_bash", arguments: JSON.stringify({ command }) };
}

function estimateTokens(value) {
  return Math.ceil(JSON.stringify(value).length / BYTES_PER_TOKEN);
}

function createCompletion(body) {
  const toolCall = { id: `call_${body.messages.length}`, type: "function", function: selectToolCall(body) };
  const message = { role: "assistant", content: "", tool_calls: [toolCall] };
  return {
    choices: [{ index: 0, message, finish_reason: "tool_calls" }],
    usage: { prompt_tokens: estimateTokens(body.messages), completion_tokens: estimateTokens(message) },
  };
}

const server = createServer(async (request, response) => {
  const body = await json(request).catch(() => undefined);
  const isValid = WRONG_ANSWERS.has(body?.model) && Array.isArray(body.messages);
  const error = { message: "Only chat completions of model-a and model-b are served." };
  response.writeHead(isValid ? 200 : 404, { "content-type": "application/json" });
  response.end(JSON.stringify(isValid ? createCompletion(body) : { error }));
});
server.listen(PORT, "127.0.0.1", () => {
  console.log(`Serving model-a and model-b at http://127.0.0.1:${server.address().port}/v1`);
});
