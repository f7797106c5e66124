/** Selects one of a reply's definitions of the entry point, using only their syntax. */
import { analyzeNames } from "./names.ts";
import type { CodePassage, TopLevelStatement } from "./statements.ts";
import { hasReturnValue } from "./structure.ts";

export interface CandidateDefinition {
  statement: TopLevelStatement;
  run: TopLevelStatement[];
  passage: CodePassage;
}

/** Returns the definitions of the entry point that return a value. Stubs are excluded. */
export function findCandidateDefinitions(passages: CodePassage[], entryPoint: string): CandidateDefinition[] {
  const allStatements = passages.flatMap((passage) =>
    passage.runs.flatMap((run) => run.map((statement) => ({ statement, run, passage }))),
  );
  const functions = allStatements.filter(
    ({ statement }) => statement.name === entryPoint && hasReturnValue(statement.lines),
  );
  if (functions.length > 0) return functions;
  const isEntryPointAssignment = ({ name, lines }: TopLevelStatement): boolean =>
    !name && lines.some(({ code }) => code.includes(entryPoint)) && analyzeNames(lines).binds.has(entryPoint);
  return allStatements
    .filter(({ statement }) => isEntryPointAssignment(statement) && !statement.lines[0]?.code.startsWith("from"))
    .slice(0, 1);
}

export interface RepairContext {
  /** Whether a base model completed the requested function and then continued generating. */
  rambles: boolean;
  /** The last statement of a reply that reached the token limit. It may be valid and still truncated. */
  atLimit: TopLevelStatement | undefined;
}

/** Prefers a complete definition to a truncated one, and then the last, as Python does and as a correction requires. */
export function selectDefinition(
  candidates: CandidateDefinition[],
  { rambles, atLimit }: RepairContext,
): CandidateDefinition | undefined {
  const unfinished = /^return\b.*[\r\n]$/s.test(atLimit?.lines.at(-1)?.text ?? "") ? undefined : atLimit;
  const complete = candidates.filter(({ statement }) => !statement.cut && statement !== unfinished);
  return (
    (rambles ? undefined : complete.findLast((candidate) => candidate.passage.role !== "aside")) ??
    complete[0] ??
    candidates[0]
  );
}
