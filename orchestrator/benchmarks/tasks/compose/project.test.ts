import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { assertBackendSupport } from "../../../sandbox/provisioning/sidecars.ts";
import { applyComposeProject, readComposeProject } from "./project.ts";

/** In `compose`, `%` stands for `$`. */
function readProject(compose, { files = {}, allowed = {}, env = {} } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "proctor-compose-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const directory = join(root, "environment");
  for (const [path, content] of Object.entries({ "docker-compose.yaml": compose.replaceAll("%", "$"), ...files })) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
  symlinkSync(root, join(directory, "link"));
  const config = { env, build_timeout_sec: 600, cpus: 2 };
  return readComposeProject(directory, {
    config,
    allowed: new Map(Object.entries(allowed)),
    defaultImage: { name: "base" },
  });
}

const defineSidecar = (settings, topLevel = "") => `services:\n  db: { image: db, ${settings} }\n${topLevel}`;
const readSidecar = async (settings, options) =>
  (await readProject(defineSidecar(settings), options)).composition.sidecars[0];

test.each([
  ["privileged: true", "privileged"],
  ["network_mode: host", "network_mode"],
  ["network_mode: 'container:other'", "network_mode"],
  ["pid: host", "pid"],
  ["ipc: host", "ipc"],
  ["cap_add: [SYS_ADMIN]", "cap_add.0"],
  ["devices: [/dev/null]", "devices"],
  ["security_opt: ['seccomp:unconfined']", "security_opt.0"],
  ["volumes_from: [other]", "volumes_from"],
  ["extra_hosts: ['gateway:host-gateway']", "extra_hosts.0"],
  ["volumes: ['/srv:/srv']", "volumes.0"],
  ["volumes: ['~/data:/data']", "volumes.0"],
  ["volumes: ['../tests:/data']", "volumes.0"],
  ["volumes: ['./link/missing:/data']", "volumes.0"],
  ["volumes: [{ type: bind, source: '%{CONTEXT_DIR}/..', target: /data }]", "volumes.0"],
  ["env_file: ../secrets.env", "env_file"],
  ["build: ..", "build"],
  ["build: { ssh: [default] }", "build.ssh"],
])("%s is refused by name, because it would open the host", async (settings, key) => {
  await expect(readSidecar(settings)).rejects.toThrow(new RegExp(`"services.db.${key}".*would open the host`));
});

test.each([
  ["volumes: { data: { external: true } }", '"volumes.data.external"'],
  ["volumes: { data: { driver_opts: { o: bind, device: /srv } } }", '"volumes.data.driver_opts"'],
  ["networks: { lan: { driver: macvlan } }", '"networks.lan.driver"'],
  ["include: [other.yaml]", '"include"'],
])("the top-level %s is refused by name", async (topLevel, key) => {
  await expect(readProject(defineSidecar("", topLevel))).rejects.toThrow(key);
});

test.each([
  ["environment: ['KEY=%{HOST_KEY}']", "--allow-env HOST_KEY"],
  ["environment: [HOST_KEY]", "--allow-env HOST_KEY"],
  ["command: 'echo %{A'", "closing brace"],
  ["comand: serve", 'did you mean "command"'],
  ["depends_on: [cache]", "the service cache, which is not defined"],
  ["depends_on: [db]", "cycle: db -> db"],
  ["volumes: ['data:/data']", "the volume data is not defined"],
  ["networks: [back]", "back is not defined"],
  ["build: ./missing", "missing/Dockerfile does not exist"],
  ["healthcheck: { interval: 5 }", "expected a duration"],
  ["volumes: ['%{HOST_VERIFIER_LOGS_PATH}:/out']", "not /logs/verifier"],
])("%s is an input error", async (settings, message) => {
  await expect(readSidecar(settings)).rejects.toThrow(message);
});

test.each([
  ["%{UNSET:-a %{ALSO_UNSET-b}}", "a b"],
  ["%%HOME", "$HOME"],
  ["%ALLOWED/%{FROM_TASK}/%{FROM_FILE}", "host/task/file"],
  ["%{ALLOWED:+yes}%{UNSET:+no}", "yes"],
  ["%{EMPTY:-a}%{EMPTY-b}", "a"],
  ["%{CPUS}", "2"],
])("%s expands to %j", async (template, expected) => {
  const options = {
    allowed: { ALLOWED: "host", EMPTY: "" },
    env: { FROM_TASK: "task" },
    files: { ".env": "FROM_FILE=file" },
  };
  expect((await readSidecar(`environment: { VALUE: '${template}' }`, options)).env.VALUE).toBe(expected);
});

test("a sidecar's settings are read in their short forms", async () => {
  const settings = `command: "sh -c 'a b'", mem_limit: 1.5g, restart: 'on-failure:3', env_file: db.env, environment: [B=x=y], x-note: 1, privileged: false`;
  expect(await readSidecar(settings, { files: { "db.env": "A=1\r\nB=2\r\n" } })).toMatchObject({
    command: ["sh", "-c", "a b"],
    memoryBytes: 1.5 * 2 ** 30,
    restartPolicy: { name: "on-failure", maxRetries: 3 },
    env: { A: "1", B: "x=y" },
  });
});

test("a file that only restates Harbor's defaults needs no composition", async () => {
  const project = await readProject(`services:
  main:
    image: %{MAIN_IMAGE_NAME}
    command: [sh, -c, sleep infinity]
    volumes: ["%{HOST_VERIFIER_LOGS_PATH}:%{ENV_VERIFIER_LOGS_PATH}"]
    deploy: { resources: { limits: { cpus: "%{CPUS}", memory: "%{MEMORY}" } } }
    network_mode: none
  debugger: { image: debugger, profiles: [debug] }`);
  expect(project.main.image).toEqual({ name: "base" });
  expect(project.main.command).toBeUndefined();
  expect(applyComposeProject({ internet: true }, project)).toMatchObject({
    internet: false,
    composition: undefined,
    cpus: 2,
  });
});

test("a backend without sidecars or a gateway refuses them by name", async () => {
  const requests = [
    applyComposeProject({ name: "first" }, await readProject(defineSidecar(""))),
    { name: "second", allowedHosts: ["files.example"] },
  ];
  const demand = { trials: new Map([["key", requests]]), options: {} };
  expect(() => assertBackendSupport(demand, { name: "kubernetes" })).toThrow(
    /first: kubernetes does not support Compose sidecars \(db\).*second: .*allowed_hosts/s,
  );
});
