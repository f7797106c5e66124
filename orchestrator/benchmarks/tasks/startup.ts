import { setTimeout as sleep } from "node:timers/promises";
import { ProctorError } from "../../platform/errors.ts";
import { redactSecrets } from "../../platform/secrets.ts";
import { PRIVATE_DIRECTORY } from "../../sandbox/backend.ts";
import type { ContainerClient } from "../../sandbox/container-client.ts";
import {
  type ArchiveEntry,
  createDirectoryEntry,
  createFileEntry,
  prefixEntryPaths,
} from "../../sandbox/files/archive.ts";
import { uploadFilesThroughShell } from "../../sandbox/files/inline-transfer.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { startServices } from "./compose/startup.ts";
import type { Healthcheck } from "./config.ts";
import type { EnvironmentSource } from "./dataset.ts";

export const LOGS_DIRECTORY = "/logs";
export const AGENT_LOGS_DIRECTORY = `${LOGS_DIRECTORY}/agent`;
export const ARTIFACTS_DIRECTORY = `${LOGS_DIRECTORY}/artifacts`;
export const VERIFIER_LOGS_DIRECTORY = `${LOGS_DIRECTORY}/verifier`;
export const TESTS_DIRECTORY = "/tests";
export const TEST_SCRIPT_PATH = `${TESTS_DIRECTORY}/test.sh`;
const ENTRYPOINT_LOG = `${AGENT_LOGS_DIRECTORY}/entrypoint.log`;
export const INTERNAL_COMMAND_TIMEOUT_MS = 120_000;
/** Polls are 50 ms apart. An entry point that is itself the service never executes its command. */
const ENTRYPOINT_MAX_POLLS = 100;
const MAX_QUOTED_LENGTH = 500;

export interface SandboxStartOptions {
  /** Values to redact from error messages. */
  secrets: string[];
  signal: AbortSignal;
}

export function getWorkingDirectory({ spec }: Sandbox): string {
  return spec.workdir ?? spec.image.workdir ?? "/";
}

/** Uploading a file first replaces the directory or symlink at `path`, without running any program from the sandbox. */
export function createEmptyDirectoryEntries(path: string, mode?: number): ArchiveEntry[] {
  return [createFileEntry(path, ""), createDirectoryEntry(path, mode)];
}

function createLogDirectoryEntries(): ArchiveEntry[] {
  return [
    createDirectoryEntry(LOGS_DIRECTORY),
    ...[AGENT_LOGS_DIRECTORY, ARTIFACTS_DIRECTORY, VERIFIER_LOGS_DIRECTORY].map((path) =>
      createDirectoryEntry(path, 0o777),
    ),
  ];
}

/**
 * Runs the entry point with an idle command, as Harbor does. Without a health check, the start of that command signals
 * readiness. A `composeCommand` replaces the idle command, and is not waited for.
 */
async function startEntrypoint(
  client: ContainerClient,
  entrypoint: string[],
  hasHealthcheck: boolean,
  composeCommand?: string[],
): Promise<void> {
  const markerPath = `${PRIVATE_DIRECTORY}/entered`;
  const idleCommand = ["sh", "-c", `true >${markerPath}; exec sleep infinity`];
  const command = [...entrypoint, ...(composeCommand ?? idleCommand)].map(quote).join(" ");
  await client.runCommand(
    `set -m; ${command} </dev/null &>${ENTRYPOINT_LOG} &
     for ((left = ${hasHealthcheck || composeCommand ? 0 : ENTRYPOINT_MAX_POLLS}; left > 0; left--)); do
       [[ ! -e ${markerPath} ]] && kill -0 $! && sleep 0.05 || break
     done`,
    { timeoutMs: INTERNAL_COMMAND_TIMEOUT_MS },
  );
}

/** Docker's rule: failures within the start period do not count. */
export async function waitUntilHealthy(
  client: ContainerClient,
  check: Healthcheck,
  { secrets, signal }: SandboxStartOptions,
): Promise<void> {
  const graceEnd = performance.now() + check.start_period_sec * 1000;
  for (let failures = 0; ;) {
    const isInStartPeriod = performance.now() < graceEnd;
    const { exitCode, timedOut, output } = await client.runCommand(check.command, {
      timeoutMs: check.timeout_sec * 1000,
    });
    if (exitCode === 0) return;
    if (!isInStartPeriod && ++failures >= check.retries) {
      const log = await client.runCommand(`cat ${ENTRYPOINT_LOG} 2>/dev/null`, {
        timeoutMs: INTERNAL_COMMAND_TIMEOUT_MS,
      });
      const exitDescription = timedOut ? `took more than ${check.timeout_sec} s` : `ended with status ${exitCode}`;
      const outputTails = [output, log.output].map((text) =>
        redactSecrets(text, secrets).trim().slice(-MAX_QUOTED_LENGTH),
      );
      throw new ProctorError(
        "setup_failed",
        [`The health check \`${check.command}\` ${exitDescription}.`, ...outputTails].filter(Boolean).join("\n"),
      );
    }
    await sleep((isInStartPeriod ? check.start_interval_sec : check.interval_sec) * 1000, undefined, { signal });
  }
}

/** Prepares a new sandbox for a task. `extraEntries` are uploaded with its files. Throws if its health check fails. */
export async function initializeSandbox(
  sandbox: Sandbox,
  { config, files, compose }: EnvironmentSource,
  options: SandboxStartOptions,
  extraEntries: ArchiveEntry[] = [],
): Promise<void> {
  const { containerClient, spec } = sandbox;
  await uploadFilesThroughShell(sandbox, [
    ...createLogDirectoryEntries(),
    ...prefixEntryPaths(getWorkingDirectory(sandbox), files),
    ...extraEntries,
  ]);
  const { entrypoint = [] } = spec.image;
  const command = compose?.main.command;
  const startMain = async (): Promise<void> => {
    if (entrypoint.length > 0 || command)
      await startEntrypoint(containerClient, entrypoint, config.healthcheck !== undefined, command);
  };
  const timeoutMs = config.build_timeout_sec * 1000;
  await (compose ? startServices(sandbox, compose.startup, { ...options, startMain, timeoutMs }) : startMain());
  if (config.healthcheck) await waitUntilHealthy(containerClient, config.healthcheck, options);
  sandbox.recordServiceProcesses();
}
