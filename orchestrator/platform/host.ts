/**
 * Process-level dependencies injected by the caller. The library itself reads no environment variables and prints
 * nothing.
 */
export interface Host {
  env: Readonly<Record<string, string | undefined>>;
  /** Directory for downloads and repository mirrors. Safe to delete between runs. */
  cacheFolder: string;
  /** Displays a one-line message to the user. */
  notify(message: string): void;
  signal: AbortSignal;
}
