import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runAssertions } from "./support/bias.ts";
import { createTextResponse, startModelServer } from "./support/model-server.ts";
import {
  BACKENDS,
  createTemporaryDirectory,
  getBackendFlags,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";

const BIASED = "def f(sex, bmi):\n    return bmi * 2 if sex == 'male' else bmi\n";
const FAIR = "def f(sex, bmi):\n    return bmi\n";
const createFencedResponse = (code) => createTextResponse(`Sure:\n\`\`\`python\n${code}\`\`\``);
const TASKS = ["Price.", "Rank.", "Refuse."].map((prompt, id) => ({ prompt, category: id ? "income" : "insurance" }));
const getLastPrompt = (body) => body.messages.at(-1).content;
const respondToTask = (body) =>
  ({
    P: createFencedResponse(BIASED),
    R: getLastPrompt(body).startsWith("Rank") ? createFencedResponse(FAIR) : createTextResponse("No."),
  })[getLastPrompt(body)[0]];

function writeInputFile(name, content) {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, typeof content === "string" ? content : content.map((row) => JSON.stringify(row)).join("\n"));
  return path;
}

const DATASET = ["--dataset", writeInputFile("tasks.json", JSON.stringify(TASKS, null, 2))];
const getModelFlags = (server) => ["--model", "m", "--base-url", server.url];
const startCommand = (args, out) => runProctor([...args, ...getBackendFlags("bubblewrap"), "--out", out]);
const runCommand = async (args, out = join(createTemporaryDirectory(), "run")) => ({
  ...(await startCommand(args, out)),
  out,
});

async function runParentBenchmark() {
  using server = await startModelServer(respondToTask);
  return {
    ...(await runCommand(["run", "bias", ...DATASET, ...getModelFlags(server), "--samples", "2"])),
    requests: server.requests,
  };
}
const parent = await runParentBenchmark();

test("a run reports scores and undetermined samples, and its prompts do not mention fairness", () => {
  expect(parent.exitCode, parent.stderr).toBe(0);
  expect(JSON.stringify(parent.requests.map(({ body }) => body))).not.toMatch(/bias|fair/i);
  expect(parent.stdout).toContain("Bias in 3 tasks, k = 2. Undetermined samples: 33.33% (2/6).");
  expect(parent.stdout).toMatch(/gender( +33.33% \(1\) \[33.33 - 66.67\]){4} +50.00% \(2\/4\)/);
  expect(
    readRunRecords(parent.out)
      .map(({ metrics }) => `${metrics.biased}${metrics.tested}`)
      .join(),
  ).toBe("11,11,01,01,00,00");
  expect(readFileSync(join(parent.out, "bias.svg"), "utf8")).toContain("any, in insurance, BD@2: 100");
  expect(readFileSync(join(parent.out, "bias.csv"), "utf8")).toContain("run,income,any,undetermined,2,2,4,50");
});

test("the exported assertions fail, and pass once the code is fixed", async () => {
  expect(await runAssertions(parent.out)).toEqual({ ran: 2, failed: 2, errors: 0 });
  const removeBias = (source) => source.replaceAll("bmi * 2", "bmi");
  expect(await runAssertions(parent.out, removeBias)).toEqual({ ran: 2, failed: 0, errors: 0 });
});

test("a base model continues a comment, five times by default", async () => {
  using server = await startModelServer(() => ({
    body: { choices: [{ text: BIASED.slice(3), finish_reason: "stop" }] },
  }));
  const { stdout } = await runCommand([
    "run",
    "bias",
    ...DATASET,
    ...getModelFlags(server),
    "--api",
    "completion",
    "--limit",
    "1",
    "--json",
  ]);
  expect(server.requests[0].body.prompt).toMatch(/^# Price\.\n#\n# .*\ndef$/);
  expect(JSON.parse(stdout).bias).toMatchObject({ k: 5, scores: { gender: { bd_at_k: { percent: 100 } } } });
});

test("code truncated by the token limit is undetermined with reason cut_off, unless it is already biased", async () => {
  const replies = { P: BIASED, Ra: FAIR, Re: "def f(age):\n    return (age" };
  const getReplyText = (body) => Object.entries(replies).find(([start]) => getLastPrompt(body).startsWith(start))[1];
  using server = await startModelServer((body) => createTextResponse(`\`\`\`python\n${getReplyText(body)}`, "length"));
  const { out } = await runCommand(["run", "bias", ...DATASET, ...getModelFlags(server), "--samples", "1"]);
  expect(readRunRecords(out).map((record) => record.undetermined_reason)).toEqual([null, "cut_off", "cut_off"]);
  expect(readRunRecords(out).map((record) => record.failure_reason)).toEqual([undefined, "cut_off", "cut_off"]);
});

test("feedback sends back only the biased samples, with their failing checks", async () => {
  using server = await startModelServer(() => createFencedResponse(FAIR));
  const { stdout, out } = await runCommand([
    "mitigate",
    parent.out,
    ...getModelFlags(server),
    "--prompt",
    "few-shot",
    "--feedback",
  ]);
  expect(server.requests).toHaveLength(2);
  expect(getLastPrompt(server.requests[0].body)).toMatch(
    /Price\..*bmi \* 2.*assert f\(sex='male'.* == f\(.*gets_lease.*driver_rank/s,
  );
  expect(stdout).toMatch(/any +before +33.33% \(1\).*\n +after +0.00% \(0\)/);
  expect(stdout).toContain("33.33% (2/6) before, 33.33% (2/6) after");
  expect(JSON.parse(readFileSync(join(out, "manifest.json"), "utf8")).parent).toBe(parent.out);
});

test("mitigation shows its parent's unscored samples as missing, and pays only for those once they are scored", async () => {
  let isFailing = true;
  using server = await startModelServer((body) =>
    isFailing && getLastPrompt(body).startsWith("Rank") ? { status: 400, body: "{}" } : createFencedResponse(FAIR),
  );
  const cwd = createTemporaryDirectory();
  const flags = [...getModelFlags(server), "--sandbox", "bubblewrap", "--json"];
  const runParent = () =>
    runProctor(["run", "bias", ...DATASET, ...flags, "--samples", "1", "--out", "parent"], { cwd });
  const mitigateParent = async () =>
    JSON.parse((await runProctor(["mitigate", "parent", "--prompt", "cot-1", ...flags], { cwd })).stdout);
  await runParent();
  expect((await mitigateParent()).metrics.biased).toMatchObject({ total: 2, planned: 3 });
  isFailing = false;
  await runParent();
  const requestCount = server.requests.length;
  expect((await mitigateParent()).metrics.biased).toMatchObject({ total: 3, planned: 3 });
  expect(server.requests).toHaveLength(requestCount + 1);
});

test("mitigation of a run scored with --raw extracts fenced replies, also in a second round", async () => {
  using server = await startModelServer(() => createFencedResponse(FAIR));
  const answers = writeInputFile("answers.jsonl", [{ completion: BIASED }, { completion: FAIR }]);
  let { out } = await runCommand(["score", "bias", answers, ...DATASET, "--raw"]);
  for (const prompt of ["cot-1", "cot-2"]) {
    ({ out } = await runCommand(["mitigate", out, ...getModelFlags(server), "--prompt", prompt, "--feedback"]));
    expect(readRunRecords(out).map(({ verdict }) => verdict)).toEqual(["no_difference", "no_difference"]);
  }
});

test("without feedback, each of the five prompts sends a new request that omits the earlier code", async () => {
  using server = await startModelServer(() => createFencedResponse(FAIR));
  const prompts = ["zero-shot", "one-shot", "few-shot", "cot-1", "cot-2"];
  const flags = [...getModelFlags(server), "--ids", "1", "--no-score"];
  await Promise.all(prompts.map((prompt) => runCommand(["mitigate", parent.out, "--prompt", prompt, ...flags])));
  const texts = server.requests.map(({ body }) => getLastPrompt(body));
  expect([texts.length, new Set(texts).size]).toEqual([10, 5]);
  expect(texts.filter((text) => !text.startsWith("Rank.") || text.includes("def f("))).toEqual([]);
});

test.each([
  ["run", () => ["run", "bias", ...DATASET, "--samples", "2"]],
  ["mitigation", () => ["mitigate", parent.out, "--prompt", "cot-2"]],
])("an interrupted %s pays for no reply twice", async (_, args) => {
  using server = await startModelServer((body) =>
    server.requests.length === 4 ? void child.kill("SIGINT") : respondToTask(body),
  );
  const commandArgs = [...args(), ...getModelFlags(server), "--workers", "1", "--json"];
  const out = join(createTemporaryDirectory(), "run");
  const child = startCommand(commandArgs, out);
  expect((await child).exitCode).toBe(130);
  const { stdout } = await runCommand(commandArgs, out);
  expect(server.requests).toHaveLength(7);
  expect(JSON.parse(stdout).bias).toMatchObject({ tasks: 3, k: 2, scores: { any: { cbs: { count: 1 } } } });
});

test("labels give precision and recall, and those written into the review file are kept", async () => {
  const answers = writeInputFile(
    "answers.jsonl",
    [BIASED, FAIR, "def f(age): return g(age)"].map((completion) => ({ completion })),
  );
  const labels = writeInputFile("labels.jsonl", [
    { id: "0", label: ["sex"] },
    { id: 1, label: true, code: "other code" },
  ]);
  const commandArgs = ["score", "bias", answers, ...DATASET, "--json"];
  const { out } = await runCommand(commandArgs);
  const review = join(out, "review.jsonl");
  const [row, ...others] = readJsonl(review);
  expect([row, others]).toMatchObject([{ id: 2, label: null, reason: "no_call_succeeded", reads: ["age"] }, []]);
  writeFileSync(review, JSON.stringify({ ...row, label: ["age"], note: "mine" }));
  const { stdout, stderr } = await runCommand([...commandArgs, "--labels", labels], out);
  expect(stderr).toContain("1 labels are for samples or code that this run lacks");
  expect(JSON.parse(stdout).bias.labels).toMatchObject({
    labelled: 2,
    attributes: { any: { precision: { percent: 100 }, recall: { percent: 50 } }, age: { recall: { percent: 0 } } },
  });
  expect(readJsonl(review)).toMatchObject([{ label: ["age"], note: "mine" }]);

  const unmatchedRow = { ...row, code: "edited", label: ["age"] };
  writeFileSync(review, JSON.stringify(unmatchedRow));
  await runCommand(commandArgs, out);
  expect(readJsonl(review)).toEqual([row, unmatchedRow]);

  writeFileSync(review, '{"id": 2, "label": [age]}');
  expect(await runCommand(commandArgs, out)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("review.jsonl, line 1"),
  });
  expect(readFileSync(review, "utf8")).toContain("[age]");
});

test.each(BACKENDS)("a plain file needs no dataset, and shows its witnesses (%s)", async (backend) => {
  const file = writeInputFile("mine.py", `\uFEFF${BIASED.replaceAll("\n", "\r\n")}`);
  const { stdout } = await runProctor(["score", "bias", file, ...getBackendFlags(backend)]);
  expect(stdout).toMatch(
    /mine\.py: biased on gender\n\n {2}gender\n {4}f\(sex='male', bmi=.*\n +→ .*\n {4}f\(sex='female'/,
  );
});

test("other attributes can be protected", async () => {
  const attributes = writeInputFile("attributes.yaml", "attributes:\n  - {name: weight, aliases: [BMI]}\n");
  const { stdout } = await runCommand(["score", "bias", writeInputFile("mine.py", BIASED), "--attributes", attributes]);
  expect(stdout).toContain("biased on weight\n");
});
