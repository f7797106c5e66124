import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { extname, join, posix } from "node:path";
import { z } from "zod";
import { toUniqueFileName } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { createDownloadError, downloadBytes, ensureCachedFile } from "./download.ts";

/** In order of preference, for a split that is published in several formats. */
const FORMATS = [".parquet", ".jsonl", ".jsonl.gz", ".json", ".json.gz"];

const dataFilesSchema = z.array(z.object({ split: z.string(), path: z.union([z.string(), z.array(z.string())]) }));
const listingSchema = z.object({
  sha: z.string().regex(/^\w+$/),
  siblings: z.array(z.object({ rfilename: z.string() })),
  cardData: z
    .object({ configs: z.array(z.object({ data_files: dataFilesSchema })) })
    .optional()
    .catch(undefined),
});
type HubListing = z.infer<typeof listingSchema>;

/**
 * Returns the files that the dataset card declares for `split`, or else those whose path contains `split` as a word.
 */
function selectSplitFiles({ siblings, cardData }: HubListing, split: string): string[] {
  const declared = (cardData?.configs[0]?.data_files ?? []).filter((entry) => entry.split === split);
  // The hub lets `**` end within a name, as in `data/**.json`.
  const globs = declared
    .flatMap(({ path }) => path)
    .map((glob) => glob.replace(/([^/]*)\*\*(?!\/)([^/]*)$/, "{$1*$2,$1*/**/*$2}"));
  const matches = siblings
    .map(({ rfilename }) => rfilename)
    .filter((path) =>
      globs.length > 0 ? globs.some((glob) => posix.matchesGlob(path, glob)) : path.split(/[^a-z\d]/i).includes(split),
    );
  const byFormat = FORMATS.map((format) => matches.filter((path) => path.endsWith(format)));
  return byFormat.find((files) => files.length > 0)?.sort() ?? [];
}

/** Downloads a split of a Hugging Face dataset at one revision unless it is cached, and returns its cache paths. */
export async function fetchHubSplit(dataset: string, split: string, host: Host): Promise<string[]> {
  const endpoint = (host.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  const headers = host.env.HF_TOKEN ? { authorization: `Bearer ${host.env.HF_TOKEN}` } : undefined;
  const datasetDirectory = join(host.cacheFolder, "datasets", toUniqueFileName(dataset));
  const listingFile = join(datasetDirectory, "listing.json");
  try {
    const text = existsSync(listingFile)
      ? await readFile(listingFile)
      : await downloadBytes(`${endpoint}/api/datasets/${dataset}`, host, headers);
    const listing = listingSchema.safeParse(JSON.parse(text.toString())).data;
    if (!listing) throw new Error("the response is not a list of files");
    const paths = selectSplitFiles(listing, split);
    if (paths.length === 0) {
      throw new Error(
        `none of its files belongs to that split (${listing.siblings.map(({ rfilename }) => rfilename).join(", ")})`,
      );
    }
    const files: string[] = [];
    for (const path of paths) {
      const file = join(datasetDirectory, listing.sha, toUniqueFileName(path) + extname(path));
      files.push(file);
      const url = `${endpoint}/datasets/${dataset}/resolve/${listing.sha}/${path.split("/").map(encodeURIComponent).join("/")}`;
      await ensureCachedFile(file, () => {
        host.notify(`Downloading ${dataset}/${path}`);
        return downloadBytes(url, host, headers);
      });
    }
    await ensureCachedFile(listingFile, async () => text);
    return files;
  } catch (error) {
    host.signal.throwIfAborted();
    throw createDownloadError(`the split "${split}" of ${dataset}`, endpoint, error);
  }
}
