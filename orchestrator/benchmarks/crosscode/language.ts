export const LANGUAGES = ["python", "java", "typescript", "csharp"] as const;
export type CrossCodeLanguage = (typeof LANGUAGES)[number];

const EXTENSIONS: Record<string, CrossCodeLanguage> = {
  py: "python",
  java: "java",
  ts: "typescript",
  tsx: "typescript",
  cs: "csharp",
};

/** Returns the language named as a word in `text`, as in `project_cc_java/51`, or `undefined` unless exactly one is. */
export function findLanguageName(text: string): CrossCodeLanguage | undefined {
  const words = text.toLowerCase().split(/[^a-z]+/);
  const [language, other] = LANGUAGES.filter((name) => words.includes(name));
  return other ? undefined : language;
}

export function detectFileLanguage(path: string): CrossCodeLanguage | undefined {
  return Object.entries(EXTENSIONS).find(([extension]) => path.endsWith(`.${extension}`))?.[1];
}
