import { z } from "zod";
import { ERROR_CODE_DESCRIPTIONS } from "../../orchestrator/platform/errors.ts";
import {
  eventEnvelopeSchema,
  observationEventSchema,
  taskStartSchema,
} from "../../orchestrator/trajectory/event-schemas.ts";
import { ACTION_METADATA_SHAPE, actionSchema } from "../../orchestrator/trajectory/events.ts";
import { FAILURE_KINDS } from "../../orchestrator/trajectory/failures/failure.ts";
import { manifestSchema } from "../../orchestrator/trajectory/manifest.ts";
import { recordSchema, STOP_REASON_DESCRIPTIONS } from "../../orchestrator/trajectory/record.ts";
import { recordDetailsSchema } from "../../orchestrator/trajectory/record-details.ts";
import { formatCode, formatPage, formatTable } from "./markdown.ts";

type JsonSchema = z.core.JSONSchema.JSONSchema;

const KEY_COLUMNS = ["Key", "Type", "Description"];

function formatType({ anyOf, enum: choices, type = "object", items }: JsonSchema): string {
  if (anyOf) return anyOf.map(formatType).join(" or ");
  if (choices) return choices.map(formatCode).join(", ");
  const itemSchema = items as JsonSchema | undefined;
  const hasItemType = type === "array" && (itemSchema?.type || itemSchema?.anyOf);
  return hasItemType ? `array of ${formatType(itemSchema)}` : [type].flat().join(" or ");
}

/** Returns one row for each key of `schema`, at any depth. Throws if a key has no description. */
function listKeyRows(schema: JsonSchema, path: string): string[][] {
  const { properties = {}, required = [], items, additionalProperties } = schema;
  const rows = Object.entries(properties as Record<string, JsonSchema>).flatMap(([key, property]) => {
    const keyPath = path ? `${path}.${key}` : key;
    if (!property.description)
      throw new Error(`The key "${keyPath}" has no description. Add .describe() to its schema.`);
    const name = formatCode(required.includes(key) ? keyPath : `${keyPath}?`);
    return [[name, formatType(property), property.description], ...listKeyRows(property, keyPath)];
  });
  if (typeof items === "object") rows.push(...listKeyRows(items as JsonSchema, `${path}[]`));
  if (typeof additionalProperties === "object") rows.push(...listKeyRows(additionalProperties, `${path}.*`));
  return rows;
}

function listShapeRows(shape: z.ZodRawShape, path = ""): string[][] {
  return listKeyRows(z.toJSONSchema(z.object(shape), { io: "input", unrepresentable: "any" }), path);
}

function formatKeyTable(shape: z.ZodRawShape): string {
  return formatTable(KEY_COLUMNS, listShapeRows(shape));
}

function formatValueTable(heading: string, descriptions: Record<string, string>): string {
  const rows = Object.entries(descriptions).map(([value, description]) => [formatCode(value), description]);
  return formatTable([formatCode(heading), "Meaning"], rows);
}

function formatActionTable(): string {
  const rows = actionSchema.options.flatMap(({ shape: { action, args } }) => {
    const { thought, ...argumentShape } = args.shape;
    return [
      [formatCode(action.value), "", "", action.description ?? ""],
      ...listShapeRows(argumentShape).map((row) => ["", ...row]),
    ];
  });
  return formatTable(["`action`", "Key in `args`", "Type", "Description"], rows);
}

export function generateRecordFormatPage(): string {
  const failureRows = Object.entries(FAILURE_KINDS).map(([kind, description]) => [formatCode(kind), ...description]);
  return formatPage([
    "# Record format reference",
    "The keys of the JSON files in a [run directory](runs.md). A key that ends in `?` may be absent. In a path, `[]` is an\n" +
      "array's item and `*` is any key.",
    "## Manifest",
    "`manifest.json` describes the run.",
    formatKeyTable(manifestSchema.shape),
    "## Record",
    "Each line of `output.jsonl` is the record of one attempt. It extends OpenHands' ML-Bench record. Each benchmark's page\n" +
      "lists the keys that it adds.",
    formatKeyTable({ ...recordSchema.shape, ...recordDetailsSchema.shape }),
    "## Stop reasons",
    formatValueTable("stop_reason", STOP_REASON_DESCRIPTIONS),
    "## Error codes",
    "Error messages may change between versions; these codes do not. They are the `error_code` of an error record and of\n" +
      "`--json` output, and the `code` of the library's `ProctorError`.",
    formatValueTable("error_code", ERROR_CODE_DESCRIPTIONS),
    "## Failure kinds",
    "[`proctor analyze`](analyze.md) groups failures by `failure_cause.kind`, and attributes each kind to the agent, the\n" +
      "environment, or either.",
    formatTable(["`kind`", "Label", "Attributed to"], failureRows),
    "## Events",
    "A record's `history`, the files in `events/` and the WebSocket stream hold events. An event is an action or an\n" +
      "observation, and has these keys:",
    formatKeyTable(eventEnvelopeSchema.shape),
    "### Actions",
    "An action has its kind in `action` and its arguments in `args`. Every `args` may also have `thought`, the model's text\n" +
      "that came with the action.",
    formatActionTable(),
    "Beside `action` and `args`:",
    formatKeyTable({ ...ACTION_METADATA_SHAPE, ...taskStartSchema.shape }),
    "### Observations",
    'In `history`, an action without a result is paired with an observation whose `observation` is `"null"`.',
    formatKeyTable(observationEventSchema.shape),
  ]);
}
