/**
 * Dockerfile features that the legacy builder rejects or misreads: syntax directives, newer options, here-documents and
 * the predefined platform arguments.
 */
const BUILDKIT_SYNTAX_PATTERN =
  /^#\s*syntax\s*=|--(chmod|link|parents|exclude|checksum|mount|network|platform)\b|<<-?["']?\w|\b(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b/im;

export function needsBuildKit(dockerfile: string): boolean {
  return BUILDKIT_SYNTAX_PATTERN.test(dockerfile);
}

/** Lists the images that `FROM` and `COPY --from` name, without the Dockerfile's own stages. */
export function listBaseImages(dockerfile: string, buildArguments: Record<string, string>): string[] {
  const variables = new Map<string, string>();
  const stages = new Set(["scratch"]);
  const images = new Set<string>();
  const expandVariables = (text: string): string =>
    text.replace(/\$\{?(\w+)(?::-([^}]*))?\}?/g, (_, name, fallback = "") => variables.get(name) || fallback);
  for (const line of dockerfile.replace(/\\\s*\n/g, " ").split("\n")) {
    const [, name, value = ""] = /^\s*ARG\s+(\w+)(?:=["']?([^"'\s]*))?/i.exec(line) ?? [];
    if (name && !variables.has(name)) variables.set(name, buildArguments[name] ?? expandVariables(value));
    const match =
      /^\s*FROM\s+(?:--\S+\s+)*(\S+)(?:\s+AS\s+(\S+))?/i.exec(line) ?? /^\s*COPY\s.*--from=(\S+)/i.exec(line);
    const image = expandVariables(match?.[1] ?? "");
    if (image && !stages.has(image.toLowerCase()) && !/^\d+$/.test(image)) images.add(image);
    if (match?.[2]) stages.add(match[2].toLowerCase());
  }
  return [...images];
}
