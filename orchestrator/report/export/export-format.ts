import type { Metric } from "../../trajectory/manifest.ts";
import type { SavedObservation, SavedRecord, SavedRecordHeader, SavedRun } from "../../trajectory/open-run.ts";
import type { Toolset } from "../../trajectory/toolset.ts";

/** The parts of an agent's prompt that records do not store. `native` is whether the model made native tool calls. */
export interface PromptContext {
  getSystemPrompt(native: boolean): string;
  /** OpenAI's function schemas. */
  tools: object[];
  /** Returns the prompt and tools of a record whose task had `toolset`. */
  applyToolset?(toolset: Toolset): Pick<PromptContext, "getSystemPrompt" | "tools">;
  formatObservation(observation: SavedObservation, native: boolean): string;
}

export interface ExportContext {
  run: SavedRun;
  promptContext?: PromptContext;
  metrics: Metric[];
  /** The keys for which some record has a string, number, boolean or array of those. */
  fields: string[];
}

/** Converts each record to a JSON object or a text fragment. */
export interface ExportFormat {
  /** The default file name within a directory. If absent, each record is written to a separate JSON file. */
  file?: string;
  /** Returns the reason to omit a record, if any, phrased to follow a count. */
  getOmissionReason?(header: SavedRecordHeader): string | undefined;
  /** Returns a description of each step that `convertRecord` drops or shortens, phrased to follow a count. */
  listUnrepresentedSteps?(record: SavedRecord): string[];
  /** Whether `convertRecord` needs each action's model reply, from the run's journals, as `model_response`. */
  usesReplies?: boolean;
  renderHeader?(context: ExportContext): string;
  convertRecord(record: SavedRecord, context: ExportContext): object | string;
  renderFooter?(context: ExportContext): string | Promise<string>;
}
