import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startModelServer } from "../../../tests/support/model-server.ts";
import { createTestHost } from "../../../tests/support/proctor.ts";
import { InputError } from "../../platform/errors.ts";
import { fetchHubSplit } from "./hub.ts";

/** Serves each file with its path as content, behind a redirect as the Hub does. */
function startMockHub(paths, cardData = undefined) {
  return startModelServer((_, { url }) => {
    if (url === "/api/datasets/lab/set")
      return { body: { sha: "abc", siblings: paths.map((rfilename) => ({ rfilename })), cardData } };
    if (url.startsWith("/store/")) return { body: decodeURIComponent(url.slice("/store/".length)) };
    const path = url.split("/datasets/lab/set/resolve/abc/")[1];
    return path ? { status: 302, headers: { location: `/store/${path}` }, body: "" } : { status: 404, body: "" };
  });
}

async function readSplitContents(host, split = "quarter") {
  return (await fetchHubSplit("lab/set", split, host)).map((file) => readFileSync(file, "utf8"));
}

test("finds a split's shards by name, in one format, and downloads them once", async () => {
  const shards = ["data/quarter-00000-of-00002.parquet", "data/quarter-00001-of-00002.parquet"];
  using hub = await startMockHub([
    ...shards.toReversed(),
    "quarter.jsonl",
    "headquarters.parquet",
    "data/full-0.parquet",
  ]);
  const host = createTestHost({ HF_ENDPOINT: `${hub.origin}/`, HF_TOKEN: "secret" });
  expect(await readSplitContents(host)).toEqual(shards);
  expect(hub.requests[0].headers.authorization).toBe("Bearer secret");
  const requestCount = hub.requests.length;
  expect(await readSplitContents(host)).toEqual(shards);
  expect(hub.requests).toHaveLength(requestCount);
});

test("uses the data_files of the dataset card when present", async () => {
  const datasetCard = { configs: [{ data_files: [{ split: "quarter", path: "small set/*.jsonl" }] }] };
  using hub = await startMockHub(["quarter.parquet", "small set/a.jsonl"], datasetCard);
  expect(await readSplitContents(createTestHost({ HF_ENDPOINT: hub.origin }))).toEqual(["small set/a.jsonl"]);
});

test.each(["data/**.jsonl", "data/**", "data/**/*.jsonl", "**/[ab].jsonl"])(
  "the card's pattern %s matches at any depth",
  async (path) => {
    const datasetCard = { configs: [{ data_files: [{ split: "quarter", path }] }] };
    using hub = await startMockHub(["c.jsonl", "data/a.jsonl", "data/more/b.jsonl"], datasetCard);
    expect(await readSplitContents(createTestHost({ HF_ENDPOINT: hub.origin }))).toEqual([
      "data/a.jsonl",
      "data/more/b.jsonl",
    ]);
  },
);

test("lists the files when none belongs to the split", async () => {
  using hub = await startMockHub(["README.md", "train.jsonl"]);
  await expect(readSplitContents(createTestHost({ HF_ENDPOINT: hub.origin }))).rejects.toThrow(
    /README\.md, train\.jsonl.*--dataset/s,
  );
});

test.each([
  [{ status: 401, body: "" }, /HTTP 401/],
  [{ body: { error: "?" } }, /not a list of files/],
  [{ body: "<html>" }, /--dataset/],
])("reports the response %j as an InputError", async (reply, message) => {
  using hub = await startModelServer(() => reply);
  const error = await readSplitContents(createTestHost({ HF_ENDPOINT: hub.origin })).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
});
