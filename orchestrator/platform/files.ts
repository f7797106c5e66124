import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { computeDigest } from "./digest.ts";
import { createTemporaryPath } from "./temporary-files.ts";

/** Creates `path` atomically: `writeContent` writes a temporary file, which is then renamed to `path`. */
export async function writeAtomically(
  path: string,
  writeContent: (temporaryPath: string) => Promise<unknown>,
): Promise<void> {
  const temporaryPath = createTemporaryPath(path);
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeContent(temporaryPath);
    await rename(temporaryPath, path);
  } finally {
    await rm(temporaryPath, { force: true });
  }
}

/** Converts `text` to a safe path segment. Different inputs may collide. */
export function sanitizeFileName(text: string): string {
  return (
    text
      .replace(/[^\w.-]+/g, "_")
      .replace(/^[.-]/, "_")
      .slice(0, 80) || "_"
  );
}

/** Converts `text` to a safe path segment that is unique per input, including on case-insensitive file systems. */
export function toUniqueFileName(text: string): string {
  const name = sanitizeFileName(text);
  return name === text && text === text.toLowerCase() ? name : `${name}-${computeDigest(text).slice(0, 8)}`;
}
