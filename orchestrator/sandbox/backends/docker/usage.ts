import {
  countMemoryKills,
  countMemoryLimitHits,
  findMemoryCgroup,
  listCgroupThreads,
  type MemoryCgroup,
} from "../../usage/linux-counters.ts";
import type { UsageProbe } from "../../usage/usage-probe.ts";
import { type AttachedContainer, getTerminationCause, OUT_OF_MEMORY_MESSAGE } from "./container.ts";
import { type Engine, isLocalEngine } from "./engine.ts";

const INSPECT_TIMEOUT_MS = 30_000;

/** With a local engine, it calls the engine only for a long command, or after a memory kill on the machine. */
export function createContainerProbe(engine: Engine, attached: AttachedContainer): UsageProbe {
  const { container, stream } = attached;
  const initialKillCount = countMemoryKills();
  const inspectState = () =>
    container.inspect({ abortSignal: AbortSignal.timeout(INSPECT_TIMEOUT_MS) }).then(
      ({ State }) => State,
      () => undefined,
    );
  let cgroupLookup: Promise<MemoryCgroup | undefined> | undefined;
  const findCgroup = (): Promise<MemoryCgroup | undefined> =>
    (cgroupLookup ??= inspectState().then((state) => {
      const cgroup = state && findMemoryCgroup(state.Pid);
      // In another PID namespace, or on another machine, the id names an unrelated process.
      return cgroup?.directory.includes(container.id) ? cgroup : undefined;
    }));
  return {
    hasCpuCgroup: true,
    async listThreads() {
      const cgroup = await findCgroup();
      return cgroup ? listCgroupThreads(cgroup) : [];
    },
    async hasHostMemoryKill() {
      const isLocal = await isLocalEngine(engine);
      if (isLocal && countMemoryKills() === initialKillCount) return false;
      // The cgroup of an exited container is gone.
      if (stream.destroyed)
        return isLocal || (await getTerminationCause(engine, attached)).message === OUT_OF_MEMORY_MESSAGE;
      const cgroup = await findCgroup();
      const killCount = cgroup && countMemoryKills(cgroup);
      if (cgroup && killCount !== undefined) return killCount > countMemoryLimitHits(cgroup);
      return isLocal || (await inspectState())?.OOMKilled === true;
    },
  };
}
