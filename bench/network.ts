import { mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import { startMockNetwork } from "../tests/support/mock-network.ts";
import { writeJsonl, writeMlBenchTasks } from "../tests/support/repository.ts";
import { type BenchContext, computeMedian, type Measurement, PROCTOR, timeProcess } from "./measure.ts";

const MIB = 1024;
const DOWNLOAD_SCRIPT = `python3 -c "
import time, urllib.request
started = time.monotonic()
answer = urllib.request.urlopen('http://files.example/large?mib=${MIB}')
assert sum(map(len, iter(lambda: answer.read(2**20), b''))) == ${MIB} * 2**20
print(time.monotonic() - started)"`;

/** Times a download into a sandbox from a server in an adjacent network namespace. */
async function measureNetwork(bench: BenchContext): Promise<Measurement[]> {
  const directory = join(bench.temporaryDirectory, "network");
  mkdirSync(directory);
  const { rows, dataset } = writeMlBenchTasks(directory, 3);
  writeJsonl(
    dataset,
    rows.map((row) => ({ ...row, type: "Bash Script", output: DOWNLOAD_SCRIPT })),
  );
  const mockNetwork = await startMockNetwork(directory);
  const timeDownload = async (flags: string[]): Promise<{ ours: number; megabytes: number }> => {
    const out = mkdtempSync(join(directory, "run-"));
    const run = ["run", "ml-bench", "--agent", "oracle", "--dataset", dataset, "--workers", "1", "--out", out];
    const { megabytes } = await timeProcess(bench, [
      ...mockNetwork.getHostCommandPrefix(directory),
      "node",
      PROCTOR,
      ...run,
      ...flags,
    ]);
    const lines = readFileSync(join(out, "output.jsonl"), "utf8").trim().split("\n");
    return { ours: computeMedian(lines.map((line) => Number(JSON.parse(line).eval_output))), megabytes };
  };
  try {
    const { ours: floor } = await timeDownload(["--sandbox", "bubblewrap", "--network", "open"]);
    const measured: Measurement[] = [];
    for (const [name, flags] of Object.entries({
      bubblewrap: ["--sandbox", "bubblewrap"],
      Docker: ["--image", BASE_IMAGE],
    })) {
      const label = `download 1 GiB through --network public, ${name}`;
      measured.push({ label, unit: "s", ...(await timeDownload([...flags, "--network", "public"])), peers: {}, floor });
    }
    return measured;
  } finally {
    mockNetwork.close();
  }
}

export const networkSuites = { network: measureNetwork };
