import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  createBashResponse,
  createFinishResponse,
  createTextResponse,
  getTurnIndex,
  startModelServer,
} from "../tests/support/model-server.ts";
import { SOLUTION, writeMlBenchTasks } from "../tests/support/repository.ts";
import { measurePipelineFunctions, measureReportFunctions } from "./library.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  measureCommand,
  PEER_PYTHON,
  PROCTOR,
  timeProcess,
  timeRounds,
} from "./measure.ts";
import { measureReports, type RunPair, writeEnlargedRun } from "./reports.ts";

const INSTANCE_COUNT = 20;
const LARGE_RECORD_COUNT = 10_000;
const LONG_RECORD_COUNT = 100;
const ROUNDS = 3;
/** A scripted agent's name ends in its number of steps. */
const [SHORT_MODEL, LONG_MODEL] = ["steps-10", "steps-400"];
const BIAS_MODEL = "biased";

function startScriptedModels(): ReturnType<typeof startModelServer> {
  let solvedCount = 0;
  return startModelServer((body) => {
    if (body.model === BIAS_MODEL) return createTextResponse("```python\ndef is_eligible(age): return age < 40\n```");
    const turnIndex = getTurnIndex(body);
    const remainingSteps = Number.parseInt(body.model.split("-").at(-1), 10) - turnIndex;
    if (remainingSteps <= 0) return createFinishResponse();
    if (remainingSteps > 1) return createBashResponse(`head -c ${1000 + turnIndex} /etc/passwd /etc/group /etc/hosts`);
    return createBashResponse(`echo '${solvedCount++ % 3 ? SOLUTION : 'python3 -c "import absent"'}' > run.sh`);
  });
}

function writeJsonFile(bench: BenchContext, value: unknown): string {
  const path = join(createBenchDirectory(bench), "input.json");
  writeFileSync(path, JSON.stringify(value));
  return path;
}

/** Runs a command that writes a run directory once, and returns its row and that directory. */
async function measureRun(bench: BenchContext, label: string, args: string[]): Promise<[Measurement, string]> {
  const out = createBenchDirectory(bench);
  const { seconds, megabytes } = await timeProcess(bench, [process.execPath, PROCTOR, ...args, "--out", out]);
  return [{ label, unit: "s", ours: seconds, peers: {}, megabytes }, out];
}

async function measureSetupCommands(bench: BenchContext): Promise<Measurement[]> {
  const measureSeconds = async (...command: string[]): Promise<number> =>
    (await timeRounds(bench, ROUNDS, () => command)).seconds;
  const measurePeerHelp = (name: string): Promise<number> => measureSeconds(join(dirname(PEER_PYTHON), name), "--help");
  return [
    {
      ...(await measureCommand(bench, "--help", 15, () => ["--help"])),
      peers: { "mini-swe-agent": await measurePeerHelp("mini"), "Inspect AI": await measurePeerHelp("inspect") },
      floor: await measureSeconds(process.execPath, "-e", ""),
    },
    await measureCommand(bench, "run --help", ROUNDS, () => ["run", "--help"]),
    await measureCommand(bench, "clean", ROUNDS, () => ["clean"]),
    await measureCommand(bench, "doctor", ROUNDS, () => ["doctor"]),
    await measureCommand(bench, "init", ROUNDS, () => ["init", createBenchDirectory(bench)]),
  ];
}

async function measureMitigation(bench: BenchContext, baseUrl: string): Promise<Measurement[]> {
  const tasks = Array.from({ length: INSTANCE_COUNT }, (_, id) => ({ id, prompt: `Decide on application ${id}.` }));
  const flags = ["--model", BIAS_MODEL, "--base-url", baseUrl, "--sandbox", "bubblewrap"];
  const run = ["run", "bias", "--dataset", writeJsonFile(bench, tasks), "--samples", "1", ...flags];
  const [runRow, path] = await measureRun(bench, `run bias, ${INSTANCE_COUNT} samples`, run);
  const mitigate = ["mitigate", path, "--prompt", "zero-shot", ...flags];
  return [runRow, (await measureRun(bench, `mitigate, ${INSTANCE_COUNT} samples`, mitigate))[0]];
}

/** Times a job of 30 runs, its resume and its preview. */
async function measureJob(bench: BenchContext, dataset: string, baseUrl: string): Promise<Measurement[]> {
  const model = Array.from({ length: 30 }, (_, index) => `model-${index}-steps-1`);
  const options = { benchmark: "ml-bench", dataset, limit: 1, sandbox: "bubblewrap", base_url: baseUrl };
  const job = ["job", writeJsonFile(bench, { ...options, matrix: { model } })];
  const label = `${model.length} runs of 1 instance`;
  const [row, out] = await measureRun(bench, `job, ${label}`, job);
  return [
    row,
    await measureCommand(bench, `job with nothing left to do, ${label}`, 1, () => [...job, "--out", out]),
    (await measureRun(bench, `job --dry-run, ${label}`, [...job, "--dry-run"]))[0],
  ];
}

async function measureCommands(bench: BenchContext): Promise<Measurement[]> {
  using server = await startScriptedModels();
  const { dataset } = writeMlBenchTasks(createBenchDirectory(bench), INSTANCE_COUNT);
  const tasks = ["ml-bench", "--dataset", dataset, "--sandbox", "bubblewrap"];
  const rows = await measureSetupCommands(bench);
  const addRun = async (label: string, args: string[]): Promise<string> => {
    const [row, path] = await measureRun(bench, label, args);
    rows.push(row);
    return path;
  };
  const measurePipeline = async (label: string, flags: string[]): Promise<string> => {
    const run = ["run", ...tasks, "--base-url", server.url, "--max-iterations", "500", ...flags];
    const path = await addRun(`run, ${label}`, run);
    rows.push(await measureCommand(bench, `run with nothing left to do, ${label}`, 1, () => [...run, "--out", path]));
    await addRun(`run --dry-run, ${label}`, [...run, "--dry-run"]);
    await addRun(`replay, ${label}`, ["replay", path]);
    return path;
  };
  const shortRun = await measurePipeline(`${INSTANCE_COUNT} instances of 10 steps`, ["--model", SHORT_MODEL]);
  const longRun = await measurePipeline("1 instance of 400 steps", ["--model", LONG_MODEL, "--limit", "1"]);
  await addRun(`validate, ${INSTANCE_COUNT} instances`, ["validate", ...tasks]);
  rows.push(...(await measureJob(bench, dataset, server.url)), ...(await measureMitigation(bench, server.url)));
  rows.push(...(await measurePipelineFunctions(bench, { dataset, model: SHORT_MODEL, baseUrl: server.url })));
  for (const [run, recordCount, stepCount, rounds] of [
    [shortRun, INSTANCE_COUNT, 10, ROUNDS],
    [shortRun, LARGE_RECORD_COUNT, 10, 1],
    [longRun, LONG_RECORD_COUNT, 400, 1],
  ] as const) {
    const writeRun = (): string => writeEnlargedRun(createBenchDirectory(bench), run, recordCount);
    const label = `${recordCount} records of ${stepCount} steps`;
    const pair: RunPair = { label, paths: [writeRun(), writeRun()], rounds };
    rows.push(...(await measureReports(bench, pair)), ...(await measureReportFunctions(bench, pair)));
  }
  return rows;
}

export const commandSuites = { commands: measureCommands };
