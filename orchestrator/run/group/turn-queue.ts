/** Limits the jobs of one kind, text or sandbox, that are active at a time. */
export interface JobPool {
  capacity: number;
  activeCount: number;
}

interface LaneState {
  pool: JobPool;
  /** The positions of the jobs that have not started, last first. */
  positions: number[];
  grantTurn?(turn: Disposable): void;
}

/** One run's side of a `TurnQueue`. It must be disposed, or the other runs wait for its jobs. */
export interface Lane extends Disposable {
  /** Waits until the run's next job may start. Dispose of the result when the job has ended. */
  acquireTurn(): Promise<Disposable>;
  /** Gives up the run's remaining turns. */
  skipRemainingTurns(): void;
  /** Waits until no job of any run is active or has yet to start. None starts until the result is disposed. */
  acquireExclusiveTurn(): Promise<Disposable>;
}

function getNextPosition({ positions }: LaneState): number {
  return positions.at(-1) ?? Number.POSITIVE_INFINITY;
}

/** Starts the jobs of several runs in ascending order of position. Equal positions start in the order of the lanes. */
export class TurnQueue {
  readonly #lanes = new Set<LaneState>();
  #activeCount = 0;
  #isPaused: boolean;

  constructor(isPaused: boolean) {
    this.#isPaused = isPaused;
  }

  resumeTurns(): void {
    this.#isPaused = false;
    this.#grantNextTurn();
  }

  /** `positions` has one number for each of the run's jobs, in ascending order. */
  openLane(positions: number[], pool: JobPool): Lane {
    const lane: LaneState = { pool, positions: positions.toReversed() };
    this.#lanes.add(lane);
    const acquireTurn = (): Promise<Disposable> =>
      new Promise((resolve) => {
        lane.grantTurn = resolve;
        this.#grantNextTurn();
      });
    const skipRemainingTurns = (): void => {
      lane.positions = [];
      this.#grantNextTurn();
    };
    return {
      acquireTurn,
      skipRemainingTurns,
      acquireExclusiveTurn: () => {
        lane.positions = [];
        return acquireTurn();
      },
      [Symbol.dispose]: () => {
        this.#lanes.delete(lane);
        this.#grantNextTurn();
      },
    };
  }

  #findNextLane(): LaneState | undefined {
    let next: LaneState | undefined;
    for (const lane of this.#lanes) if (!next || getNextPosition(lane) < getNextPosition(next)) next = lane;
    if (next?.positions.length) return next.pool.activeCount < next.pool.capacity ? next : undefined;
    return this.#activeCount === 0 ? this.#lanes.values().find(({ grantTurn }) => grantTurn) : undefined;
  }

  #grantNextTurn(): void {
    const lane = this.#isPaused ? undefined : this.#findNextLane();
    if (!lane?.grantTurn) return;
    const { grantTurn, pool } = lane;
    const isExclusive = lane.positions.pop() === undefined;
    lane.grantTurn = undefined;
    this.#isPaused = isExclusive;
    this.#activeCount++;
    pool.activeCount++;
    grantTurn({
      [Symbol.dispose]: () => {
        if (isExclusive) this.#isPaused = false;
        this.#activeCount--;
        pool.activeCount--;
        this.#grantNextTurn();
      },
    });
    this.#grantNextTurn();
  }
}
