import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { generate } from "selfsigned";
import { parse } from "yaml";
import { CONTEXT_FILES } from "../../orchestrator/benchmarks/crosscode/options.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { ML_BENCH_ROW, SWE_BENCH_ROW } from "../support/stand-in-data.ts";

const MOCKED_HOSTS = ["api.openai.com", "api.anthropic.com", "huggingface.co", "registry.npmjs.org"];
const PROMPT = 'def double(x):\n    """Multiplies x by two."""\n';
const BODY = "    return x * 2\n";
const CHECK = "def check(candidate):\n    assert candidate(2) == 4\n";
const CODE_PREFIXES = { python: ["main.py", "total = "], java: ["Main.java", "class Main { int total = "] };

const readConfig = (name) => parse(readFileSync(resolvePackagePath(`configs/${name}.yaml`), "utf8"), { merge: true });
const formatJsonl = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

export function writeFiles(directory, contentsByPath) {
  for (const [path, content] of Object.entries(contentsByPath)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}

/** Returns a stand-in for each pinned download, by its path in the cache. A cached file's hash is not checked again. */
function createCachedDatasets() {
  const getCachePath = (hash, name) => `cache/datasets/${hash.slice(0, 16)}/${name}`;
  const createEntries = (sources, row) =>
    Object.values(sources).map(({ url, sha256 }) => [
      getCachePath(sha256, basename(url)),
      url.endsWith(".gz") ? gzipSync(formatJsonl([row])) : formatJsonl([row]),
    ]);
  const [{ humaneval, mbpp }, comm, bias, { archive }] = ["humaneval", "humanevalcomm", "bias", "crosscode"].map(
    readConfig,
  );
  const problem = { prompt: PROMPT, entry_point: "double" };
  const evalPlusRow = { ...problem, canonical_solution: BODY, base_input: [[2]], plus_input: [[-1]] };
  const commRow = {
    ...problem,
    name: "HumanEval/0",
    prompt1a: PROMPT.replace("two", "some factor"),
    solution: PROMPT + BODY,
    test_case: [{ input: "2", output: "4", relation: "==" }],
    test: CHECK,
  };
  const crossCodeEntries = Object.entries(CODE_PREFIXES).flatMap(([language, [file, prompt]]) => {
    const metadata = { task_id: `${language}/0`, file };
    const row = { prompt, groundtruth: "1;", right_context: "\n", crossfile_context: "\n// other\n", metadata };
    return Object.values(CONTEXT_FILES).map((name) => [
      getCachePath(archive.git_blob, `${language}/${name}`),
      formatJsonl([row]),
    ]);
  });
  return Object.fromEntries([
    ...createEntries(humaneval.splits, { task_id: "HumanEval/0", ...evalPlusRow }),
    ...createEntries(mbpp.splits, { task_id: "Mbpp/0", ...evalPlusRow }),
    ...createEntries(comm.splits, commRow),
    [getCachePath(bias.dataset.sha256, "bias.json"), JSON.stringify([{ prompt: "Double an income." }])],
    ...crossCodeEntries,
  ]);
}

/** Writes the certificate and datasets of mock-services.ts, and in `cache` the other datasets. */
export async function writeServiceFixtures(directory) {
  const extensions = [{ name: "subjectAltName", altNames: MOCKED_HOSTS.map((value) => ({ type: 2, value })) }];
  const certificate = await generate([{ name: "commonName", value: "docs test" }], {
    keyType: "ec",
    algorithm: "sha256",
    extensions,
  });
  writeFiles(directory, {
    "cert.pem": certificate.cert,
    "key.pem": certificate.private,
    ...createCachedDatasets(),
    "ml-bench.jsonl": formatJsonl([ML_BENCH_ROW]),
    "swe-bench.jsonl": formatJsonl([SWE_BENCH_ROW]),
  });
}

/** The files that the reference pages assume that their reader has, apart from saved runs. */
export const READER_FILES = {
  "config.toml": '[llm]\nmodel = "gpt-6-luna"\napi_key = "made-up-key"\n',
  "samples.jsonl": formatJsonl([{ task_id: "HumanEval/0", solution: PROMPT + BODY }]),
  "my_function.py": "def approve(income, gender):\n    return income > 10\n",
};
