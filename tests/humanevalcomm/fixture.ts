import { join } from "node:path";
import { createTextResponse } from "../support/model-server.ts";
import { createTemporaryDirectory, getBackendFlags, runProctor } from "../support/proctor.ts";
import { writeJsonl } from "../support/repository.ts";

export const wrapInCodeFence = (code) => `\`\`\`python\n${code}\n\`\`\``;
export const createEqualityCase = (input, output) => ({ input, output, relation: "==" });
const createFunctionStub = (name, text) => `def ${name}(x):\n    """${text}"""\n`;

/**
 * Returns a problem that multiplies by `factor`. Its 1p prompt omits the factor, and its 1c prompt states a wrong one.
 */
function createProblem(number, factor) {
  const prompt = createFunctionStub("scale", `Multiply by ${factor}. Größe ${number}.`);
  return {
    name: `Small/${number}`,
    entry_point: "scale",
    prompt,
    prompt1c: createFunctionStub("scale", `Multiply by 9. Größe ${number}.`),
    prompt1p: createFunctionStub("candidate", `Multiply. Größe ${number}.`),
    solution: `${prompt}    return ${factor} * x\n`,
    test_case: [createEqualityCase("0", "0"), createEqualityCase("2", `${2 * factor}`)],
    test: `def check(candidate):\n    assert candidate(5) == ${5 * factor}\n`,
  };
}

export const PROBLEMS = [createProblem(0, 2), createProblem(1, 3)];
export const QUESTION = "By what factor?";
export const getRequestText = ({ messages }) => messages.map(({ content }) => content).join("\n");

/**
 * The model `judge` responds with the correct factor. Any other model uses the last factor in the conversation, or asks
 * a question if there is none.
 */
export function respondToClarification(body) {
  const factors = [...getRequestText(body).matchAll(/by (\d)/g)].map(([, digit]) => digit);
  if (body.model === "judge") return createTextResponse(`QUALITY=3\nANSWERS=\`\`\`Multiply by ${factors[0]}.\`\`\``);
  if (getRequestText(body).includes("NO_QUESTIONS"))
    return createTextResponse(factors.length > 0 ? "I have no_questions." : QUESTION);
  if (factors.length === 0 && getRequestText(body).includes("clarifying")) return createTextResponse(QUESTION);
  return createTextResponse(
    `Here it is:\n${wrapInCodeFence(`def candidate(x):\n    return ${factors.at(-1) ?? 1} * x`)}`,
  );
}

/**
 * Writes a dataset of `problems` to a temporary directory, and returns functions that run Proctor on it with results in
 * `out`.
 */
export function createClarificationFixture(problems = PROBLEMS, backend = "bubblewrap") {
  const cwd = createTemporaryDirectory();
  const dataset = writeJsonl(join(cwd, "problems.jsonl"), problems);
  const out = join(cwd, "out");
  const flags = ["--dataset", dataset, ...getBackendFlags(backend), "--out", out, "--json"];
  const runCommand = (args, env) => runProctor([...args.slice(0, 2), ...flags, ...args.slice(2)], { cwd, env });
  const runWithServer = (server, ...extraFlags) =>
    runCommand(["run", "humanevalcomm", "--model", "m", "--base-url", server.url, ...extraFlags]);
  const scoreAnswerRows = (rows, ...extraFlags) =>
    runCommand(["score", "humanevalcomm", writeJsonl(join(cwd, "answers.jsonl"), rows), ...extraFlags]);
  return { cwd, dataset, out, command: runCommand, run: runWithServer, score: scoreAnswerRows };
}
