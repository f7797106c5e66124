// These apply where neither an option nor the benchmark sets a value.

export const DEFAULT_COMMAND_TIMEOUT_SECONDS = 120;
export const DEFAULT_SAMPLE_COUNT = 1;
/** For a custom agent. The built-in agents for text tasks stop by themselves. */
export const DEFAULT_MAX_ITERATIONS = 10;
