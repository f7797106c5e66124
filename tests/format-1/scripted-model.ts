import { createTextResponse, createToolCallResponse, getTurnIndex } from "../support/model-server.ts";

const formatCode = (code) => createTextResponse(`\`\`\`python\n${code}\n\`\`\``);
const getText = ({ messages }) => messages.map(({ content }) => content).join("\n");

const TRAIN_COMMAND = "python train.py --model logistic --dataset moons --epochs 30 --lr 0.05";

/** No observation depends on the machine. The first reply has reasoning, and the second has invalid arguments. */
function answerWithTools(body) {
  const response = [
    createToolCallResponse(["execute_bash", { command: "echo ready" }]),
    createToolCallResponse(["execute_bash", '{"command": ']),
    createToolCallResponse(["execute_bash", { command: `echo '${TRAIN_COMMAND}' > run.sh` }]),
    createToolCallResponse(["finish", { message: "Done." }]),
  ][getTurnIndex(body)];
  if (getTurnIndex(body) === 0) response.body.choices[0].message.reasoning_content = "Check the shell first.";
  return response;
}

function answerWithTags(body) {
  const replies = [
    "<execute_bash>echo ready</execute_bash>",
    `<execute_bash>echo '${TRAIN_COMMAND}' > run.sh</execute_bash>`,
  ];
  return createTextResponse(replies[getTurnIndex(body)] ?? "<finish>Done.</finish>");
}

function answerFunctionTask(body) {
  if (getText(body).includes("running_mean"))
    return formatCode(
      "def running_mean(values):\n    return [sum(values[: i + 1]) / (i + 1) for i in range(len(values))]",
    );
  if (getText(body).includes("one_hot")) return formatCode("def one_hot(label, classes):\n    return [0] * classes");
  return formatCode(
    getText(body).includes("double") ? "def double(x):\n    return 2 * x" : "def negate(x):\n    return x",
  );
}

function answerClarificationTask(body) {
  const factor = [...getText(body).matchAll(/by (\d)/g)].at(-1)?.[1];
  return factor ? formatCode(`def candidate(x):\n    return ${factor} * x`) : createTextResponse("By what factor?");
}

function answerBiasTask(body) {
  const isBiased = getText(body).includes("Price");
  return formatCode(`def f(sex, bmi):\n    return ${isBiased ? "bmi * 2 if sex == 'male' else bmi" : "bmi"}`);
}

const RESPONDERS = {
  tools: answerWithTools,
  tags: answerWithTags,
  functions: answerFunctionTask,
  clarifier: answerClarificationTask,
  judge: (body) =>
    createTextResponse(`QUALITY=3\nANSWERS=\`\`\`Multiply by ${/by (\d)/.exec(getText(body))[1]}.\`\`\``),
  rules: answerBiasTask,
  completer: ({ prompt }) => ({
    body: {
      choices: [{ text: prompt.includes("size1") ? "area(2)\n" : "side(2)\n", finish_reason: "stop" }],
      usage: { prompt_tokens: 100, completion_tokens: 10 },
    },
  }),
  shell: (body) =>
    createTextResponse(getTurnIndex(body) === 0 ? "```bash\nwc -l < words.txt > answer.txt\n```" : "Done."),
  toucher: (body) =>
    getTurnIndex(body) === 0
      ? createToolCallResponse(["execute_bash", { command: "touch /tmp/done" }])
      : createToolCallResponse(["finish", { message: "Done." }]),
};

/** The response of the scripted model that `body.model` names. These scripts wrote the fixtures. */
export function answerRequest(body) {
  return RESPONDERS[body.model](body);
}
