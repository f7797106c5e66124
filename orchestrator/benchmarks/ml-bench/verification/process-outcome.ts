import type { ProcessTrace, TracedProgram } from "../tracer.ts";
import type { RepositoryProcess } from "./repository-processes.ts";

/** SIGINT, SIGKILL, SIGPIPE and SIGTERM, with which a parent normally terminates its workers. */
const WORKER_SHUTDOWN_STATUSES = [-2, -9, -13, -15];
const PYTHON_COMMAND_PATTERN = /^[^#]*\b(python[\d.]*|torchrun|accelerate|deepspeed)\s/m;

/** Why a process does not count as a valid run. */
export interface ProcessOutcome {
  verified: 0 | null;
  reason: string;
  hasFailedProcess?: boolean;
  /** It imported the repository's code and called none of it, so it was no attempt at the task. */
  isImportOnly?: boolean;
}

export function isDescendant(program: TracedProgram, ancestor: TracedProgram, trace: ProcessTrace): boolean {
  const parent = trace.programs[program.parent ?? -1];
  return parent !== undefined && (parent === ancestor || isDescendant(parent, ancestor, trace));
}

function findFailure({ program: { status, stopped }, name }: RepositoryProcess): ProcessOutcome | undefined {
  if (!status || stopped) return undefined;
  const reason = status < 0 ? `${name} was killed by signal ${-status}` : `${name} failed with exit code ${status}`;
  return { verified: 0, reason, hasFailedProcess: true };
}

function findCallOutcome({ program, name, flow }: RepositoryProcess): ProcessOutcome | undefined {
  if (!flow) return undefined;
  const calls = flow.calls.filter(({ repository }) => repository);
  if (calls.length === 0)
    return { verified: 0, reason: `${name} called none of the repository's code`, isImportOnly: true };
  // Only a normal exit shows that the program got past its earlier statements.
  if (program.status === null || program.stopped)
    return { verified: null, reason: `${name} did not finish, so it may not have reached the repository's code` };
  if (calls.some(({ repository, isCertain }) => repository === "certain" && isCertain)) return undefined;
  return { verified: null, reason: `${name} calls the repository's code only conditionally or indirectly` };
}

/** Returns `undefined` if the process counts as a valid run of the repository's code. */
export function findOutcome(
  process: RepositoryProcess,
  processes: RepositoryProcess[],
  trace: ProcessTrace,
): ProcessOutcome | undefined {
  const { program, name, askedForHelp, doubt } = process;
  const { status, stopped, working } = program;
  const descendants = processes.filter((other) => isDescendant(other.program, program, trace));
  // A launcher such as torchrun stops all of its workers when one of them crashes.
  const peers = processes.filter(
    ({ program: other }) => stopped && other.parent === program.parent && other.argv.join() === program.argv.join(),
  );
  const crashed = [...descendants, ...peers].filter(
    (other) => !WORKER_SHUTDOWN_STATUSES.includes(other.program.status ?? 0),
  );
  const failure = [process, ...crashed].map(findFailure).find(Boolean);
  if (failure) return failure;
  if (askedForHelp) return { verified: 0, reason: `${name} was only asked for its help or version` };
  if (status === null && !stopped && !working)
    return {
      verified: 0,
      reason: `${name} was idle ${trace.status === null ? "at the time limit" : "after run.sh ended"}`,
    };
  if (doubt) return { verified: null, reason: doubt };
  const callOutcome = findCallOutcome(process);
  if (callOutcome) return callOutcome;
  if (stopped && !working) return { verified: null, reason: `run.sh stopped ${name} before it was seen to work` };
  if (program.python || !PYTHON_COMMAND_PATTERN.test(process.sources.map(({ text }) => text).join("\n")))
    return undefined;
  // A shell script that starts Python is only as valid as those processes.
  const outcomes = descendants
    .filter((other) => other.program.python)
    .map((other) => findOutcome(other, processes, trace));
  if (outcomes.length === 0) return { verified: null, reason: `${name} started none of the repository's Python` };
  return (
    outcomes.find((outcome) => outcome && !outcome.isImportOnly) ?? (outcomes.every(Boolean) ? outcomes[0] : undefined)
  );
}
