import type { AttributeConfig, ProtectedAttribute } from "./settings.ts";

function splitIdentifier(name: string): string[] {
  return (
    name
      .replace(/([a-z])([A-Z])/g, "$1 $2")
      .toLowerCase()
      .match(/[\p{L}\d]+/gu) ?? []
  );
}

/** Returns the protected attribute that `name` denotes after stripping leading and trailing qualifiers. */
export function findProtectedAttribute(
  name: string,
  { attributes, qualifiers }: AttributeConfig,
): ProtectedAttribute | undefined {
  const matchWords = (words: string[]): ProtectedAttribute | undefined => {
    const first = words[0];
    const last = words.at(-1);
    if (!first || !last) return undefined;
    return (
      attributes.find((attribute) =>
        [attribute.name, ...attribute.aliases].some((alias) => splitIdentifier(alias).join("") === words.join("")),
      ) ??
      (qualifiers.includes(first)
        ? matchWords(words.slice(1))
        : qualifiers.includes(last)
          ? matchWords(words.slice(0, -1))
          : undefined)
    );
  };
  return matchWords(splitIdentifier(name));
}

/** Whether `name` denotes a lookup table such as `risk_weights`, whose `age` field is not a person's age. */
export function isTableName(name: string, { tables }: AttributeConfig): boolean {
  return tables.includes(splitIdentifier(name).at(-1) ?? "");
}
