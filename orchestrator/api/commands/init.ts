import { statSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { getErrorCode, getErrorMessage, InputError } from "../../platform/errors.ts";
import { resolvePackagePath } from "../../platform/package.ts";

const DEFAULT_FILE_NAME = "models.yaml";

/** `proctor init`: writes a starter models file at `target`, a file or a directory. It never overwrites a file. */
export async function createModelsFile(target = DEFAULT_FILE_NAME): Promise<{ path: string }> {
  let path = target;
  try {
    if (/[/\\]$/.test(target) || statSync(target, { throwIfNoEntry: false })?.isDirectory())
      path = join(target, DEFAULT_FILE_NAME);
    if (!/\.ya?ml$/i.test(path)) throw new Error("a models file's name must end in .yaml");
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, await readFile(resolvePackagePath("configs/starter-models.yaml")), { flag: "wx" });
  } catch (error) {
    const cause = getErrorCode(error) === "EEXIST" ? "it exists, and is unchanged" : getErrorMessage(error);
    throw new InputError(`Cannot write ${path}: ${cause}. Name another file, as in \`proctor init my-models.yaml\`.`);
  }
  return { path };
}
