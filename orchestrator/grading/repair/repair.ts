/** Extracts and repairs the Python program in a model's reply, without executing it. See docs/repair.md. */
import { assembleProgram } from "./assemble.ts";
import { type CandidateDefinition, findCandidateDefinitions, selectDefinition } from "./definitions.ts";
import { cleanReply, parseAnswer, type ReplyPassages } from "./extract.ts";
import { createLineValidator, type LineValidator } from "./grammar.ts";
import { type LogicalLine, renderLines, splitLogicalLines } from "./lines.ts";
import { type CodePassage, createStatement, parsePassage, type TopLevelStatement } from "./statements.ts";
import { countValidLines, groupTopLevelStatements, hasReturnValue } from "./structure.ts";
import { fixReturnCalls } from "./typos.ts";
import { addMethodAdapters, removeWrappers } from "./wrappers.ts";

export interface RepairInput {
  /** The dataset's prompt. */
  prompt: string;
  entryPoint: string;
  reply: string;
  /** Whether the raw program is `prompt + reply`, and not `reply` alone. */
  continues: boolean;
  /** Whether the reply was truncated at the token limit. */
  truncated?: boolean;
}

export interface RepairResult {
  /** The raw program, byte for byte, when `repairs` is empty. */
  program: string;
  repairs: string[];
}

/** The maximum number of nested blockquotes and JSON strings that are removed. */
const MAX_WRAPPER_DEPTH = 3;

const isFutureImport = ({ lines }: TopLevelStatement): boolean => /^from\s+__future__\b/.test(lines[0]?.code ?? "");

function selectCandidate(
  passages: CodePassage[],
  input: RepairInput,
  rambles: boolean,
): CandidateDefinition | undefined {
  const atLimit = input.truncated ? passages.at(-1)?.runs.at(-1)?.at(-1) : undefined;
  return selectDefinition(findCandidateDefinitions(passages, input.entryPoint), { rambles, atLimit });
}

/** Returns the candidate's statements, with each helper replaced by its latest correction from a later block. */
function applyCorrections(
  { statement: selected, run, passage }: CandidateDefinition,
  passages: CodePassage[],
): TopLevelStatement[] {
  const corrections = passages
    .slice(passages.indexOf(passage) + 1)
    .flatMap(({ role, runs }) => (role === "correction" ? runs.flat() : []))
    .filter(({ name, cut, lines }) => name && name !== selected.name && !cut && hasReturnValue(lines));
  const latest = new Map(corrections.map((statement) => [statement.name, statement]));
  return run.map((statement) => latest.get(statement.name) ?? statement);
}

function buildProgram(candidate: CandidateDefinition, passages: CodePassage[], entryPoint: string): RepairResult {
  const { statement: selected, passage } = candidate;
  const run = applyCorrections(candidate, passages);
  const runs = passages.flatMap((item) => item.runs);
  const position = runs.indexOf(candidate.run);
  const earlier = runs.slice(0, position).flat();
  const later = runs.slice(position + 1).flat();
  const { statements, repairs } = assembleProgram({ entryPoint, selected, run, earlier, later });
  const kept = new Set(statements);
  const usedPassages = passages.filter((item) =>
    item.runs.some((statementRun) => statementRun.some((statement) => kept.has(statement))),
  );
  const firstCode = statements.findIndex(
    (item, index) => !isFutureImport(item) && (index > 0 || item.lines[0]?.code !== '"0"'),
  );
  const misplaced = statements.findLastIndex(isFutureImport) > firstCode;
  if (misplaced) statements.sort((a, b) => Number(isFutureImport(b)) - Number(isFutureImport(a)));
  const lines = statements.flatMap((statement) => statement.lines);
  return {
    program: renderLines(lines),
    repairs: [
      ...passage.repairs,
      ...usedPassages.flatMap((item) => item.repairs.filter((name) => name === "prompt_restored" || name === "fence")),
      ...lines.flatMap((line) => line.repairs),
      ...repairs,
      ...(misplaced ? ["future_import"] : []),
    ],
  };
}

/** A valid program may still lack the prompt's imports, or contain trailing code that fails. */
function repairValidProgram(
  lines: LogicalLine[],
  input: RepairInput,
  isValidLine: LineValidator,
): RepairResult | undefined {
  const run = groupTopLevelStatements(fixReturnCalls(lines)).map((group) => createStatement(group));
  const written = { runs: [run], repairs: [] };
  const definesFunction = findCandidateDefinitions([written], input.entryPoint).length > 0;
  const program = definesFunction ? written : addMethodAdapters(written, input.entryPoint);
  const candidate = selectCandidate([program], input, false);
  // A JSON document is also a valid Python expression.
  if (!candidate) return repairWrappedReply(input.reply, input, isValidLine);
  const prompt = input.continues ? [] : [parsePassage(splitLogicalLines(input.prompt), isValidLine, "prompt_restored")];
  return buildProgram(candidate, [...prompt, program], input.entryPoint);
}

/** Returns the text after the prompt, if a stored solution starts with the prompt. */
function stripPromptPrefix({ prompt, reply, continues }: RepairInput): string | undefined {
  const promptText = prompt.trim();
  const replyText = reply.trimStart();
  if (continues || promptText === "" || !replyText.startsWith(promptText)) return undefined;
  return replyText.slice(promptText.length).replace(/^\r?\n/, "");
}

function repairParsedReply(parsedReply: ReplyPassages, input: RepairInput): RepairResult | undefined {
  const readWithAdapters = (): CodePassage[] =>
    parsedReply.passages.map((item) => addMethodAdapters(item, input.entryPoint));
  for (const getPassages of [
    () => parsedReply.passages,
    parsedReply.parseWithoutFences,
    parsedReply.parseAsBodies,
    readWithAdapters,
  ]) {
    const passages = getPassages();
    const startsWithAnswer =
      findCandidateDefinitions(passages.slice(0, 1), input.entryPoint)[0]?.run === passages[0]?.runs[0];
    const candidate = selectCandidate(
      passages,
      input,
      input.continues && startsWithAnswer && getPassages !== parsedReply.parseAsBodies,
    );
    if (candidate) return buildProgram(candidate, passages, input.entryPoint);
  }
  return undefined;
}

/** Repairs the code inside the blockquotes or JSON strings of `wrappedText`. Returns `undefined` if there is none. */
function repairWrappedReply(
  wrappedText: string,
  input: RepairInput,
  isValidLine: LineValidator,
  depth = 1,
): RepairResult | undefined {
  for (const { text, repair } of removeWrappers(wrappedText, input.entryPoint)) {
    const parsedReply = parseAnswer({ ...input, text, prompt: splitLogicalLines(input.prompt) }, isValidLine);
    let repaired = repairParsedReply(parsedReply, input);
    if (depth < MAX_WRAPPER_DEPTH) repaired ??= repairWrappedReply(text, input, isValidLine, depth + 1);
    if (repaired) return { program: repaired.program, repairs: [repair, ...repaired.repairs] };
  }
  return undefined;
}

function repairInvalidProgram(input: RepairInput, isValidLine: LineValidator): RepairResult {
  const reply = stripPromptPrefix(input);
  if (reply !== undefined) return repairInvalidProgram({ ...input, reply, continues: true }, isValidLine);
  const answer = cleanReply(input.reply, isValidLine);
  if (!answer) return { program: "", repairs: ["unfinished_reasoning"] };
  const prompt = splitLogicalLines(input.prompt);
  const parseText = (text: string): ReplyPassages => parseAnswer({ ...input, text, prompt }, isValidLine);
  const parsedReply = parseText(answer.text);
  let repaired = repairParsedReply(parsedReply, input);
  if (answer.uncut !== answer.text) repaired ??= repairParsedReply(parseText(answer.uncut), input);
  repaired ??= repairWrappedReply(answer.text, input, isValidLine);
  // If no repair succeeds, the grader receives the unrepaired code and reports its error.
  repaired ??= {
    program: (input.continues ? input.prompt : "") + (parsedReply.lastBlock ?? answer.text),
    repairs: parsedReply.lastBlock ? ["fence"] : [],
  };
  return { program: repaired.program, repairs: [...answer.repairs, ...repaired.repairs] };
}

export async function repairProgram(input: RepairInput): Promise<RepairResult> {
  const isValidLine = await createLineValidator();
  const raw = input.continues ? input.prompt + input.reply : input.reply;
  const lines = splitLogicalLines(raw);
  const isValidProgram = countValidLines(lines, isValidLine) === lines.length;
  const repaired = isValidProgram
    ? repairValidProgram(lines, input, isValidLine)
    : repairInvalidProgram(input, isValidLine);
  if (!repaired?.repairs.length) return { program: raw, repairs: [] };
  return { program: repaired.program, repairs: [...new Set(repaired.repairs)] };
}
