import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import {
  buildTestEnvironment,
  createTemporaryDirectory,
  ENGINE,
  MAIN,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";

const TIMEOUT_MS = 600_000;
const COMPOSE_PATH = "environment/docker-compose.yaml";
const PROBES = `#!/bin/bash
get() { python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' "http://$1" 2>&1 | tail -1; }
report() { echo "$1: $2"; }
`;
const serveDirectory = (path) => `python3 -m http.server -d ${path} 8000`;

const TASKS = {
  single: {
    [COMPOSE_PATH]: `services:
  main:
    network_mode: none
    working_dir: /tmp
    environment: [GREETING=hello]
    command: sh -c 'sleep 0.2; touch /tmp/started; exec sleep infinity'
    healthcheck: { test: test -e /tmp/started }`,
    "task.toml": `[environment]\ndocker_image = "${BASE_IMAGE}"`,
    "solution/solve.sh":
      "#!/bin/bash\n[[ -e started && $GREETING == hello && $(ls /sys/class/net) == lo ]] && touch done",
  },
  services: {
    [COMPOSE_PATH]: `services:
  main:
    depends_on: { web: { condition: service_healthy } }
    volumes: ["shared:/shared:ro", "./site:/site"]
  seed: { image: ${BASE_IMAGE}, command: "sh -c 'sleep 0.2; printf seeded >/data/index.html'", volumes: ["shared:/data"], network_mode: none }
  web:
    image: ${BASE_IMAGE}
    container_name: front
    command: sh -c 'test -e /data/index.html && exec ${serveDirectory("/data")}'
    depends_on: { seed: { condition: service_completed_successfully } }
    volumes: ["shared:/data", "./private.txt:/data/private.txt"]
    healthcheck: { test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000"] }
  built:
    build: { context: ., dockerfile: Dockerfile.built, args: { TEXT: built } }
    expose: [8000]
    networks: [default, back]
  hidden: { image: ${BASE_IMAGE}, command: ${serveDirectory("/")}, networks: [back] }
volumes: { shared: }
networks: { back: }`,
    "environment/Dockerfile.built": `FROM ${BASE_IMAGE}\nARG TEXT\nRUN printf $TEXT >/srv/index.html\nCMD ${serveDirectory("/srv")}`,
    "environment/private.txt": "private",
    "environment/site/page.txt": "original",
    "tests/test.sh": `${PROBES}
report "service name" "$(get web:8000)"
report "container name" "$(get front:8000)"
report "same port" "$(get built:8000)"
report "closed port" "$(get web:8001 | grep -o refused)"
report "other network" "$(getent hosts hidden || echo unknown) $(get 172.18.0.6:8000 | grep -o 'No route')"
report "volume" "$(cat /shared/index.html) $(touch /shared/new 2>&1 | grep -o Read-only)"
report "file mount" "$(get web:8000/private.txt), $(wc -c </shared/private.txt) bytes in main"
report "directory mount" "$(cat /site/page.txt)"; echo changed >/site/page.txt
echo 1 >/logs/verifier/reward.txt`,
  },
  evidence: {
    [COMPOSE_PATH]: `services:
  api: { image: ${BASE_IMAGE}, command: "sh -c '${serveDirectory("/")} 2>/tmp/requests.log'", expose: [8000] }`,
    "task.toml": `artifacts = [{ source = "/tmp/count", service = "api" }, "/tmp/hooked"]
${createTaskConfig()}
[verifier]
environment_mode = "separate"
collect = [
  { command = "touch /tmp/hooked" },
  { command = "exit 3", service = "api" },
  { command = "grep -c 'GET /etc' /tmp/requests.log >/tmp/count", service = "api" },
]`,
    "solution/solve.sh": `${PROBES}get api:8000/etc/hostname`,
    "tests/test.sh": createRewardScript("[[ -e /tmp/hooked && $(cat /tmp/count) == 1 ]] && (: </dev/tcp/api/8000)"),
  },
  unhealthy: {
    [COMPOSE_PATH]: `services:
  db:
    image: ${BASE_IMAGE}
    command: sh -c 'echo no data directory; touch /tmp/logged; sleep 600'
    healthcheck: { test: "until test -e /tmp/logged; do sleep 0.1; done; exit 4", interval: 10ms, retries: 1 }`,
  },
};

const getOracleArguments = (dataset, out) => ["run", "tasks", "--agent", "oracle", "--dataset", dataset, "--out", out];

function startOracleRun(dataset, out) {
  const running = execa(process.execPath, [MAIN, ...getOracleArguments(dataset, out)], {
    env: buildTestEnvironment(),
    extendEnv: false,
    reject: false,
  });
  const docker = createDockerClient(ENGINE);
  const isOwned = ({ Labels }) => Labels?.["proctor.owner"]?.endsWith(`:${running.pid}`);
  return {
    running,
    listContainers: async (all) => (await docker.listContainers({ all })).filter(isOwned),
    listVolumes: async () => ((await docker.listVolumes()).Volumes ?? []).filter(isOwned),
  };
}

describe.skipIf(!ENGINE)("tasks with a Compose file", () => {
  const out = join(createTemporaryDirectory(), "run");
  let dataset: string;
  let run: ReturnType<typeof startOracleRun>;
  let records: Record<string, ReturnType<typeof readRunRecords>[number]>;
  beforeAll(async () => {
    dataset = writeTaskDirectories(TASKS);
    run = startOracleRun(dataset, out);
    const { stderr } = await run.running;
    expect(existsSync(out), stderr).toBe(true);
    records = Object.fromEntries(readRunRecords(out).map((record) => [record.key, record]));
  }, TIMEOUT_MS);

  test("the main service gets its command, health check, variables, directory and network", () => {
    expect(records.single).toMatchObject({ metrics: { success: 1 } });
  });

  test.each([
    "service name: seeded",
    "container name: seeded",
    "same port: built",
    "closed port: refused",
    "other network: unknown No route",
    "volume: seeded Read-only",
    "file mount: private, 0 bytes in main",
    "directory mount: original",
  ])("the main service sees %j", (line) => {
    expect(records.services.eval_output?.split("\n"), records.services.error).toContain(line);
  });

  test("a write to a mounted directory does not reach the task's files", () => {
    expect(readFileSync(join(dataset, "services/environment/site/page.txt"), "utf8")).toBe("original");
  });

  test("a separate verifier gets what the collect hooks wrote, and sidecars of its own", () => {
    expect(records.evidence).toMatchObject({ metrics: { success: 1 } });
  });

  test("a collect hook that fails is recorded", () => {
    expect(records.evidence.files_left_out).toEqual(["The collect hook `exit 3` in api ended with status 3."]);
  });

  test("an unhealthy sidecar is its task's error, with its output", () => {
    expect(records.unhealthy.error_code).toBe("setup_failed");
    expect(records.unhealthy.error).toMatch(/service db is unhealthy.*status 4.*no data directory/s);
  });

  test("no container or volume remains", async () => {
    expect(await run.listContainers(true)).toEqual([]);
    expect(await run.listVolumes()).toEqual([]);
  });
});

test.skipIf(!ENGINE)(
  "sidecars die when Proctor is killed, and clean removes their remains",
  { timeout: TIMEOUT_MS },
  async () => {
    const dataset = writeTaskDirectories({
      waiting: {
        [COMPOSE_PATH]: `services:\n  db: { image: ${BASE_IMAGE}, command: [sleep, "9999"], restart: always, volumes: [/data] }`,
        "solution/solve.sh": "#!/bin/bash\nsleep 9999",
      },
    });
    const cwd = createTemporaryDirectory();
    const { running, listContainers, listVolumes } = startOracleRun(dataset, join(cwd, "run"));
    onTestFinished(() => void running.kill("SIGKILL"));
    const polling = { timeout: TIMEOUT_MS, interval: 200 };
    const isSidecarRunning = async () => (await listContainers()).some(({ Command }) => Command === "sleep 9999");
    await vi.waitUntil(async () => running.nodeChildProcess.exitCode !== null || (await isSidecarRunning()), polling);
    running.kill("SIGKILL");
    const { signal, stderr } = await running;
    expect(signal, stderr).toBe("SIGKILL");
    await vi.waitUntil(async () => (await listContainers()).length === 0, polling);
    await runProctor(["clean", cwd]);
    expect(await listContainers(true)).toEqual([]);
    expect(await listVolumes()).toEqual([]);
  },
);
