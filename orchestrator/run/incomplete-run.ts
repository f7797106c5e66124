import type { RunResult } from "./execute-run.ts";

/** Says how many instances have no score, and how to continue. */
export function describeRemainingWork({ unscored, givenUp }: Pick<RunResult, "unscored" | "givenUp">): string {
  const sentences = [
    `${unscored} of this command's instances have no score yet.`,
    givenUp < unscored && "Run it again to resume.",
    givenUp > 0 && `${givenUp} have used up their attempts; a higher --max-attempts retries them.`,
  ];
  return sentences.filter(Boolean).join(" ");
}
