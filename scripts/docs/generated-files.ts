import { BUILTIN_REGISTRY } from "../../orchestrator/api/builtin-registry.ts";
import { createJobJsonSchema } from "../../orchestrator/api/job/job-schema.ts";
import { generateOptionsPage } from "./options-page.ts";
import { generateRecordFormatPage } from "./record-format-page.ts";

/** The generator of each committed file that derives from the schemas, by the file's path in the package. */
export const FILE_GENERATORS: Record<string, () => string | Promise<string>> = {
  "docs/options.md": generateOptionsPage,
  "docs/record-format.md": generateRecordFormatPage,
  "configs/job.schema.json": () => `${JSON.stringify(createJobJsonSchema(BUILTIN_REGISTRY), null, 2)}\n`,
};
