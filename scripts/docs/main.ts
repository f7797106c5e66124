import { writeFile } from "node:fs/promises";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { FILE_GENERATORS } from "./generated-files.ts";

for (const [path, generateContent] of Object.entries(FILE_GENERATORS))
  await writeFile(resolvePackagePath(path), await generateContent());
