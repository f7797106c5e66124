import { join } from "node:path";
import { expect, test } from "vitest";
import { PROBLEMS, respondToClarification } from "./humanevalcomm/fixture.ts";
import { MOCK_MODELS, ProviderMock } from "./support/api-mocks/provider-mock.ts";
import { respondInOrder } from "./support/model-client.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { expectText, setUpBrowser, startViewer } from "./support/viewer.ts";

const openPage = setUpBrowser();
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const DEMO_RUN = ["run", "ml-bench", "--split", "demo", "--limit", "1", "--sandbox", "bubblewrap"];

test("a run on the Anthropic API views an image, and its record, viewer and export keep the reasoning", async () => {
  const replies = [
    { reasoning: "Draw first.", calls: [["execute_bash", { command: `echo ${PNG} | base64 -d > /tmp/plot` }]] },
    { calls: [["str_replace_editor", { command: "view", path: "/tmp/plot" }]] },
    { calls: [["finish", {}]] },
  ];
  using server = await startModelServer(new ProviderMock("anthropic", (turn) => replies[turn]).handleRequest);
  const out = join(createTemporaryDirectory(), "run");
  const model = ["--model", MOCK_MODELS.anthropic, "--base-url", server.url, "--reasoning-effort", "low"];
  const { exitCode, stdout, stderr } = await runProctor([...DEMO_RUN, ...model, "--out", out]);
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toMatch(/fallback +the server refused "temperature"; leaving it out/);
  const { body } = server.requests.at(-1);
  expect(body.output_config).toEqual({ effort: "low" });
  expect(body.tools[2].description).toContain("PNG");
  expect(body.messages.at(-1).content[0].content[1].source).toEqual({
    type: "base64",
    media_type: "image/png",
    data: PNG,
  });
  const [{ history }] = readRunRecords(out);
  expect(history[1][0].reasoning_content).toBe("Draw first.");
  expect(history[2][1].extras.image).toEqual({ media_type: "image/png", data: PNG });
  const page = await openPage(await startViewer([out]));
  await page.getByRole("link", { name: "Instances" }).click();
  await expectText(page, "details.thought").toContain("Draw first.");
  expect(await page.locator("img.observed").getAttribute("src")).toBe(`data:image/png;base64,${PNG}`);
  const exportPath = join(out, "chat.jsonl");
  await runProctor(["export", out, "--format", "chat", "--out", exportPath]);
  const [{ messages, tools }] = readJsonl(exportPath);
  expect(messages[2].reasoning_content).toBe("Draw first.");
  expect(tools[2].function.description).toBe(body.tools[2].description);
});

test("the summary names a fallback to text tags, and a filtered reply is an error", async () => {
  using server = await startModelServer(
    respondInOrder(
      createErrorResponse(400, "m does not support tools"),
      createTextResponse("", "content_filter"),
      createTextResponse("<finish></finish>"),
    ),
  );
  const out = join(createTemporaryDirectory(), "run");
  const flags = ["--samples", "2", "--workers", "1", "--max-attempts", "1", "--json", "--out", out];
  const { stdout } = await runProctor([...DEMO_RUN, "--model", "m", "--base-url", server.url, ...flags]);
  expect(JSON.parse(stdout)).toMatchObject({ scored: 1, errors: 1, model_fallbacks: { tools: "using text tags" } });
  expect(readRunRecords(out)[0].error_code).toBe("content_filter");
});

test("the evaluator's sampling flags apply to it alone", async () => {
  using server = await startModelServer(respondToClarification);
  const dataset = writeJsonl(join(createTemporaryDirectory(), "problems.jsonl"), PROBLEMS.slice(0, 1));
  const run = ["run", "humanevalcomm", "--dataset", dataset, "--categories", "1p", "--until", "evaluation"];
  const models = ["--model", "m", "--evaluator", "judge", "--base-url", server.url, "--max-tokens", "500"];
  const sampling = ["--evaluator-max-tokens", "70", "--evaluator-temperature", "0.3", "--evaluator-top-p", "0.4"];
  const { exitCode, stderr } = await runProctor([
    ...run,
    ...models,
    ...sampling,
    "--evaluator-reasoning-effort",
    "low",
  ]);
  expect(exitCode, stderr).toBe(0);
  const findBody = (model) => server.requests.find(({ body }) => body.model === model).body;
  expect(findBody("judge")).toMatchObject({ max_tokens: 70, temperature: 0.3, top_p: 0.4, reasoning_effort: "low" });
  expect(findBody("m").max_tokens).toBe(500);
  expect(findBody("m")).not.toHaveProperty("reasoning_effort");
});

test("a run that began on the chat API is not silently repeated on the model's default API", async () => {
  const cwd = createTemporaryDirectory();
  using server = await startModelServer(() => createTextResponse("<finish></finish>"));
  const command = [...DEMO_RUN, "--model", "gpt-6.2-sol", "--base-url", server.url];
  await runProctor([...command, "--api", "chat"], { cwd });
  const { exitCode, stderr } = await runProctor(command, { cwd });
  expect(exitCode).toBe(2);
  expect(stderr).toContain("--api chat");
  expect(server.requests).toHaveLength(1);
});
