import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { computeDigest } from "./digest.ts";
import { getErrorCode } from "./errors.ts";

const OWNER_LABEL_PATTERN = /^([\da-f]{16})(?:_(\d+))?:([1-9]\d*)$/;

/** Identifies the scope in which process IDs are comparable: host name, boot ID and PID namespace. */
function getPidNamespaceId(): string {
  const kernelIds =
    process.platform === "linux"
      ? [readFileSync("/proc/sys/kernel/random/boot_id", "utf8"), readlinkSync("/proc/self/ns/pid")]
      : [];
  return computeDigest([hostname(), ...kernelIds]).slice(0, 16);
}

/** The fields of `/proc/PID/stat` from the third on. The second is the program's name, which may hold spaces. */
function readProcessStat(pid: number): string[] {
  try {
    return readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" ");
  } catch {
    return [];
  }
}

/** Whether a process has exited and only waits for its parent to reap it. Signal 0 still succeeds for it. */
function isZombie(pid: number): boolean {
  return /^[ZX]$/.test(readProcessStat(pid)[0] ?? "");
}

/** Returns the start time of `pid` in clock ticks, which detects PID reuse. Available only on Linux. */
function getProcessStartTime(pid: number): string | undefined {
  return readProcessStat(pid)[19];
}

/** Returns the label that marks containers, run directories and temporary files as owned by `pid`. */
export function createOwnerLabel(pid = process.pid): string {
  const startTime = getProcessStartTime(pid);
  return `${getPidNamespaceId()}${startTime ? `_${startTime}` : ""}:${pid}`;
}

export function isOwnerLabel(text: string): boolean {
  return OWNER_LABEL_PATTERN.test(text);
}

export type OwnerState = "alive" | "dead" | "unknown";

/** Returns whether the process in `label` is running, or `unknown` if it belongs to another host or PID namespace. */
export function getOwnerState(label: string): OwnerState {
  const [, namespaceId, startTime, pid] = OWNER_LABEL_PATTERN.exec(label) ?? [];
  if (namespaceId !== getPidNamespaceId()) return "unknown";
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if (getErrorCode(error) === "ESRCH") return "dead";
  }
  if (isZombie(Number(pid))) return "dead";
  return startTime && startTime !== (getProcessStartTime(Number(pid)) ?? startTime) ? "dead" : "alive";
}
