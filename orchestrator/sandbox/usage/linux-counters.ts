import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const CGROUP_ROOT = "/sys/fs/cgroup";

/** Returns an empty string if the file is missing, as it is after its process has exited, or outside Linux. */
function readKernelFile(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}

function readNumbers(path: string): number[] {
  return (readKernelFile(path).match(/\d+/g) ?? []).map(Number);
}

function readCounter(path: string, name: string): number | undefined {
  const value = new RegExp(`^${name} (\\d+)$`, "m").exec(readKernelFile(path))?.[1];
  return value === undefined ? undefined : Number(value);
}

export interface MemoryCgroup {
  directory: string;
  version: 1 | 2;
}

export function findMemoryCgroup(pid: number | "self"): MemoryCgroup | undefined {
  const memberships = readKernelFile(`/proc/${pid}/cgroup`);
  const legacyPath = /^\d+:memory:(.*)$/m.exec(memberships)?.[1];
  if (legacyPath) return { directory: join(CGROUP_ROOT, "memory", legacyPath), version: 1 };
  const path = /^0::(.*)$/m.exec(memberships)?.[1];
  return path ? { directory: join(CGROUP_ROOT, path), version: 2 } : undefined;
}

/** The number of processes that the out-of-memory killer has killed in `cgroup`, or else on the whole machine. */
export function countMemoryKills(cgroup?: MemoryCgroup): number | undefined {
  if (!cgroup) return readCounter("/proc/vmstat", "oom_kill");
  return readCounter(join(cgroup.directory, cgroup.version === 1 ? "memory.oom_control" : "memory.events"), "oom_kill");
}

/** How often `cgroup` ran out of memory at its own limit. Version 1 does not count that, and yields 0. */
export function countMemoryLimitHits({ directory }: MemoryCgroup): number {
  return readCounter(join(directory, "memory.events"), "oom") ?? 0;
}

export function listCgroupThreads({ directory, version }: MemoryCgroup): number[] {
  return readNumbers(join(directory, version === 1 ? "tasks" : "cgroup.threads"));
}

function listProcessThreads(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/task`).map(Number);
  } catch {
    return [];
  }
}

/** Lists the threads of `rootPid` and of all its descendants. */
export function listDescendantThreads(rootPid: number): number[] {
  const pids = new Set([rootPid]);
  const threadIds: number[] = [];
  for (const pid of pids) {
    for (const threadId of listProcessThreads(pid)) {
      threadIds.push(threadId);
      for (const childPid of readNumbers(`/proc/${pid}/task/${threadId}/children`)) pids.add(childPid);
    }
  }
  return threadIds;
}

/** The time that a thread has run, and has waited for a core while runnable. */
export interface CpuTimes {
  runMs: number;
  waitMs: number;
}

export function readCpuTimes(threadId: number): CpuTimes | undefined {
  const [runNs, waitNs] = readNumbers(`/proc/${threadId}/schedstat`);
  return runNs === undefined || waitNs === undefined ? undefined : { runMs: runNs / 1e6, waitMs: waitNs / 1e6 };
}
