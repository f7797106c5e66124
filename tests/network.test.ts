import { createHash } from "node:crypto";
import { chmodSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { readPackageFile } from "../orchestrator/platform/package.ts";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { startMockNetwork } from "./support/mock-network.ts";
import {
  BACKENDS,
  buildTestEnvironment,
  createTemporaryDirectory,
  ENGINE,
  getBackendFlags,
  MAIN,
  readRunRecords,
} from "./support/proctor.ts";
import { commitFiles, runGit, writeJsonl } from "./support/repository.ts";
import { createRewardScript, writeTaskDirectories } from "./support/task-directories.ts";

// Proctor runs in the mock network's host namespace, which has no route to a real host. Link-local ranges are tested
// only in addresses.test.ts, by evaluating the rules.

const LOCAL_NAMES = ["private", "private6", "mapped", "host", "host6", "loopback"].map((name) => `${name}.example`);
const LOCAL_ADDRESSES = [
  "10.0.0.1",
  "10.0.0.2",
  "11.0.0.1",
  "11.0.0.2",
  "[fd00::2]",
  "[2a00:1::1]",
  "[::ffff:10.0.0.2]",
];
const LOCAL_URLS = [...LOCAL_NAMES, ...LOCAL_ADDRESSES, "127.0.0.1", "[::1]"].map((host) => `http://${host}/`);
const ALTERNATE_HOST_FORMS = ["localhost", "0.0.0.0", "2130706433", "0x7f.1", "012.0.0.2", "[::]", "[::ffff:b00:1]"];
const computePayloadHash = (mib) =>
  createHash("sha256")
    .update(Buffer.concat(Array(mib).fill(Buffer.alloc(2 ** 20, "proctor"))))
    .digest("hex");
const mapChecksToOutcome = (checks, outcome) => Object.fromEntries(checks.map((check) => [check, outcome]));

describe.skipIf(process.getuid() !== 0)("a public network", { timeout: 600_000 }, () => {
  let mockNetwork: Awaited<ReturnType<typeof startMockNetwork>>;
  beforeAll(async () => {
    mockNetwork = await startMockNetwork(createTemporaryDirectory());
    commitFiles(join(mockNetwork.files, "project"), { "hello.txt": "cloned" });
    runGit(join(mockNetwork.files, "project"), "update-server-info");
  });
  afterAll(() => void mockNetwork?.close());

  /** Starts the oracle on one task whose answer is `script`. */
  function startOracleRun(flags, { script = "python3 client.py", checks = [], env } = {}) {
    const cwd = createTemporaryDirectory();
    const client = readPackageFile("tests/support/network-client.py");
    commitFiles(join(cwd, "probe"), { "client.py": client, "checks.json": JSON.stringify(checks) });
    const row = { github_id: 100, id: 1, github: `file://${cwd}/probe`, path: "./", instruction: "Go", arguments: {} };
    writeJsonl(join(cwd, "tasks.jsonl"), [{ ...row, type: "Bash Script", output: script }]);
    const run = ["run", "ml-bench", "--agent", "oracle", "--dataset", "tasks.jsonl", "--out", "out", ...flags];
    const [program, ...rest] = [
      ...mockNetwork.getHostCommandPrefix(cwd),
      process.execPath,
      MAIN,
      ...run,
      "--eval-timeout",
      "600",
    ];
    mockNetwork.readNewLogEntries();
    const running = execa(program, rest, { env: buildTestEnvironment(env), extendEnv: false, reject: false });
    return { running, readRecord: () => readRunRecords(join(cwd, "out"))[0] };
  }

  async function expectOutcomes(flags, expected, env) {
    const { running, readRecord } = startOracleRun(flags, { checks: Object.keys(expected), env });
    const { stderr, exitCode } = await running;
    expect(exitCode, stderr).toBe(0);
    expect(readRecord().eval_output).toMatch(/^\{/);
    expect(JSON.parse(readRecord().eval_output)).toEqual(expected);
    return stderr;
  }

  test("--network open, by contrast, reaches every local server", async () => {
    const checks = LOCAL_URLS.map((url) => `get ${url}`);
    await expectOutcomes(
      [...getBackendFlags("bubblewrap"), "--network", "open"],
      mapChecksToOutcome(checks, "reached"),
    );
  });

  describe.each(BACKENDS)("on %s", (backend) => {
    const flags = [...getBackendFlags(backend), "--network", "public"];

    test("reaches the internet without proxy settings, and transfers data intact", async () => {
      const hosts = ["files.example", "12.0.0.1", "six.example", "mixed.example"];
      await expectOutcomes(flags, {
        ...mapChecksToOutcome(
          hosts.map((host) => `get http://${host}/`),
          "reached",
        ),
        ...mapChecksToOutcome(["ask files.example", "ask [2a00:2::1]", "tunnel six.example"], "200"),
        ...mapChecksToOutcome(
          ["get http://unknown.example/", "get http://files.example:81/", "get http://files.example/cut"],
          "failed",
        ),
        "get http://files.example/redirect?to=https://files.example/": "reached",
        "download https://files.example/large?mib=24": computePayloadHash(24),
        "upload https://files.example/hash": "True",
        "echo files.example": "True",
        "run git clone -q http://files.example/project/.git /tmp/project && cat /tmp/project/hello.txt": "cloned",
        "run env | grep -ci proxy; hostname; getent hosts unknown.example || echo unknown": "0\nsandbox\nunknown",
      });
      expect(mockNetwork.readNewLogEntries()).toEqual(["at 12.0.0.1", "at 2a00:2::1"]);
    });

    test("blocks local addresses by any name, notation or redirect", async () => {
      const hosts = [...LOCAL_NAMES, ...LOCAL_ADDRESSES, ...ALTERNATE_HOST_FORMS];
      const stderr = await expectOutcomes(flags, {
        ...mapChecksToOutcome(
          LOCAL_URLS.flatMap((url) => [`get ${url}`, `get http://files.example/redirect?to=${url}`]),
          "failed",
        ),
        ...mapChecksToOutcome(
          hosts.flatMap((host) => [`ask ${host}`, `tunnel ${host}`]),
          "403",
        ),
        "run bash -c ': </dev/tcp/10.0.0.2/80' 2>&1 | grep -om1 refused": "refused",
        [`get http://${backend}.rebind.example/`]: "failed",
        [`ask proxied-${backend}.rebind.example`]: "200",
        [`tunnel proxied-${backend}.rebind.example`]: "403",
        "run python3 -c 'import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8914, b\"lo\" + bytes(38))' 2>&1 | tail -1":
          "PermissionError: [Errno 1] Operation not permitted",
      });
      expect(mockNetwork.readNewLogEntries()).toEqual(["at 12.0.0.1"]);
      expect(stderr).toMatch(/denied access to "private.example".*--network open/);
    });
  });

  describe("behind an upstream proxy", () => {
    const flags = [...getBackendFlags("bubblewrap"), "--network", "public"];
    const buildProxyEnvironment = (port) => ({
      HTTP_PROXY: `user:p%40ss@10.0.0.2:${port}`,
      https_proxy: `http://user:p%40ss@10.0.0.2:${port}`,
    });
    const expectedSuccesses = {
      "download http://files.example/large?mib=5": computePayloadHash(5),
      "upload http://files.example/hash": "True",
      "run curl -s --cacert /tmp/cert.pem https://files.example/": "reached",
      "run curl -s --cacert /tmp/cert.pem --noproxy '*' https://files.example/": "reached",
      "run env | grep -c user:": "0",
    };

    test("it sends the proxy the validated address, and never a local one", async () => {
      const local = mapChecksToOutcome(["ask private.example", "tunnel 10.0.0.2", "tunnel host.example"], "403");
      await expectOutcomes(
        flags,
        { ...expectedSuccesses, ...local, "get http://six.example/": "reached" },
        { ...buildProxyEnvironment(3128), NO_PROXY: "other, .six.example" },
      );
      const logEntries = mockNetwork.readNewLogEntries();
      expect(logEntries).toContain("proxy CONNECT 12.0.0.1:443");
      expect(logEntries.filter((line) => /files.example:443|private|host|six|1[01]\.0\.0/.test(line))).toEqual([]);
    });

    test("it works if the proxy accepts only host names and only the proxy can resolve them", async ({
      onTestFinished,
    }) => {
      await expectOutcomes(flags, expectedSuccesses, buildProxyEnvironment(3129));
      mockNetwork.resolver("127.0.0.1");
      onTestFinished(() => mockNetwork.resolver("10.0.0.2"));
      const local = mapChecksToOutcome(["ask intranet", "ask wiki.corp", "tunnel printer.local"], "502");
      mockNetwork.readNewLogEntries();
      await expectOutcomes(
        flags,
        { ...expectedSuccesses, ...local, "ask 10.0.0.2": "403" },
        buildProxyEnvironment(3129),
      );
      expect(mockNetwork.readNewLogEntries().filter((line) => !/files.example|12.0.0.1/.test(line))).toEqual([]);
    });
  });

  test("it is the default for hub splits, which fail on an offline machine", async () => {
    const dataset = "datasets/super-dainiu/ml-bench";
    const row = { github_id: 100, id: 1, github: `file://${mockNetwork.files}/project`, path: "./", instruction: "Go" };
    commitFiles(mockNetwork.files, {
      [`api/${dataset}`]: JSON.stringify({ sha: "abc", siblings: [{ rfilename: "quarter.jsonl" }] }),
      [`${dataset}/resolve/abc/quarter.jsonl`]: JSON.stringify({
        ...row,
        arguments: {},
        type: "Bash Script",
        output: "curl -s files.example; curl -s 10.0.0.2",
      }),
    });
    const cwd = createTemporaryDirectory();
    const runHubSplit = ([program, ...rest], out) =>
      execa(
        program,
        [
          ...rest,
          "node",
          MAIN,
          "run",
          "ml-bench",
          "--agent",
          "oracle",
          ...getBackendFlags("bubblewrap"),
          "--gpus",
          "none",
          "--out",
          join(cwd, out),
        ],
        {
          env: buildTestEnvironment({ HF_ENDPOINT: "http://files.example", HOME: cwd }),
          extendEnv: false,
          reject: false,
        },
      );
    expect((await runHubSplit(mockNetwork.getHostCommandPrefix(cwd), "online")).exitCode).toBe(0);
    expect(readRunRecords(join(cwd, "online"))[0]).toMatchObject({ eval_output: "reached", eval_exit_code: 7 });
    const { exitCode, stderr } = await runHubSplit(["unshare", "--net"], "offline");
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(/offline.*--network none/)]);
  });

  test.skipIf(!ENGINE)(
    "it is the default for a task directory, and remains available to the tests after the agent's processes are killed",
    async () => {
      const buildCloneCommand = (host) => `git clone -q http://${host}/project/.git $(mktemp -d)`;
      const dataset = writeTaskDirectories({
        online: {
          "task.toml": `[environment]\ndocker_image = "${BASE_IMAGE}"`,
          "solution/solve.sh": `#!/bin/bash\n${buildCloneCommand("files.example")} && touch /tmp/done`,
          "tests/test.sh": createRewardScript(
            `[[ -e /tmp/done ]] && ${buildCloneCommand("files.example")} && ! ${buildCloneCommand("10.0.0.2")}`,
          ),
        },
        offline: { "tests/test.sh": createRewardScript(`! ${buildCloneCommand("12.0.0.1")}`) },
      });
      const cwd = createTemporaryDirectory();
      const [program, ...rest] = [
        ...mockNetwork.getHostCommandPrefix(cwd),
        "node",
        MAIN,
        "run",
        "tasks",
        "--agent",
        "oracle",
      ];
      await execa(program, [...rest, "--dataset", dataset, "--out", "out"], {
        env: buildTestEnvironment(),
        extendEnv: false,
      });
      expect(readRunRecords(join(cwd, "out")).map(({ metrics }) => metrics.success)).toEqual([1, 1]);
    },
  );

  test("if connections cannot be intercepted, the sandbox gets proxy variables", async ({ onTestFinished }) => {
    const bin = mkdtempSync(join(tmpdir(), "proctor-bin-"));
    onTestFinished(() => rmSync(bin, { recursive: true }));
    chmodSync(bin, 0o755);
    const withoutNetAdmin = '#!/bin/bash\nexec /usr/bin/bwrap "$' + '{@/#CAP_NET_ADMIN/CAP_NET_BIND_SERVICE}"';
    writeFileSync(join(bin, "bwrap"), withoutNetAdmin, { mode: 0o755 });
    const expected = {
      "download https://files.example/large?mib=3": computePayloadHash(3),
      "get http://10.0.0.2/": "failed",
      "run curl -s --noproxy '*' 12.0.0.1; echo $?": "7",
    };
    await expectOutcomes([...getBackendFlags("bubblewrap"), "--network", "public"], expected, {
      PATH: `${bin}:${process.env.PATH}`,
    });
  });

  test("a backend that cannot enforce it fails and suggests --network open", async () => {
    const bin = createTemporaryDirectory();
    for (const name of ["bwrap", "git"]) symlinkSync(`/usr/bin/${name}`, join(bin, name));
    const { exitCode, stderr } = await startOracleRun([...getBackendFlags("bubblewrap"), "--network", "public"], {
      env: { PATH: bin },
    }).running;
    expect(stderr).toMatch(/cannot enforce --network public.*nsenter.*--network open/s);
    expect(exitCode).toBe(2);
  });

  const BLOCKING_SCRIPT = "python3 -c 'import urllib.request as r; r.urlopen(\"http://files.example/\")'; sleep 600";

  test.skipIf(!ENGINE).each(["its relay", "Proctor"])(
    "a sandbox is not scored and ends when %s is killed",
    async (killTarget) => {
      const docker = createDockerClient(ENGINE);
      const { running, readRecord } = startOracleRun([...getBackendFlags("docker"), "--network", "public"], {
        script: BLOCKING_SCRIPT,
      });
      const listRunContainers = async () =>
        (await docker.listContainers({ all: true })).filter(({ Labels }) =>
          Labels["proctor.owner"]?.endsWith(`:${running.pid}`),
        );
      await vi.waitUntil(() => mockNetwork.readNewLogEntries().includes("at 12.0.0.1"), { timeout: 500_000 });
      const containers = await listRunContainers();
      expect(containers).toHaveLength(2);
      const details = await Promise.all(containers.map(({ Id }) => docker.getContainer(Id).inspect()));
      if (killTarget === "Proctor") running.kill("SIGKILL");
      else await docker.getContainer(details.find(({ HostConfig }) => HostConfig.NetworkMode === "none").Id).kill();
      await running;
      if (killTarget !== "Proctor")
        expect(readRecord()).toMatchObject({ status: "error", error: expect.stringContaining("relay ended") });
      await vi.waitUntil(async () => (await listRunContainers()).length === 0, { timeout: 60_000 });
    },
  );

  test.skipIf(!ENGINE)("an image without Python uses Proctor's image for the relay", async () => {
    const docker = createDockerClient(ENGINE);
    const container = await docker.createContainer({
      Image: BASE_IMAGE,
      Cmd: ["rm", "/usr/bin/python3"],
      NetworkDisabled: true,
    });
    await container.start();
    await container.wait();
    await container.commit({ repo: "proctor-test-no-python", changes: "USER nobody" });
    await container.remove();
    const script = "git clone -q http://files.example/project/.git /tmp/project && cat /tmp/project/hello.txt";
    const { running, readRecord } = startOracleRun(["--image", "proctor-test-no-python", "--network", "public"], {
      script,
    });
    expect((await running).exitCode).toBe(0);
    expect(readRecord().eval_output).toBe("cloned");
  });
});
