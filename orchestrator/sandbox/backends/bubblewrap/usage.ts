import { countMemoryKills, findMemoryCgroup, listDescendantThreads } from "../../usage/linux-counters.ts";
import type { UsageProbe } from "../../usage/usage-probe.ts";

/** A sandbox shares Proctor's cgroup. Its own limit makes an allocation fail, so every kill there is the host's. */
export function createProcessTreeProbe(pid: number | undefined): UsageProbe {
  const cgroup = findMemoryCgroup("self");
  const countKills = (): number | undefined => countMemoryKills(cgroup) ?? countMemoryKills();
  const initialKillCount = countKills();
  return {
    hasCpuCgroup: false,
    listThreads: async () => (pid === undefined ? [] : listDescendantThreads(pid)),
    hasHostMemoryKill: async () => countKills() !== initialKillCount,
  };
}
