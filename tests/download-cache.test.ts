import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { BASE_IMAGE, createDockerClient } from "./support/engine.ts";
import { startMockNetwork } from "./support/mock-network.ts";
import { buildTestEnvironment, createTemporaryDirectory, ENGINE, MAIN, readRunRecords } from "./support/proctor.ts";
import { commitFiles, writeJsonl } from "./support/repository.ts";

const IMAGE = "proctor-test-ca-bundle";
const CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt";
/** Prints the body or the error of each request. The mock's `unique.bin` differs on every request. */
const CLIENT = `import json, sys, urllib.request
def fetch(url, headers={}):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
    except OSError as error:
        return str(error)
print(json.dumps({
    "secure": fetch("https://files.example/unique.bin"),
    "plain": fetch("http://files.example/unique.bin"),
    "authorized": fetch("https://files.example/unique.bin", {"Authorization": "Bearer made-up"}),
    "page": fetch("https://files.example/"),
    "absent": fetch("https://files.example/absent.bin"),
    "private": fetch("https://files.example/private.bin"),
}))
`;

// Proctor runs in the mock network's host namespace, which has no route to a real host.
describe.runIf(ENGINE && process.getuid() === 0)("the download cache", { timeout: 600_000 }, () => {
  let mockNetwork: Awaited<ReturnType<typeof startMockNetwork>>;
  beforeAll(async () => {
    mockNetwork = await startMockNetwork(createTemporaryDirectory());
    writeFileSync(join(mockNetwork.files, "private.bin.redirect"), "http://private.example/");
    const Env = [`SSL_CERT_FILE=${CA_BUNDLE}`, `REQUESTS_CA_BUNDLE=${CA_BUNDLE}`];
    const container = await createDockerClient(ENGINE).createContainer({ Image: BASE_IMAGE, Cmd: ["true"], Env });
    await container.commit({ repo: IMAGE });
    await container.remove();
  });
  afterAll(() => void mockNetwork?.close());

  /** Runs `CLIENT` in two sandboxes of one run, and returns what each received. */
  async function runClients(image, env) {
    const cwd = createTemporaryDirectory();
    commitFiles(join(cwd, "client"), { "client.py": CLIENT });
    const row = { github_id: 100, github: `file://${cwd}/client`, path: "./", arguments: {}, type: "Bash Script" };
    const task = { instruction: "Fetch https://files.example/unique.bin", output: "python3 client.py" };
    writeJsonl(
      join(cwd, "tasks.jsonl"),
      [1, 2].map((id) => ({ ...row, ...task, id })),
    );
    const run = "run ml-bench --agent oracle --dataset tasks.jsonl --out out --environment repository --network public";
    const [program, ...args] = [...mockNetwork.getHostCommandPrefix(cwd), process.execPath, MAIN, ...run.split(" ")];
    const { stderr } = await execa(program, [...args, "--image", image], {
      env: buildTestEnvironment(env),
      extendEnv: false,
    });
    const [first, second] = readRunRecords(join(cwd, "out")).map(({ eval_output }) => JSON.parse(eval_output));
    return { first, second, stderr };
  }

  const getTrustVariables = () => ({ NODE_EXTRA_CA_CERTS: join(mockNetwork.files, "cert.pem") });

  test.each([
    ["directly", {}],
    ["behind an upstream proxy", { HTTP_PROXY: "http://user:p%40ss@10.0.0.2:3128" }],
  ])("fetches a file once for all sandboxes, and forwards other requests, %s", async (_, env) => {
    const { first, second } = await runClients(IMAGE, { ...getTrustVariables(), ...env });
    expect(first.secure).toMatch(/^[\da-f-]{36}$/);
    expect(second.secure).toBe(first.secure);
    expect(second.plain).toBe(first.plain);
    expect(second.authorized).not.toBe(first.authorized);
    expect(first.page).toBe("reached");
    expect(first.absent).toContain("404");
    expect(first.private).not.toBe("reached");
  });

  test("does not serve a file from a server that the host does not trust", async () => {
    const { first } = await runClients(IMAGE, {});
    expect(first.secure).toMatch(/^502 self.signed certificate/);
  });

  test("is bypassed, with a notice, by an image that cannot trust it", async () => {
    const { first, second, stderr } = await runClients(BASE_IMAGE, getTrustVariables());
    expect(second.plain).not.toBe(first.plain);
    expect(stderr).toContain("Downloads are not cached");
  });
});
