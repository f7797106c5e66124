import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";

const ENV = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

async function startNamespaceServers(directory, role) {
  const command = ["node", resolvePackagePath("tests/support/mock-internet.js"), directory, role];
  const child = spawn("unshare", ["--net", "--mount", ...command], { stdio: ["pipe", "pipe", "inherit"], env: ENV });
  await once(child.stdout, "data");
  const nsenterFlags = ["--target", `${child.pid}`, "--net", "--mount"];
  return {
    child,
    enter: nsenterFlags,
    runScript: (script) => execFileSync("nsenter", [...nsenterFlags, "sh", "-ec", script], { env: ENV }),
  };
}

/**
 * Creates two network namespaces connected only to each other: a host, and the servers of mock-internet.js. The host is
 * 11.0.0.1, 10.0.0.1, 2a00:1::1 and fd00::1, its neighbour's addresses end in 2, and the mock internet is 12.0.0.1 and
 * 2a00:2::1. Requires root.
 */
export async function startMockNetwork(directory) {
  mkdirSync(join(directory, "files"));
  const certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=files.example";
  const outputs = "-addext subjectAltName=DNS:files.example -keyout key.pem -out files/cert.pem";
  execFileSync("openssl", `${certificate} ${outputs}`.split(" "), { cwd: directory, stdio: "pipe" });
  const [host, internet] = await Promise.all([
    startNamespaceServers(directory, "host"),
    startNamespaceServers(directory, "internet"),
  ]);
  const buildAddressCommands = (n) => `ip link set lo up; ip link set wire up
    ip address add 11.0.0.${n}/24 dev wire; ip address add 10.0.0.${n}/24 dev wire
    ip address add 2a00:1::${n}/64 dev wire nodad; ip address add fd00::${n}/64 dev wire nodad`;
  const setNameServer = (address) => writeFileSync(join(directory, "resolv.conf"), `nameserver ${address}\n`);
  setNameServer("10.0.0.2");
  host.runScript(`ip link add wire type veth peer name wire netns ${internet.child.pid}; ${buildAddressCommands(1)}
    ip route add default via 11.0.0.2; ip route add default via 2a00:1::2
    mount --bind ${directory}/resolv.conf /etc/resolv.conf`);
  internet.runScript(`${buildAddressCommands(2)}; ip address add 12.0.0.1 dev lo; ip address add 2a00:2::1 dev lo`);
  host.runScript("until ip link show wire | grep -q 'state UP'; do sleep 0.05; done");
  let consumedLineCount = 0;
  return {
    files: join(directory, "files"),
    /** Returns the argv prefix that runs a command in the host namespace. */
    getHostCommandPrefix: (cwd) => ["/usr/bin/nsenter", ...host.enter, "/usr/bin/env", "-C", cwd],
    resolver: setNameServer,
    /** Returns the distinct server log entries since the last call. */
    readNewLogEntries() {
      const lines = readFileSync(join(directory, "log"), { encoding: "utf8", flag: "a+" }).split("\n");
      const newLines = lines.slice(consumedLineCount, -1);
      consumedLineCount += newLines.length;
      return [...new Set(newLines)].sort();
    },
    close: () => [host, internet].map(({ child }) => child.kill()),
  };
}
