import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { MachinePool } from "./gpu-pool.ts";

const NEVER_ABORTED = new AbortController().signal;
const SINGLE_GPU = { count: 1, share: 1 };

/** Returns `size` mock GPUs and a function that opens one run's pool over a subset of them. */
function createMockMachine(size) {
  const name = randomUUID();
  const cards = Array.from({ length: size }, (_, index) => ({ index, model: null, key: `${name} ${index}` }));
  const openPool = (gpuSubset = cards) => {
    const notices = [];
    const pool = new MachinePool(
      gpuSubset,
      async (cards) => ({ via: "cdi", cards }),
      (line) => notices.push(line),
    );
    return { notices, lease: (requirement = SINGLE_GPU, signal = NEVER_ABORTED) => pool.lease(requirement, signal) };
  };
  return { cards, openPool };
}

const waitForContentionNotice = ({ notices }) => vi.waitUntil(() => notices.length > 0, { timeout: 100_000 });

test("contending runs with mixed lease sizes all finish and never share a GPU", async () => {
  const { cards, openPool } = createMockMachine(4);
  const users = cards.map(() => []);
  const requirements = [
    SINGLE_GPU,
    { count: 2, share: 1 },
    { count: 1, share: 0.5 },
    { count: 3, share: 1 },
    { count: 1, share: 0.5 },
  ];
  const conflicts = [];
  const runs = [cards, cards, cards.slice(1), cards.slice(0, 3)].flatMap((gpuSubset, run) => {
    const pool = openPool(gpuSubset);
    return Array.from({ length: 8 }, async (_, n) => {
      const requirement = requirements[(n + run) % requirements.length];
      using lease = await pool.lease(requirement);
      expect(new Set(lease.metadata.cards.filter((index) => gpuSubset.includes(cards[index]))).size).toBe(
        requirement.count,
      );
      const user = { run, share: requirement.share };
      for (const index of lease.metadata.cards) {
        users[index].push(user);
        const load = users[index].reduce((sum, { share }) => sum + share, 0);
        if (load > 1 || users[index].some((other) => other.run !== run)) conflicts.push([...users[index]]);
      }
      await sleep(20);
      for (const index of lease.metadata.cards) users[index].splice(users[index].indexOf(user), 1);
    });
  });
  await Promise.all(runs);
  expect(conflicts).toEqual([]);
});

test("fractional leases are balanced across GPUs and block another run until the last is released", async () => {
  const { openPool } = createMockMachine(2);
  const firstPool = openPool();
  const other = openPool();
  const leases = await Promise.all(Array.from({ length: 20 }, () => firstPool.lease({ count: 1, share: 0.1 })));
  expect(leases.slice(0, 4).map(({ metadata }) => metadata.cards[0])).toEqual([0, 1, 0, 1]);
  // Releasing a lease is idempotent.
  for (const lease of [...leases.slice(2), ...leases.slice(2)]) lease[Symbol.dispose]();
  const waiting = other.lease({ count: 1, share: 0.1 });
  await waitForContentionNotice(other);
  leases[1][Symbol.dispose]();
  using lease = await waiting;
  expect(await lease.getAccess()).toEqual({ via: "cdi", cards: [1] });
  leases[0][Symbol.dispose]();
});

test("a waiting run acquires the GPU before its previous holder reacquires it", async () => {
  const { openPool } = createMockMachine(1);
  const busy = openPool();
  const other = openPool();
  const first = await busy.lease();
  const order = [];
  const acquireAndRelease = async (name, pool) => {
    using _ = await pool.lease();
    order.push(name);
  };
  const waiting = acquireAndRelease("other", other);
  await waitForContentionNotice(other);
  first[Symbol.dispose]();
  await Promise.all([acquireAndRelease("busy", busy), waiting]);
  expect(order).toEqual(["other", "busy"]);
});

test("an aborted lease request releases the GPUs that it had acquired", async () => {
  const { cards, openPool } = createMockMachine(2);
  using _held = await openPool(cards.slice(1)).lease();
  const multiGpuPool = openPool();
  const interrupt = new AbortController();
  const waiting = multiGpuPool.lease({ count: 2, share: 1 }, interrupt.signal);
  await waitForContentionNotice(multiGpuPool);
  interrupt.abort(new Error("interrupted"));
  await expect(waiting).rejects.toThrow("interrupted");
  using lease = await openPool().lease();
  expect(lease.metadata.cards).toEqual([0]);
});

test("another user's process holds a GPU lock until it is killed", async () => {
  const { cards, openPool } = createMockMachine(1);
  const script = `const { MachinePool } = await import(${JSON.stringify(new URL("./gpu-pool.ts", import.meta.url))});
    if (process.getuid() === 0) process.setuid(65534);
    await new MachinePool(${JSON.stringify(cards)}).lease({ count: 1, share: 1 }, new AbortController().signal);
    console.log("leased"); process.stdin.resume();`;
  const child = spawn("node", ["--input-type=module", "-e", script], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  const pool = openPool();
  const waiting = pool.lease();
  await waitForContentionNotice(pool);
  expect(pool.notices).toEqual(["Waiting for a GPU: another run on this machine has GPU 0."]);
  child.kill("SIGKILL");
  using lease = await waiting;
  expect(lease.metadata.waited_seconds).toBeGreaterThan(0);
});
