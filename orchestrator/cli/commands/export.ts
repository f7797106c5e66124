import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { exportRun } from "../../api/commands/export.ts";
import { exportOptionsSchema } from "../../api/options/command-options.ts";
import { escapeJsonControls } from "../../input/json-escape.ts";
import { isSystemError } from "../../platform/errors.ts";
import { formatExportContent } from "../../report/export/destination.ts";
import { addFlags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

type ExportData = AsyncIterable<object | string>;

async function* streamLines(data: ExportData): AsyncGenerator<string> {
  for await (const content of data) yield formatExportContent(content);
}

/** Streams `{ ...counts, data }` as one JSON document, without buffering `data`. */
async function* streamJsonDocument(counts: object, data: ExportData): AsyncGenerator<string> {
  let separator = "";
  yield `${JSON.stringify(counts).slice(0, -1)},"data":[`;
  for await (const content of data) {
    yield `${separator}\n${escapeJsonControls(JSON.stringify(content))}`;
    separator = ",";
  }
  yield "\n]}\n";
}

async function printStream(chunks: AsyncIterable<string>, terminal: Terminal): Promise<void> {
  try {
    await pipeline(chunks, terminal.stdout, { end: false });
  } catch (error) {
    // The terminal reports failed writes and sets the exit status.
    if (!isSystemError(error) || error.syscall !== "write") throw error;
  }
}

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, exportOptionsSchema.shape)
    .description("Writes a saved run in another format. It never changes the run.")
    .argument("<path>", "a run directory, or a Proctor, OpenHands or ATIF file")
    .option("--json", 'print the counts as JSON; without --out, the export too, under "data"')
    .addHelpText("after", "\nExample:\n  proctor export outputs/my-run --format chat --passing --out train.jsonl")
    .action(async (path, { json, ...options }) => {
      if (options.out !== undefined) terminal.handleInterrupts();
      const { data, ...result } = await exportRun(path, { ...options, ...terminal.context });
      if (data) await printStream(json ? streamJsonDocument(result, data) : streamLines(data), terminal);
      else if (json) terminal.printJson(result);
      else
        terminal.host.notify(
          `Wrote ${result.records} ${result.records === 1 ? "record" : "records"} to ${result.out}.`,
        );
    });
}
