import { z } from "zod";
import { dropReasoning } from "../../grading/reply.ts";

/** A fence at the start of a line, or at its end with an optional language tag. Other fences are inline mentions. */
const OPENING_FENCE = /^[ \t]*```[^\n]*\n|```[\w+#.-]*[ \t\r]*\n/m;
const DEFINITION = /^[ \t]*def \w+\(/m;

/** Every kind except `code` counts as asking a question, as in the paper. */
export type ReplyKind = "code" | "questions" | "empty" | "unfenced_code";

/** The scoring inputs other than the agent's replies. */
export const notesSchema = z.object({
  /** 3: the questions would recover the modified information. 2: they would not. 1: there are no questions. */
  quality: z.int().nullish(),
  answer: z.string().nullish(),
  evaluator_reply: z.string().nullish(),
  /** Set only for a stored answer that specifies its code. */
  final_code: z.string().nullish(),
});
export type EvaluationNotes = z.infer<typeof notesSchema>;

/** A reply without the model's reasoning. */
export function stripReasoning(reply: string): string {
  return dropReasoning(reply).answer;
}

/** The first code block, by the benchmark's rule: a fence, some text, and a line that starts with a fence. */
export function extractFirstCodeBlock(reply: string): string | undefined {
  const text = stripReasoning(reply);
  const opening = OPENING_FENCE.exec(text);
  if (!opening) return undefined;
  const start = opening.index + opening[0].length;
  const end = text.indexOf("\n```", start + 1);
  return end < 0 ? undefined : text.slice(start, end);
}

export function classifyReply(reply: string): ReplyKind {
  if (extractFirstCodeBlock(reply) !== undefined) return "code";
  const text = stripReasoning(reply);
  return text.trim() === "" ? "empty" : DEFINITION.test(text) ? "unfenced_code" : "questions";
}

function parseLabelledNumber(label: string, text: string): number | undefined {
  const digits = new RegExp(`${label}[\\s=:*[<"']*(\\d+)(?!\\s*(?:,|or)\\s*\\d)`).exec(text)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Parses the grade and answers. A missing or out-of-range grade is `null`, and missing answers are empty. */
export function parseEvaluation(reply: string, gradeOnly: boolean): EvaluationNotes {
  const text = stripReasoning(reply);
  const rawGrade = parseLabelledNumber("QUALITY", text) ?? Number.NaN;
  // The grade-only prompt rates fair as 1 and good as 2.
  const grade = !gradeOnly ? rawGrade : parseLabelledNumber("QUESTION", text) === 0 ? 1 : rawGrade + 1;
  const answer = gradeOnly ? "" : (/ANSWERS[\s=:*]*```([\s\S]*?)```/.exec(text)?.[1]?.trim() ?? "");
  return { quality: grade >= 1 && grade <= 3 ? grade : null, answer, evaluator_reply: reply };
}

/** Returns flags for anomalies that make a conversation's metrics less reliable. */
export function collectFlags(
  kind: ReplyKind | undefined,
  { quality, answer }: EvaluationNotes,
  graded: boolean,
): string[] {
  const asked = kind !== undefined && kind !== "code";
  const flags = {
    empty_reply: kind === "empty",
    unfenced_code: kind === "unfenced_code",
    no_grade: asked && graded && !quality,
    no_answers: asked && answer === "" && quality !== 1,
    code_in_answers: asked && /\bdef \w+\(/.test(answer ?? ""),
  };
  return Object.entries(flags).flatMap(([name, raised]) => (raised ? name : []));
}
