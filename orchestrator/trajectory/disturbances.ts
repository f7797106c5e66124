/** What the host can do to an attempt that may change its result. */
export const DISTURBANCES = ["memory_kill", "disk_full", "cpu_starvation", "suspension", "process_kill"] as const;
export type Disturbance = (typeof DISTURBANCES)[number];
