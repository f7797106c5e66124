import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { BASE_IMAGE } from "./support/engine.ts";
import { startMockNetwork } from "./support/mock-network.ts";
import { buildTestEnvironment, createTemporaryDirectory, ENGINE, MAIN, readRunRecords } from "./support/proctor.ts";
import { writeTaskDirectories } from "./support/task-directories.ts";

// Proctor runs in the mock network's host namespace, which has no route to a real host.

/** Prints those of its arguments that it reaches. `dns:NAME` is a lookup, and `tls:NAME` a handshake with files.example. */
const PROBE = `import socket, ssl, sys, urllib.request
for target in sys.argv[1:]:
    kind, _, name = target.partition(":")
    try:
        if kind == "dns":
            socket.gethostbyname(name)
        elif kind == "tls":
            ssl._create_unverified_context().wrap_socket(socket.create_connection(("files.example", 443)), server_hostname=name)
        else:
            urllib.request.urlopen("http://" + target).read()
        print(target, end=" ")
    except OSError:
        pass
`;
const HOSTS = "files.example six.example 12.0.0.1 private.example dns:files.example dns:six.example";
const PUBLIC_HOSTS = "files.example six.example 12.0.0.1 dns:files.example dns:six.example";
const probeHosts = (phase, hosts = HOSTS) => `echo "${phase}: $(python3 /srv/probe.py ${hosts})" >>/srv/report`;

const createTask = (settings, files = {}) => ({
  "task.toml": `[environment]\ndocker_image = "${BASE_IMAGE}"\nworkdir = "/srv"\n${settings}`,
  "environment/probe.py": PROBE,
  "solution/solve.sh": `#!/bin/bash\n${probeHosts("agent")}`,
  "tests/test.sh": `#!/bin/bash\n${probeHosts("tests")}; cat /srv/report; echo 1 >/logs/verifier/reward.txt`,
  ...files,
});

const createSidecarTask = (settings) =>
  createTask(settings, {
    "environment/docker-compose.yaml": `services:
  main: { volumes: [".:/srv"], depends_on: { client: { condition: service_completed_successfully } } }
  client: { image: ${BASE_IMAGE}, volumes: [".:/srv"], command: [sh, -c, '${probeHosts("sidecar").replace("$", "$$$$")}'] }`,
  });

const TASKS = {
  names: createTask('network_mode = "allowlist"\nallowed_hosts = ["files.example", "private.example"]', {
    "solution/solve.sh": `#!/bin/bash\n${probeHosts("agent")}\n${probeHosts("handshakes", "tls:files.example tls:six.example")}`,
  }),
  phases: createTask(
    `network_mode = "no-network"
healthcheck = { command = '${probeHosts("start")}' }
[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["12.0.0.0/24"]
[verifier]\nnetwork_mode = "public"`,
  ),
  revoked: createTask('[verifier]\nnetwork_mode = "no-network"', {
    "solution/solve.sh": `#!/bin/bash
exec 3<>/dev/tcp/files.example/80 && ${probeHosts("agent")}
(cat <&3; touch /srv/closed) &>/dev/null &`,
    "tests/test.sh": `#!/bin/bash
${probeHosts("tests")}; cat /srv/report
timeout 50 sh -c 'until test -e /srv/closed; do sleep 0.1; done' && echo "connection: closed"
echo 1 >/logs/verifier/reward.txt`,
  }),
  "public-sidecar": createSidecarTask(""),
  "listed-sidecar": createSidecarTask('network_mode = "allowlist"\nallowed_hosts = ["six.example"]'),
  "offline-sidecar": createSidecarTask('network_mode = "no-network"'),
};

describe.skipIf(!ENGINE || process.getuid() !== 0)("a task's network policy", () => {
  let mockNetwork: Awaited<ReturnType<typeof startMockNetwork>>;
  let records: Record<string, ReturnType<typeof readRunRecords>[number]>;
  beforeAll(async () => {
    mockNetwork = await startMockNetwork(createTemporaryDirectory());
    const cwd = createTemporaryDirectory();
    const [program, ...rest] = [...mockNetwork.getHostCommandPrefix(cwd), process.execPath, MAIN, "run", "tasks"];
    await execa(program, [...rest, "--agent", "oracle", "--dataset", writeTaskDirectories(TASKS), "--out", "out"], {
      env: buildTestEnvironment(),
      extendEnv: false,
    });
    records = Object.fromEntries(readRunRecords(join(cwd, "out")).map((record) => [record.key, record]));
  }, 600_000);
  afterAll(() => void mockNetwork?.close());

  test.each([
    ["names", "agent", "files.example dns:files.example"],
    ["names", "handshakes", "tls:files.example"],
    ["names", "tests", "files.example dns:files.example"],
    ["phases", "start", ""],
    ["phases", "agent", "12.0.0.1"],
    ["phases", "tests", PUBLIC_HOSTS],
    ["revoked", "agent", PUBLIC_HOSTS],
    ["revoked", "tests", ""],
    ["public-sidecar", "sidecar", PUBLIC_HOSTS],
    ["public-sidecar", "agent", PUBLIC_HOSTS],
    ["listed-sidecar", "sidecar", "six.example dns:six.example"],
    ["offline-sidecar", "sidecar", ""],
  ])("in the task %s, %s reaches exactly %j", (key, phase, expected) => {
    const lines = records[key].eval_output.split("\n").map((line) => line.trim());
    expect(lines).toContain(`${phase}: ${expected}`.trim());
  });

  test("a connection is closed when its host is no longer allowed", () => {
    expect(records.revoked.eval_output).toContain("connection: closed");
  });
});
