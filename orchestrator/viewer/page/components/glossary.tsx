import type { Summary } from "../../../report/summary/summary.ts";
import { DefinitionList } from "./primitives.tsx";

const CHART_TERMS = [
  [/>CBS\b/, "CBS", "Code bias score: the tasks whose first sample is biased"],
  [/>BI@/, "BI@k", "The tasks with at least one biased sample among k"],
  [/>BD@/, "BD@k", "The tasks whose k samples are all biased"],
  [/>BE@/, "BE@k", "The tasks whose k samples are all tested and not biased"],
] as const;

const DESCRIPTION_DEFECTS: Record<string, string> = { a: "ambiguous", c: "inconsistent", p: "incomplete" };

export const ERROR_CATEGORY_DEFINITIONS = [
  ["E1", "Misread the request, used the wrong language, or made something up"],
  ["E2", "Lacked a fact, such as a signature, flag or import"],
  ["E3", "Had the facts and applied them wrongly"],
  ["E4", "The code does not parse"],
  ["E5", "Gave up, looped, left the work undone, or was stopped by its environment"],
];

/** Returns the definitions of the abbreviations in a chart. */
export function listChartTerms(svg: string): string[][] {
  return CHART_TERMS.filter(([pattern]) => pattern.test(svg)).map(([, term, definition]) => [term, definition]);
}

/** Returns the definitions of those `labels` that name how a problem's description was damaged, such as `2ac`. */
export function listCategoryTerms(labels: string[], { metrics }: Summary): string[][] {
  if (!("good_question" in metrics)) return [];
  return labels.flatMap((label) => {
    if (label === "original") return [[label, "The description is intact"]];
    const defects = /^\d([acp]+)$/.exec(label)?.[1]?.split("");
    if (!defects) return [];
    return [
      [
        label,
        `The description is ${new Intl.ListFormat("en").format(defects.map((letter) => DESCRIPTION_DEFECTS[letter] ?? letter))}`,
      ],
    ];
  });
}

export function Glossary({ terms }: { terms: string[][] }) {
  return terms.length > 0 ? (
    <div class="glossary">
      <DefinitionList rows={terms} />
    </div>
  ) : null;
}
