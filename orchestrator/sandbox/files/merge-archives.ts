import { createReadStream, createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { posix } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { extract, type Header, pack } from "tar-stream";
import { openPromise as openZipFile } from "yauzl";
import { getErrorMessage } from "../../platform/errors.ts";

/** A host file whose contents go to `path` in a merged archive. */
export interface ArchivePart {
  format: "tar" | "zip" | "file";
  file: string;
  path: string;
  /** Selects one file of a tar archive. */
  member?: string;
}

interface PartEntry {
  header: Partial<Header> & Pick<Header, "name">;
  content: AsyncIterable<unknown>;
}

async function* readTarEntries({ file, path, member }: ArchivePart): AsyncGenerator<PartEntry> {
  const archive = extract();
  pipeline(createReadStream(file, { highWaterMark: 2 ** 20 }), archive).catch((error) => archive.destroy(error));
  for await (const entry of archive) {
    const { name, type, size, mode, linkname, mtime } = entry.header;
    const header = { name: member ? path : posix.join(path, name), type, size, mode, linkname, mtime };
    if (member && name !== member) entry.resume();
    else yield { header, content: entry };
  }
}

/** A top-level directory with the base name of `path` is not repeated. */
async function* readZipEntries({ file, path }: ArchivePart): AsyncGenerator<PartEntry> {
  const archive = await openZipFile(file);
  const prefix = `${posix.basename(path)}/`;
  for await (const entry of archive.eachEntry()) {
    const { fileName, uncompressedSize: size } = entry;
    if (fileName.endsWith("/")) continue;
    const name = posix.join(path, fileName.startsWith(prefix) ? fileName.slice(prefix.length) : fileName);
    yield { header: { name, size }, content: await archive.openReadStreamPromise(entry) };
  }
}

async function* readPartEntries(part: ArchivePart): AsyncGenerator<PartEntry> {
  const { format, file, path } = part;
  try {
    if (format === "tar") yield* readTarEntries(part);
    else if (format === "zip") yield* readZipEntries(part);
    else yield { header: { name: path, size: (await stat(file)).size }, content: createReadStream(file) };
  } catch (error) {
    throw new Error(`${file} is damaged (${getErrorMessage(error)}). Delete it to fetch it again.`);
  }
}

/** Streams `parts` into the tar file `outputPath`. Of several entries with one path, the first is kept. */
export async function mergeArchives(parts: ArchivePart[], outputPath: string): Promise<void> {
  const output = pack();
  const writtenPaths = new Set(["."]);
  const addParentDirectories = (path: string): void => {
    const parent = posix.dirname(path);
    if (writtenPaths.has(parent)) return;
    addParentDirectories(parent);
    writtenPaths.add(parent);
    output.entry({ name: `${parent}/`, type: "directory" });
  };
  const writeEntries = async (): Promise<void> => {
    for (const part of parts) {
      for await (const { header, content } of readPartEntries(part)) {
        const path = header.name.replace(/\/$/, "");
        const isDuplicate = writtenPaths.has(path);
        writtenPaths.add(path);
        addParentDirectories(path);
        if (!isDuplicate && (header.type ?? "file") === "file") await pipeline(content, output.entry(header));
        else {
          if (!isDuplicate) output.entry(header);
          for await (const _ of content);
        }
      }
    }
    output.finalize();
  };
  writeEntries().catch((error) => output.destroy(error));
  await pipeline(Readable.from(output, { objectMode: false }), createWriteStream(outputPath));
}
